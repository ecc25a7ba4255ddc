"""Array expressions, such as `np.exp(row - top)`, which are computed only where they are used.

A lazy array has a shape, and a function that writes the code for a part of it. So a reduction or an
assignment is one loop, with no temporary. `stale_reads` makes sure that the delay changes nothing.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spvbuild.ir import Op
from spvbuild.ir.intrinsics import IF_EQUAL
from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.model import access, dispatch, vectors
from spvbuild_plugins.python.model.comparisons import compare, select
from spvbuild_plugins.python.model.convert import as_type, typed
from spvbuild_plugins.python.model.overlap import Access, are_same, is_at_most_one
from spvbuild_plugins.python.model.promotion import python_type
from spvbuild_plugins.python.model.stale_reads import Evaluation, marker
from spvbuild_plugins.python.model.types import BOOL, Type, number_type
from spvbuild_plugins.python.model.values import (
    Dynamic,
    Number,
    Text,
    as_python,
    describe,
    kind_of,
    placeholder,
)
from spvbuild_plugins.python.model.views import View, indexed

if TYPE_CHECKING:
    from spvbuild_plugins.python.model.merging import Edge
    from spvbuild_plugins.python.syntax.walker import Walker

VECTOR_SHAPES = ((2,), (3,), (4,))
_NONE = placeholder(BOOL)


class Index(NamedTuple):
    """An index below `extent`. The axis that it is used on has that length, or else length 1."""

    at: Any
    extent: Any


@dataclass(frozen=True, eq=False)
class LazyArray(Dynamic):
    """An array of scalars that is not in memory."""

    shape: tuple[Any, ...]
    example: Number
    """A placeholder with the type of an element."""
    take: Callable[[int, Index], Any]
    """Fixes the index along one axis. It gives a lazy array, or a number if no axis is left."""
    since: Evaluation | None = None
    temporaries: frozenset[Hashable] = frozenset()
    """Stands for the memory that NumPy would keep it in, which its slices share.

    None is among them if that may be the memory of a real array.
    """
    replaces: frozenset[Hashable] = frozenset()
    """The temporaries that were changed in place to give this array."""

    def describe(self) -> str:
        axes = f"a {len(self.shape)}-D" if self.shape[1:] else "an"
        return f"{axes} array expression of {self.example.type}"

    def mismatch(self, values: Sequence[Any]) -> str | None:
        return (
            "is an array expression, which has no memory to keep its values in; accumulate in a"
            " row of an array, as in out[i] += x, or in spv.local(...)"
        )


@dispatch.merge.register(LazyArray)
def _merged(w: Walker, _: Any, values: Sequence[Any], edges: Sequence[Edge], join: Any) -> Any:
    """The array that is one of `values`, by the path that was taken."""
    if all(value is values[0] for value in values):
        return values[0]
    arrays = []
    for value, edge in zip(values, edges, strict=True):
        with w.emit.at(edge.block.end, w.emit.line):
            arrays.append(operand(w, value))
    if len({(rank_of(each), getattr(each, "example", _NONE).type) for each in arrays}) > 1:
        first, *others = dict.fromkeys(map(describe, values))
        raise CompileError(f"may be {first} or {' or '.join(others)} here; use a name for each")
    path = w.emit.index(join(*map(w.emit.index, range(len(arrays)))))
    shape = [
        lengths[0] if all(n is lengths[0] for n in lengths) else join(*map(w.emit.index, lengths))
        for lengths in zip(*(each.shape for each in arrays), strict=True)
    ]

    def element(*indices: Index, at: int = 0) -> Any:
        own = [Index(index.at, n) for index, n in zip(indices, arrays[at].shape, strict=True)]
        if at + 1 == len(arrays):
            return element_at(arrays[at], own)
        rest = partial(element, *indices, at=at + 1)
        return w.conditional(
            compare(w, ast.Eq, path, at), lambda: element_at(arrays[at], own), rest
        )

    example = placeholder(arrays[0].example.type, all(each.example.is_python for each in arrays))
    temporaries = frozenset().union(*(getattr(each, "temporaries", [None]) for each in values))
    return result(w, tabulated(w, shape, example, element), temporaries)


def is_array(value: Any) -> bool:
    """Whether the value has axes and holds numbers. A vector does not count."""
    if isinstance(value, View):
        return bool(value.axes) and isinstance(value.element, Type)
    if isinstance(value, np.ndarray):
        return not kind_of(value) and value.ndim > 0 and bool(number_type(value.dtype))
    return isinstance(value, LazyArray)


def has_array(key: Any) -> bool:
    """Whether any index of a subscript is an array."""
    return any(map(is_array, key if isinstance(key, tuple) else [key]))


def rank_of(value: Any) -> int:
    """The number of axes, among which NumPy counts a vector's components."""
    if isinstance(value, View):
        return len(value.axes) + (getattr(value.element, "components", 1) > 1)
    return len(value.shape) if is_array(value) else int(vectors.is_vector(value))


