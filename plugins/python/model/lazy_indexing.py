"""Indexing, iteration and changes of shape for lazy arrays, and indexing by an array."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from spvbuild.ir import Op, StorageClass
from spvbuild.ir.operations import SMAX, SMIN
from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.model import access, dispatch
from spvbuild_plugins.python.model.comparisons import compare
from spvbuild_plugins.python.model.convert import as_type
from spvbuild_plugins.python.model.lazy_arrays import (
    Index,
    LazyArray,
    element_at,
    operand,
    rank_of,
    require_length,
    result,
    tabulated,
)
from spvbuild_plugins.python.model.promotion import result_type
from spvbuild_plugins.python.model.storage import Storage
from spvbuild_plugins.python.model.types import I32, U32
from spvbuild_plugins.python.model.values import (
    Dynamic,
    Items,
    Number,
    describe,
    kind_of,
    placeholder,
)
from spvbuild_plugins.python.model.views import (
    Axis,
    View,
    expanded,
    index_of,
    indexed,
    integer,
    plus,
    times,
)

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker


@dataclass(eq=False, slots=True)
class Selection(Dynamic):
    """The elements or rows of an array at which a mask of its first axes is true."""

    array: LazyArray
    mask: LazyArray
    noun = "a selection by a mask"

    def spread(self, w: Walker) -> Any:
        """The mask in the shape of the array."""
        mask, rank = self.mask, len(self.mask.shape)
        return tabulated(w, self.array.shape, mask.example, lambda *at: element_at(mask, at[:rank]))


def selection(w: Walker, array: Any, key: Any) -> Selection | None:
    """`array[key]`, if the key is a mask, after any integers."""
    *before, last = key if isinstance(key, tuple) and key else [key]
    if not rank_of(last) or (mask := operand(w, last)).example.type.kind != "b":
        return None
    if any(rank_of(each) or not kind_of(each) for each in before):
        return None
    array = operand(w, dispatch.item(w, array, tuple(before)) if before else array)
    if len(mask.shape) > rank_of(array):
        raise CompileError("this mask has more axes than its array")
    problem = ("a mask of shape ", mask.shape, " does not match the shape ", array.shape)
    for given, wanted in zip(mask.shape, array.shape, strict=False):
        require_length(w, given, wanted, problem)
    return Selection(array, mask)


@dispatch.item.register(LazyArray)
def item(w: Walker, value: Any, key: Any) -> Any:
    """`value[key]`. One of the indices may be an array of integers, which makes a copy."""
    if selected := selection(w, value, key):
        return selected
    array = operand(w, value)
    keys = expanded(key, len(array.shape), value)
    _require_one_array(keys)
    name = value.storage.name if isinstance(value, View) else "an array expression"
    shape: list[Any] = []
    sources: list[Any] = []
    lengths = iter(array.shape)
    for each in keys:
        if each is None:
            shape.append(1)
        elif rank_of(each):
            positions = _positions(w, each)
            axes = slice(len(shape), len(shape) + len(positions.shape))
            sources.append(partial(_gathered, w, name, positions, axes, next(lengths)))
            shape += positions.shape
        else:
            line = along(w, length := next(lengths), each, name)
            sources.append(partial(_strided, w, line, len(shape), length))
            shape += line.shape

    def element(*indices: Index) -> Any:
        return element_at(array, [source(indices) for source in sources])

    is_copy = any(map(rank_of, keys))
    found = tabulated(w, shape, array.example, element)
    return result(w, found, None if is_copy else value.temporaries)


def along(w: Walker, length: Any, key: Any, name: str = "an array expression") -> View:
    """Where an index or a slice lies in an axis, as a view of no memory. An index is checked."""
    axis = View(Storage(name, StorageClass.Private), I32, (Axis(length, 1, "{}"),))
    access.require_limits(w, line := indexed(w, axis, key))
    return line


def _strided(w: Walker, line: View, axis: int, length: Any, indices: Sequence[Index]) -> Index:
    if not line.axes:
        return Index(line.offset, length)
    if line.shape[0] is length and line.axes[0].stride == 1:
        return indices[axis]
    return Index(plus(w, line.offset, times(w, indices[axis].at, line.axes[0].stride)), length)


def _gathered(
    w: Walker, name: str, positions: Any, axes: slice, length: Any, indices: Any
) -> Index:
    return Index(along(w, length, element_at(positions, indices[axes]), name).offset, length)


def _positions(w: Walker, key: Any) -> Any:
    positions = operand(w, key)
    if positions.example.type.kind == "b":
        raise CompileError(
            "a mask must be the last index, after only integers; index in steps, as in m[i][mask]"
        )
    integer(positions.example, "an index")
    return positions


def _require_one_array(keys: list[Any]) -> None:
    arrays = sum(bool(rank_of(each)) for each in keys)
    places = [at for at, each in enumerate(keys) if not isinstance(each, slice | None)]
    if arrays > 1 or (arrays and places[-1] - places[0] >= len(places)):
        raise CompileError(
            "only one index can be an array, with no slice between it and an integer; index in"
            " steps, as in m[i][:, columns], or write a loop"
        )


@dispatch.iterate.register(LazyArray)
def _iterate(w: Walker, array: LazyArray) -> Items:
    def row(at: Any) -> Any:
        found = operand(w, array).take(0, Index(index_of(w, at, length), length))
        return result(w, found, array.temporaries)

    return Items(length := array.shape[0], row)


@dispatch.unpack.register(LazyArray)
def _unpack(w: Walker, array: LazyArray, count: int | None) -> Any:
    if isinstance(array.shape[0], int):
        count = array.shape[0]
    elif count is None:
        return NotImplemented
    require_length(w, array.shape[0], count, [f"this array does not have {count} items to unpack"])
    return [item(w, array, at) for at in range(count)]


def axis_of(axis: Any, rank: int) -> int:
    """The number of an axis, which may count from the end."""
    if type(axis) is not int or not -rank <= axis < rank:
        raise CompileError(f"axis is a constant from {-rank} to {rank - 1}, not {describe(axis)}")
    return axis % rank


def transposed(w: Walker, value: LazyArray) -> Any:
    """`value.T`."""
    array = operand(w, value)
    found = tabulated(w, array.shape[::-1], array.example, lambda *at: element_at(array, at[::-1]))
    return result(w, found, value.temporaries)


def reshaped(w: Walker, value: Any, shape: Sequence[Any]) -> Any:
    """`value.reshape(shape)`. That of a row in memory is a view, and can be assigned to."""
    array = operand(w, value)
    lengths = _filled_in(w, shape, array.shape)
    if isinstance(value, View) and len(array.shape) == 1:
        access.require_limits(w, value)
        axes, stride = list[Axis](), value.axes[0].stride
        for length in reversed(lengths):
            axes.insert(0, Axis(length, stride, "a slice of {} that is reshaped"))
            stride = times(w, stride, length)
        return replace(value, axes=tuple(axes))

    def element(*indices: Index) -> Any:
        flat: Any = 0
        for index, length in zip(indices, lengths, strict=True):
            flat = plus(w, times(w, flat, length), index.at)
        return element_at(array, unraveled(w, flat, array.shape))

    found = tabulated(w, lengths, array.example, element)
    return result(w, found, getattr(value, "temporaries", frozenset([None])))


def unraveled(w: Walker, flat: Any, shape: Sequence[Any]) -> list[Index]:
    """The index along each axis of the element at a position in row-major order."""
    indices = []
    for length in shape[:0:-1]:
        flat, rest = _divided(w, flat, length)
        indices.append(Index(rest, length))
    return [Index(flat, shape[0]), *indices[::-1]]


def _divided(w: Walker, a: Any, b: Any) -> tuple[Any, Any]:
    """`divmod` of a position by a length. Neither is negative, which keeps their ranges plain."""
    if isinstance(a, int) and isinstance(b, int):
        return divmod(a, max(b, 1))
    a, b = as_type(w, a, U32), as_type(w, w.emit.index_op(SMAX, as_type(w, b, I32), 1), U32)
    quotient, rest = (as_type(w, w.emit.op(op, U32, a, b), I32) for op in (Op.UDiv, Op.UMod))
    return quotient, rest


def filled(w: Walker, shape: Sequence[Any], value: Number) -> Any:
    """`np.full`, for lengths that are known only at run time."""
    lengths = [integer(each, "a length") for each in shape]
    for at, length in enumerate(lengths):
        w.log.check(compare(w, ast.GtE, length, 0), lambda: "a length cannot be negative")
        if not isinstance(length, int):
            lengths[at] = w.emit.index_op(SMAX, as_type(w, length, I32), 0)
    return result(w, tabulated(w, lengths, value, lambda *_: value))


def _filled_in(w: Walker, shape: Sequence[Any], old: tuple[Any, ...]) -> list[Any]:
    """The lengths of a new shape, with that of -1."""
    size = reduce(partial(times, w), old, 1)
    lengths = [integer(each, "a length") for each in shape]
    lengths = [
        n if isinstance(n, int) else w.emit.index_op(SMAX, as_type(w, n, I32), 0) for n in lengths
    ]
    if not lengths or lengths.count(-1) > 1 or any(isinstance(n, int) and n < -1 for n in lengths):
        raise CompileError("a shape has at least one length, of which only one may be -1")
    others = reduce(partial(times, w), (n for n in lengths if n != -1), 1)
    lengths = [w.binary(ast.FloorDiv, size, others) if n == -1 else n for n in lengths]
    problem = ("cannot reshape an array of shape ", old, " into ", tuple(shape))
    require_length(w, reduce(partial(times, w), lengths, 1), size, problem)
    # Even where that fails, or the product wraps around, no element lies outside the array.
    most = reduce(partial(w.binary, ast.FloorDiv), lengths[1:], size)
    if not isinstance(most, int) or not isinstance(lengths[0], int):
        lengths[0] = w.emit.index_op(SMIN, lengths[0], most)
    return lengths


def joined(w: Walker, values: Sequence[Any], axis: Any) -> Any:
    """`np.concatenate(values, axis)`."""
    arrays = [operand(w, value) for value in values]
    if not arrays or {rank_of(each) or -1 for each in arrays} != {rank_of(arrays[0])}:
        raise CompileError("concatenate takes arrays with the same number of axes")
    axis = axis_of(axis, len(arrays[0].shape))
    return result(w, reduce(partial(_joined, w, axis), arrays))


def _joined(w: Walker, axis: int, a: LazyArray, b: LazyArray) -> Any:
    problem = ("cannot concatenate arrays of shapes ", a.shape, " and ", b.shape)
    for at in (each for each in range(len(a.shape)) if each != axis):
        require_length(w, a.shape[at], b.shape[at], problem)
    examples, split = [a.example, b.example], a.shape[axis]
    example = placeholder(result_type(w, examples), all(each.is_python for each in examples))

    def element(*indices: Index) -> Any:
        def of(array: LazyArray, at: Any) -> Number:
            own = (*indices[:axis], Index(at, array.shape[axis]), *indices[axis + 1 :])
            return as_type(w, element_at(array, own), example.type)

        at = indices[axis].at
        return w.conditional(
            compare(w, ast.Lt, at, split),
            lambda: of(a, at),
            lambda: of(b, w.binary(ast.Sub, at, split)),
        )

    shape = (*a.shape[:axis], plus(w, split, b.shape[axis]), *a.shape[axis + 1 :])
    return tabulated(w, shape, example, element)
