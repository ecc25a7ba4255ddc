"""What `for` can go through, and what can be unpacked."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from spvbuild.ir import Op
from spvbuild.ir.intrinsics import REQUIRE
from spvbuild.lang import saturating_cast
from spvbuild.lang.invocations import Position
from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.library import arrays
from spvbuild_plugins.python.model import access, protocols, vectors
from spvbuild_plugins.python.model.comparisons import compare
from spvbuild_plugins.python.model.convert import as_type, require_fit
from spvbuild_plugins.python.model.limits import listed
from spvbuild_plugins.python.model.narrowed import literals_of
from spvbuild_plugins.python.model.promotion import like_operands, python_type
from spvbuild_plugins.python.model.types import I32, I64, Type, fits, promoted
from spvbuild_plugins.python.model.values import (
    Items,
    Number,
    Range,
    as_python,
    describe,
    fields,
    is_literal,
    is_static,
    kind_of,
)
from spvbuild_plugins.python.model.views import View, indexed, integer

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker

_MOST_UNROLLED = 32


def unrolled(w: Walker, iterable: Any) -> Sequence[Any] | None:
    """The items, where each gets its own copy of the loop's body: they may differ in type."""
    protocols.refuse(iterable, "`for`", "__iter__")
    if isinstance(iterable, Number) and iterable.type.lanes > 1:
        return w.lanes_of(iterable)
    if not isinstance(iterable, tuple | list):
        return None
    items = tuple(fields(iterable))
    is_table = is_static(items) and not protocols.any_special(items)
    return None if len(items) > _MOST_UNROLLED and is_table else items


def unpacked(w: Walker, value: Any, count: int | None = None) -> Sequence[Any]:
    """The items of something whose length is known. An array's is checked against `count`."""
    protocols.refuse(value, "unpacking", "__iter__")
    if isinstance(value, Position):
        return [as_python(w.invocations.part_of(value, axis)) for axis in "xyz"]
    if isinstance(value, Number) and value.type.lanes > 1:
        return w.lanes_of(value)
    if isinstance(value, View) and not value.axes and isinstance(value.element, np.dtype):
        return [w.read(indexed(w, value, name)) for name in value.element.names or ()]
    if isinstance(value, View) and value.axes:
        length = value.shape[0]
        if not isinstance(length, int) and count is not None:
            is_right = compare(w, ast.Eq, length, length := count)
            w.log.check(is_right, lambda: f"this array does not have {count} items to unpack")
        if isinstance(length, int):
            return [w.read(indexed(w, value, at)) for at in range(length)]
    is_table = isinstance(value, np.ndarray) and value.ndim > 0
    if not is_table and not isinstance(value, tuple | list | range):
        raise CompileError(f"{describe(value)} cannot be unpacked")
    return listed(fields(value))


def as_range(w: Walker, counted: Any, is_for_loop: bool = False) -> Range:
    """With a start and a stop of one type. The step is an int, or has that type too."""
    bounds = [
        integer(each, "a range's bound") for each in (counted.start, counted.stop, counted.step)
    ]
    start, stop, step = (_as_int(w, each) for each in bounds)
    if is_for_loop and _is_cut_short(counted):
        stop = w.call(saturating_cast, np.int32, stop)
    signed = [start, stop, step]
    kinds = [kind_of(each) or int for each in signed]
    if not all(fits(literal, I32) for literal in literals_of(*signed)):
        kinds.append(python_type(w, int))
    type = promoted([I32, *kinds])
    if not isinstance(step, int):
        step = as_type(w, step, type)
    if (moves := compare(w, ast.NotEq, step, 0)) is False:
        raise CompileError("a range's step cannot be 0")
    w.log.check(moves, lambda: "a range's step cannot be 0")
    return Range(as_type(w, start, type), as_type(w, stop, type), step)


def range_item(w: Walker, counted: Any, counter: Number) -> Any:
    """The `int` that a range gives for its counter, which is as narrow as its bounds allow.

    Only a range over ids and lengths gives an `i32` where Python's own integers have 64 bits.
    """
    if counter.type == I32 and _is_cut_short(counted):
        last = w.emit.op(Op.IAdd, I64, as_type(w, counter, I64), w.emit.constant(I64, 2))
        require_fit(w, last, I32, "this range counts in i32; write i64(...) around its stop")
    bounds = (counted.start, counted.stop, counted.step)
    computed = [bound for bound in bounds if not is_literal(bound)]
    are_ids = computed and all(_is_python(bound, I32) for bound in computed)
    if not are_ids and counter.type.bits < python_type(w, int).bits:
        counter = as_type(w, counter, python_type(w, int))
    return like_operands(w, counter, ())


def _is_cut_short(counted: Any) -> bool:
    """Whether it is like `range(n)` for a 64-bit `int`. Schedules need that to count in `i32`."""
    start, step = counted.start, counted.step
    is_small = _is_python(start, I32) or (type(start) is int and abs(start) < 1 << 16)
    return is_small and type(step) is int and step == 1 and _is_python(counted.stop, I64)


def _is_python(bound: Any, type: Type) -> bool:
    return isinstance(bound, Number) and bound.is_python and bound.type == type


def _as_int(w: Walker, bound: Any) -> Any:
    """Python counts in `int`, where `j - 1` is negative at 0."""
    if not isinstance(bound, Number) or bound.type.kind != "u":
        return bound
    signed = bound.type.like("i", max(bound.type.bits, 32))
    if bound.type.bits == 64:
        require_fit(w, bound, signed, "a bound of this range does not fit i64")
    elif bound.type.bits == 32:
        past = w.emit.constant(bound.type, 1 << signed.bits - 1)
        w.emit.mark(REQUIRE, None, bound, past, "", "a bound of this range")
    return as_type(w, bound, signed)


def items_of(w: Walker, iterable: Any) -> Items:
    if isinstance(iterable, Items):
        return iterable
    protocols.refuse(iterable, "`for`", "__iter__")
    if isinstance(iterable := fields(iterable), tuple | list) and protocols.any_special(iterable):
        return _objects_of(w, iterable)
    if isinstance(iterable, range | Range):
        counted = as_range(w, iterable)
        start, step = counted.start, counted.step
        count = w.call(arrays.range_length, start, counted.stop, step)
        counter = partial(w.call, arrays.range_item, start, step)
        return Items(count, lambda at: range_item(w, iterable, counter(at)))
    if isinstance(iterable, Number) and iterable.type.lanes > 1:
        return Items(iterable.type.lanes, partial(vectors.chosen, w, iterable))
    if isinstance(iterable, tuple) and not is_static(iterable):
        iterable = access.copy_of(w, iterable)
    elif isinstance(iterable, tuple | list | bytes | np.ndarray):
        iterable = access.table(w, iterable, "")
    if not isinstance(iterable, View) or not iterable.axes:
        raise CompileError(
            f"`for` goes through a range, an array or a tuple, not {describe(iterable)}"
        )
    return Items(iterable.shape[0], lambda at: w.read(indexed(w, iterable, at)))


def _objects_of(w: Walker, rows: Sequence[Any]) -> Items:
    """Tuples with special methods keep their class: each field comes from a table of its own."""
    protocols.require_unconverted(rows, "a computed index")
    cls = type(rows[0])
    is_uniform = issubclass(cls, tuple) and all(type(row) is cls for row in rows)
    if not is_uniform or len({len(fields(row)) for row in rows}) > 1:
        protocols.require_plain(rows, "a computed index")
    columns = [items_of(w, column) for column in zip(*map(fields, rows), strict=True)]
    return Items(len(rows), lambda at: tuple.__new__(cls, (each.item(at) for each in columns)))