def operand(w: Walker, value: Any) -> Any:
    """An array or a vector as a lazy array, with the values that it has here."""
    if isinstance(value, LazyArray):
        for temporary in value.temporaries if value.since else ():
            w.reads.note(value.since, temporary, marker(w))  # type: ignore[arg-type]
        return replace(value, since=None, temporaries=frozenset())
    if isinstance(value, np.ndarray) and value.ndim:
        return _stored(w, access.table(w, value, ""))
    if vectors.is_vector(value):
        example = placeholder(value.type.scalar, value.is_python)
        return tabulated(
            w, (value.type.components,), example, lambda index: vectors.chosen(w, value, index.at)
        )
    return _stored(w, value) if is_array(value) else value


def result(w: Walker, array: Any, temporaries: frozenset[Hashable] | None = None) -> Any:
    """A lazy array as the value of an expression. Two to four numbers become a vector."""
    if isinstance(array, tuple):
        return tuple(result(w, each) for each in array)
    if not isinstance(array, LazyArray):
        return array
    if array.shape in VECTOR_SHAPES:
        count = array.shape[0]
        vector = vectors.joined(w, [array.take(0, Index(at, count)) for at in range(count)])
        return as_python(vector) if array.example.is_python else vector
    w.reads.has_delayed_code = True
    temporaries = frozenset([object()]) if temporaries is None else temporaries
    return replace(array, since=Evaluation(marker(w), w.locations()), temporaries=temporaries)


def tabulated(w: Walker, shape: Sequence[Any], example: Number, element: Callable[..., Any]) -> Any:
    """The array whose elements are `element(*indices)`. No index is stretched any further."""
    here = _here(w)

    def part(known: tuple[Index | None, ...]) -> Any:
        free = [axis for axis, index in enumerate(known) if index is None]
        if not free:
            with here():
                return _like(w, element(*known), example)

        def take(axis: int, index: Index) -> Any:
            axis = free[axis]
            return part((*known[:axis], _fitted(w, index, shape[axis]), *known[axis + 1 :]))

        return LazyArray(tuple(shape[axis] for axis in free), example, take)

    return part((None,) * len(shape))


def mapped(w: Walker, function: Callable[..., Any], *values: Any) -> Any:
    """Applies a function of scalars to each element, with NumPy's broadcasting."""
    operands = [operand(w, value) for value in values]
    shapes = [each.shape for each in operands if isinstance(each, LazyArray)]
    shape: tuple[Any, ...] = reduce(partial(broadcast, w), shapes, ())
    found = probe(w, lambda: function(*(_any_element(w, each) for each in operands)))
    here = _here(w)

    def part(which: int | None, shape: tuple[Any, ...], operands: list[Any]) -> Any:
        example = found if which is None else found[which]
        if not shape:
            with here():
                value = function(*operands)
                return _like(w, value if which is None else value[which], example)

        def take(axis: int, index: Index) -> Any:
            rest = [taken(each, axis - len(shape), index) for each in operands]
            return part(which, shape[:axis] + shape[axis + 1 :], rest)

        return LazyArray(shape, example, take)

    if isinstance(found, tuple):
        return tuple(part(which, shape, operands) for which in range(len(found)))
    return part(None, shape, operands)


def taken(value: Any, axis: int, index: Index) -> Any:
    """An operand at an index of a negative axis, which it may lack.

    If one element is left, that is computed here, and not in each iteration of an inner loop.
    """
    if not isinstance(value, LazyArray) or len(value.shape) < -axis:
        return value
    value = value.take(len(value.shape) + axis, index)
    while isinstance(value, LazyArray) and set(value.shape) == {1}:
        value = value.take(0, Index(0, 1))
    return value


def element_at(array: Any, indices: Sequence[Index | None]) -> Any:
    """Fixes the leading axes of a lazy array, except those whose index is None."""
    axis = 0
    for index in indices:
        array = array if index is None else array.take(axis, index)
        axis += index is None
    return array


def probe(w: Walker, element: Callable[[], Any]) -> Any:
    """A placeholder for the scalars that `element` gives. Its code is thrown away."""

    def example(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(example, value))
        if rank_of(value) or not (kind := kind_of(value)):
            raise CompileError(f"an array's element is a scalar, not {describe(value)}")
        number = typed(w, value, "an array")
        return placeholder(number.type, number.is_python or not isinstance(kind, Type))

    with w.discarded():
        return example(element())


