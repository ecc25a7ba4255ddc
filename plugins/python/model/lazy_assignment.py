"""Assigns an array expression to memory, and changes one as NumPy would in place."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from spvbuild.ir.intrinsics import IF_EQUAL, intrinsic_of
from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.library import arrays
from spvbuild_plugins.python.model import access, dispatch
from spvbuild_plugins.python.model.comparisons import compare
from spvbuild_plugins.python.model.convert import as_stored, truth
from spvbuild_plugins.python.model.lazy_arrays import (
    Index,
    LazyArray,
    access_at,
    if_equal,
    mapped,
    operand,
    rank_of,
    require_length,
    result,
    shape_of,
    tabulated,
    taken,
)
from spvbuild_plugins.python.model.lazy_indexing import along, selection
from spvbuild_plugins.python.model.overlap import Access, may_overwrite
from spvbuild_plugins.python.model.stale_reads import marker
from spvbuild_plugins.python.model.types import BOOL, I32
from spvbuild_plugins.python.model.values import Method, Number, as_python, describe
from spvbuild_plugins.python.model.views import View, indexed

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker


def store_each(w: Walker, target: View, value: Any, store: Callable[[View, Any], None]) -> None:
    """Calls `store(place, element)` for each scalar of `target`, with `value` broadcast to it."""
    shape, source = shape_of(target), _fitted_to(w, shape_of(target), value, target)
    loads: list[Access] = []

    def write(w: Walker, state: tuple[Any, tuple[Index, ...]], at: Any = None) -> None:
        rest, indices = state
        if at is not None:
            indices = (*indices, Index(at, shape[len(indices)]))
            rest = taken(rest, len(indices) - len(shape) - 1, indices[-1])
        if shape[len(indices) :][:1] == (1,):
            write(w, (rest, indices), 0)
            return
        if len(indices) < len(shape):
            count = as_python(w.emit.index(shape[len(indices)]))
            w.call(arrays.for_each, count, Method(write, (rest, indices)))
            return
        found = access_at(w, target, indices)
        for load in loads:
            _require_apart(w, found, load)
        loads.clear()
        store(found.place, rest)

    w.reads.assignments.append((marker(w), loads))
    write(w, (source, ()))
    w.reads.assignments.pop()


def _require_apart(w: Walker, store: Access, load: Access) -> None:
    """Rejects an assignment that may read an element after it has written it."""
    if not may_overwrite(store, load):
        return
    problem = (
        f"the two sides of this assignment may overlap in {store.array.storage.name or 'memory'},"
        " so that an element is read after it is written; store the result in another array, or "
    ) + (
        "assign one row or column at a time, as in `for row in a: row -= row.mean()`"
        if len(store.indices) > 1 and store.array.axes == load.array.axes
        else "write a loop in the right order"
    )
    choices = [
        at.ir for at in load.indices if isinstance(at, Number) and intrinsic_of(at.ir) == IF_EQUAL
    ]
    if len(load.indices) > 1 or not choices:
        raise CompileError(problem)
    # `row[:-1] = row[1:]` is safe, as it would not be if the right side were one element.
    length, extent, at = (Number(each, I32) for each in choices[0].operands[2:5])
    if may_overwrite(store, access_at(w, load.array, [Index(at, length)])):
        raise CompileError(problem)
    no, yes = (w.emit.constant(BOOL, each) for each in (False, True))
    w.log.fail_if(if_equal(w, length, extent, no, yes), lambda: problem)


def store_where(w: Walker, target: View, key: Any, value: Any) -> None:
    """`target[mask] = value`, which leaves the other elements untouched."""
    if rank_of(value) or not (selected := selection(w, target, key)):
        raise CompileError(
            "through an array as an index, only a number can be assigned, and only by a mask;"
            " write a loop, or row[:] = np.where(mask, new, row)"
        )

    if isinstance(key, tuple):
        target = indexed(w, target, key[:-1])

    def store(place: View, is_selected: Any) -> None:
        w.branch(is_selected, partial(access.store, w, place, value))

    store_each(w, target, selected.spread(w), store)


def _fitted_to(w: Walker, shape: tuple[Any, ...], value: Any, target: Any) -> Any:
    """`value` as an operand that broadcasts to the shape."""
    source = operand(w, value)
    while rank_of(source) > len(shape) and source.shape[0] == 1:
        source = source.take(0, Index(0, 1))
    if rank_of(source) > len(shape):
        raise CompileError(f"{describe(value)} has more axes than {describe(target)}; index it")
    own = source.shape if isinstance(source, LazyArray) else ()
    problem = ("could not broadcast an array of shape ", own, " into shape ", shape)
    for given, wanted in zip(own[::-1], shape[::-1], strict=False):
        require_length(w, given, wanted, problem, or_one=[given])
    return source


@dispatch.in_place.register(LazyArray)
def _in_place(w: Walker, array: LazyArray, op: type, term: Any) -> Any:
    if op is ast.MatMult:
        return NotImplemented
    return _changed(w, array, partial(w.binary, op), _fitted_to(w, array.shape, term, array))


@dispatch.updated.register(LazyArray)
def _updated(w: Walker, array: LazyArray, key: Any, value: Any) -> Any:
    """`array[key] = value`, for a mask, or for an index or a slice of the first axis."""
    if isinstance(value, LazyArray) and array.temporaries & value.replaces:
        array = replace(array, since=None)  # `array[key] += x` has read it, and then changed it.
    if not rank_of(value) and not isinstance(key, tuple) and (selected := selection(w, array, key)):
        return _changed(w, array, partial(_either, w, array), selected.spread(w), value)
    if isinstance(key, tuple | str) or rank_of(key) or rank_of(value) > 1:
        raise CompileError("an array expression cannot be changed there; use np.where")
    if len(array.shape) > 1:
        raise CompileError("only a row of an array expression can be changed; use np.where")
    line = along(w, array.shape[0], slice(None) if key is ... else key)
    source = _fitted_to(w, line.shape, value, "this part")
    count, step = line.axes[0][:2] if line.axes else (1, 1)

    def element(old: Any, at: Any) -> Any:
        number, rest = w.call(divmod, w.binary(ast.Sub, at, line.offset), step)
        is_inside = w.binary(
            ast.BitAnd, compare(w, ast.LtE, 0, number), compare(w, ast.Lt, number, count)
        )
        return w.conditional(
            w.binary(ast.BitAnd, is_inside, compare(w, ast.Eq, rest, 0)),
            lambda: as_stored(w, taken(source, -1, Index(number, count)), old.type, "this array"),
            lambda: as_stored(w, old, old.type, "this array"),
        )

    positions = tabulated(w, array.shape, as_python(w.emit.index(0)), lambda index: index.at)
    return _changed(w, array, element, positions)


def _either(w: Walker, array: LazyArray, old: Any, is_new: Any, new: Any) -> Any:
    new, old = (as_stored(w, each, array.example.type, "this array") for each in (new, old))
    return w.conditional(truth(w, is_new), lambda: new, lambda: old)


def _changed(w: Walker, array: LazyArray, function: Callable[..., Any], *others: Any) -> Any:
    """The array after a change in place. Any other name for it can no longer be used."""
    if None in array.temporaries:
        raise CompileError(
            "this may be a view of an array in memory, which cannot be changed through it;"
            " write x = x + y in place of x += y"
        )

    def element(*values: Any) -> Any:
        new = function(*values)
        is_kept = not array.example.is_python or getattr(new, "is_python", True)
        return as_stored(w, new, array.example.type, "this array") if is_kept else new

    found = replace(mapped(w, element, array, *others), shape=array.shape)
    for temporary in array.temporaries:
        w.reads.change(temporary, marker(w))
    found = result(w, found)
    return replace(found, replaces=array.temporaries) if isinstance(found, LazyArray) else found
