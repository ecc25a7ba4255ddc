"""Vectors: making them, choosing their lanes, and reducing them."""

from __future__ import annotations

import ast
import operator
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from spvbuild.ir import Op
from spvbuild_plugins.python.errors import CompileError, evaluated
from spvbuild_plugins.python.library import arrays
from spvbuild_plugins.python.model import dispatch, protocols
from spvbuild_plugins.python.model.convert import alike, as_stored, as_type, typed
from spvbuild_plugins.python.model.promotion import like_operands, python_type, result_type
from spvbuild_plugins.python.model.types import Type, number_type
from spvbuild_plugins.python.model.values import (
    Items,
    Number,
    describe,
    is_static,
    kind_of,
    stand_in,
)
from spvbuild_plugins.python.model.views import View, index_of

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker

_LANE_NAMES = ("xyzw", "rgba")


def is_vector(value: Any) -> bool:
    kind = kind_of(value)
    return isinstance(kind, Type) and kind.lanes > 1


def swizzle(name: str, count: int) -> list[int] | None:
    """The lanes that a name such as `xy` stands for; None if it is no such name."""
    for letters in _LANE_NAMES:
        if len(name) <= 4 and set(name) <= set(letters):
            lanes = [letters.index(letter) for letter in name]
            if max(lanes) >= count:
                raise CompileError(f"a vector of {count} has no lane {letters[max(lanes)]}")
            return lanes
    return None


def make(w: Walker, count: int, lane: Type | None, parts: tuple[Any, ...]) -> Number:
    """From scalars, vectors and tuples, or from one scalar for every lane."""
    values = [each for part in parts for each in _spread(w, w.vectorized(part))] or [0]
    if len(values) not in (1, count):
        raise CompileError(f"Vec{count} takes {count} values or one, not {len(values)}")
    if lane:
        return joined(w, [as_type(w, v, Type(lane.dtype)) for v in values] * (count // len(values)))
    vector = joined(w, alike(w, values, f"Vec{count}") * (count // len(values)))
    return like_operands(w, vector, values)  # type: ignore[no-any-return]


def joined(w: Walker, lanes: list[Number]) -> Number:
    type = lanes[0].type._replace(lanes=len(lanes))
    return w.emit.op(Op.CompositeConstruct, type, *lanes) if lanes[1:] else lanes[0]


def chosen(w: Walker, vector: Number, key: Any) -> Number:
    """`key` is an index, a slice, or a list of lanes."""
    lanes = lanes_for(w, vector.type, key)
    if isinstance(lanes, Number):
        found = w.emit.op(Op.VectorExtractDynamic, vector.type.lane, vector, lanes)
    elif lanes[1:]:
        type = vector.type._replace(lanes=len(lanes))
        found = w.emit.op(Op.VectorShuffle, type, vector, vector, *lanes)
    else:
        found = w.emit.op(Op.CompositeExtract, vector.type.lane, vector, *lanes)
    found.is_python = vector.is_python
    return found


@dispatch.item.register(Number)
def _item(w: Walker, value: Number, key: Any) -> Any:
    return chosen(w, value, key) if is_vector(value) else NotImplemented


@dispatch.unpack.register(Number)
def _unpack(w: Walker, value: Number, count: int | None) -> Any:
    return w.lanes_of(value) if is_vector(value) else NotImplemented


@dispatch.iterate.register(Number)
def _iterate(w: Walker, value: Number) -> Any:
    return (
        Items(value.type.lanes, partial(chosen, w, value)) if is_vector(value) else NotImplemented
    )


def changed(w: Walker, vector: Number, key: Any, value: Any) -> Number:
    lanes, type = lanes_for(w, vector.type, key), vector.type
    is_python = vector.is_python
    if isinstance(lanes, Number):
        value = as_stored(w, value, type.lane, "this lane")
        vector = w.emit.op(Op.VectorInsertDynamic, type, vector, value, lanes)
    else:
        for lane, part in zip(lanes, parts_for(w, type, lanes, value), strict=True):
            vector = w.emit.op(Op.CompositeInsert, type, part, vector, lane)
    vector.is_python = is_python
    return vector


def parts_for(w: Walker, type: Type, lanes: list[int], value: Any) -> list[Number]:
    if len(set(lanes)) < len(lanes):
        raise CompileError("one lane is assigned twice")
    return w.lanes_of(as_stored(w, value, Type(type.dtype, len(lanes)), "this part of the vector"))


def lanes_for(w: Walker, type: Type, key: Any) -> Any:
    """A list, or a `Number` that only the device knows."""
    if isinstance(key, list):
        return key
    if isinstance(key, slice):
        if not is_static(key) or not (lanes := evaluated(operator.getitem, range(type.lanes), key)):
            raise CompileError("a vector's slice needs constant bounds, with a lane between them")
        return list(lanes)
    lane = index_of(w, key, type.lanes)
    if isinstance(lane, int) and not 0 <= lane < type.lanes:
        raise CompileError(f"a {type} has no lane {key}")
    return [lane] if isinstance(lane, int) else lane


def sum_type(w: Walker, type: Type) -> Type:
    """NumPy sums narrow integers in a wide type, which here has the bits of Python's `int`."""
    kind = "i" if type.kind == "b" else type.kind
    return type.like(kind, type.bits if kind == "f" else max(type.bits, python_type(w, int).bits))


def total(w: Walker, vector: Any) -> Any:
    vector = typed(w, vector, "sum")
    return _added(w, as_type(w, vector, sum_type(w, vector.type)))


def dot(w: Walker, a: Any, b: Any) -> Any:
    if not all(is_vector(each) or _is_row(each) for each in (a, b)):
        raise CompileError(
            f"dot takes two vectors or two rows, not {describe(a)} and {describe(b)}; write a loop"
        )
    type = result_type(w, [_like_lane(a), _like_lane(b)])
    wide = type.like("f", 32) if type.kind == "f" and type.bits == 16 else type  # As NumPy does.
    if type.kind == "b":
        raise CompileError("dot is not for bool; count with int(...), or use & and .any()")
    if is_vector(a) and is_vector(b):
        lanes = (as_type(w, v, wide._replace(lanes=v.type.lanes)) for v in alike(w, (a, b), "dot"))
        products = w.binary(ast.Mult, *lanes)
    else:
        products = w.call(arrays.dot, a, b, w.emit.constant(wide, 0))
    return as_type(w, _added(w, products), type.lane)


def _is_row(value: Any) -> bool:
    if isinstance(value, View):
        return len(value.axes) == 1 and isinstance(value.element, Type)
    return isinstance(value, np.ndarray) and value.ndim == 1 and bool(number_type(value.dtype))


def _like_lane(value: Any) -> Any:
    if isinstance(value, View):
        return stand_in(value.element)  # type: ignore[arg-type]
    is_number = isinstance(value, Number)
    return stand_in(value.type.lane, value.is_python) if is_number else value.dtype.type(0)


def _added(w: Walker, vector: Number) -> Any:
    if vector.type.kind == "f" and vector.type.bits == 16:  # As NumPy does.
        return as_type(
            w, _added(w, as_type(w, vector, vector.type.like("f", 32))), vector.type.lane
        )
    return reduce(lambda a, b: w.binary(ast.Add, a, b), w.lanes_of(vector))


def _spread(w: Walker, part: Any) -> list[Any]:
    protocols.require_unconverted(part, "a vector")
    if isinstance(part, tuple):
        return [each for inner in part for each in _spread(w, inner)]
    if not is_vector(part):
        return [part]
    return w.lanes_of(part) if isinstance(part, Number) else list(part)