def broadcast(w: Walker, a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    """The shape that two shapes broadcast to. Lengths that cannot be broadcast raise."""
    problem = ("operands could not be broadcast together with shapes ", a, " and ", b)
    lengths = []
    for x, y in zip((1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b, strict=True):
        if x == 1 or y == 1 or are_same(x, y):
            lengths.append(y if x == 1 else x)
            continue
        x, y = (y, x) if isinstance(y, int) or is_at_most_one(x) else (x, y)
        require_length(w, x, y, problem, or_one=(x, y))
        is_fixed = isinstance(x, int) or is_at_most_one(y)
        lengths.append(x if is_fixed else if_equal(w, x, y, x, select(w, _is_one(w, x), y, x)))
    return tuple(lengths)


def require_length(w: Walker, a: Any, b: Any, problem: Sequence[Any], or_one: Any = ()) -> None:
    """Raises unless two lengths are equal, or one of `or_one` is 1. `problem` may have shapes."""
    if are_same(a, b) or 1 in or_one:
        return
    if isinstance(a, int) and isinstance(b, int):
        raise CompileError("".join(_shown(each) for each in problem))
    differ = [compare(w, ast.NotEq, each, 1) for each in or_one if not isinstance(each, int)]
    is_wrong = reduce(partial(w.binary, ast.BitAnd), differ, w.emit.constant(BOOL, True))
    fails = if_equal(w, a, b, w.emit.constant(BOOL, False), is_wrong)
    w.log.fail_if(fails, lambda: Text([part for each in problem for part in w.log.parts_of(each)]))


def if_equal(w: Walker, a: Any, b: Any, then: Any, otherwise: Any) -> Number:
    """Chooses by whether two lengths are equal, which the `broadcasting` pass expects."""
    operands = [w.emit.index(each) for each in (a, b, then, otherwise)]
    if is_at_most_one(a) != is_at_most_one(b) and 1 not in (a, b):  # That one is meant to stretch.
        return w.emit.op(
            Op.Select, operands[2].type, compare(w, ast.Eq, *operands[:2]), *operands[2:]
        )
    return Number(w.emit.intrinsic(IF_EQUAL, operands[2].ir.type, *operands), operands[2].type)


def _shown(part: Any) -> str:
    if isinstance(part, str):
        return part
    return str(tuple(each if isinstance(each, int) else "n" for each in part)).replace("'", "")


def _is_one(w: Walker, length: Any) -> Number:
    return w.emit.op(Op.IEqual, BOOL, w.emit.index(length), w.emit.index(1))


def _fitted(w: Walker, index: Index, length: Any) -> Index:
    """The index for an axis that may have length 1 in place of the index's extent."""
    if is_at_most_one(length):
        return Index(0, length)
    if isinstance(length, int) or are_same(index.extent, length):
        return Index(index.at, length)
    choose = partial(if_equal, w, length, index.extent)
    return Index(choose(index.at, 0), choose(index.extent, length))


def _stored(w: Walker, view: View) -> Any:
    element: Any = view.element
    since = Evaluation(marker(w), w.locations())
    example = placeholder(Type(element.dtype))
    if view.storage.literals is not None:
        example = placeholder(python_type(w, float if element.kind == "f" else int), True)

    def load(*indices: Index) -> Any:
        found = access_at(w, view, indices)
        if w.reads.assignments:  # The assignment sees to its own stores.
            start, loads = w.reads.assignments[-1]
            loads.append(found)
        w.reads.note(since, view.storage, start if w.reads.assignments else marker(w))
        return access.load(w, found.place)

    return tabulated(w, shape_of(view), example, load)


def shape_of(view: View) -> tuple[Any, ...]:
    """A view's shape on the host, where a vector's components are the last axis."""
    components = getattr(view.element, "components", 1)
    return view.shape + (components,) * (components > 1)


def access_at(w: Walker, view: View, indices: Sequence[Index]) -> Access:
    """The scalar of a view at an index for each axis."""
    axes = (axis._replace(length=i.extent) for axis, i in zip(view.axes, indices, strict=False))
    key = tuple(index.at for index in indices)
    return Access(view, key, indexed(w, replace(view, axes=tuple(axes)), key))


def _any_element(w: Walker, value: Any) -> Any:
    if not isinstance(value, LazyArray):
        return value
    return replace(value.example, ir=w.emit.edit.undefined(w.emit.type(value.example.type)))


def _like(w: Walker, value: Any, example: Number) -> Number:
    return Number(as_type(w, value, example.type).ir, example.type, is_python=example.is_python)


def _here(w: Walker) -> Callable[[], Any]:
    """A context in which code has this source line, and the number rules of this function."""
    line, is_library = w.emit.line, w.frame.is_library

    @contextmanager
    def context() -> Iterator[None]:
        frame = w.frame
        outer, w.emit.line, frame.is_library = (w.emit.line, frame.is_library), line, is_library
        try:
            yield
        finally:
            w.emit.line, frame.is_library = outer

    return context
