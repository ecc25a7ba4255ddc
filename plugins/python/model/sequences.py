"""What `for` can go through, and what can be unpacked."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from spvbuild.ir.marks import REQUIRE
from spvbuild.lang.invocations import Position
from spvbuild_plugins.python.errors import Refusal
from spvbuild_plugins.python.library import arrays
from spvbuild_plugins.python.model import access, vectors
from spvbuild_plugins.python.model.comparisons import compare
from spvbuild_plugins.python.model.convert import as_type
from spvbuild_plugins.python.model.limits import listed
from spvbuild_plugins.python.model.types import I32, promoted
from spvbuild_plugins.python.model.values import (
    Items,
    Number,
    Range,
    describe,
    is_static,
    kind_of,
)
from spvbuild_plugins.python.model.views import View, indexed, integer

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker

_MOST_UNROLLED = 32


def unrolled(w: Walker, iterable: Any) -> Sequence[Any] | None:
    """The items, where each gets its own copy of the loop's body: they may differ in type."""
    if isinstance(iterable, Number) and iterable.type.lanes > 1:
        return w.lanes_of(iterable)
    if not isinstance(iterable, tuple | list):
        return None
    is_long = len(iterable) > _MOST_UNROLLED
    return None if is_long and is_static(tuple(iterable)) else iterable


def unpacked(w: Walker, value: Any, count: int | None = None) -> Sequence[Any]:
    """The items of something whose length is known. An array's is checked against `count`."""
    if isinstance(value, Position):
        return [w.invocations.part_of(value, axis) for axis in "xyz"]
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
    if not isinstance(value, tuple | list | range | np.ndarray) or getattr(value, "ndim", 1) == 0:
        raise Refusal(f"{describe(value)} cannot be unpacked")
    return listed(value)


def as_range(w: Walker, counted: Any) -> Range:
    """With a start and a stop of one type. The step is an int, or has that type too."""
    start, stop, step = (
        integer(each, "a range's bound") for each in (counted.start, counted.stop, counted.step)
    )
    start, stop, step = (_as_int(w, each) for each in (start, stop, step))
    type = promoted([I32, *(kind_of(each) or int for each in (start, stop, step))])
    if not isinstance(step, int):
        step = as_type(w, step, type)
    if (moves := compare(w, ast.NotEq, step, 0)) is False:
        raise Refusal("a range's step cannot be 0")
    w.log.check(moves, lambda: "a range's step cannot be 0")
    return Range(as_type(w, start, type), as_type(w, stop, type), step)


def _as_int(w: Walker, bound: Any) -> Any:
    """Python counts in `int`, where `j - 1` is negative at 0."""
    if not isinstance(bound, Number) or bound.type.kind != "u":
        return bound
    signed = bound.type.like("i", max(bound.type.bits, 32))
    if bound.type.bits == signed.bits:
        past = w.emit.constant(bound.type, 1 << signed.bits - 1)
        w.emit.mark(REQUIRE, None, bound, past, "", "a bound of this range")
    return as_type(w, bound, signed)


def items_of(w: Walker, iterable: Any) -> Items:
    if isinstance(iterable, Items):
        return iterable
    if isinstance(iterable, range | Range):
        counted = as_range(w, iterable)
        start, step = counted.start, counted.step
        count = w.call(arrays.range_length, start, counted.stop, step)
        return Items(count, partial(w.call, arrays.range_item, start, step))
    if isinstance(iterable, Number) and iterable.type.lanes > 1:
        return Items(iterable.type.lanes, partial(vectors.chosen, w, iterable))
    if isinstance(iterable, tuple) and not is_static(iterable):
        iterable = access.copy_of(w, iterable)
    elif isinstance(iterable, tuple | list | bytes | np.ndarray):
        iterable = access.table(w, iterable, "")
    if not isinstance(iterable, View) or not iterable.axes:
        raise Refusal(f"`for` goes through a range, an array or a tuple, not {describe(iterable)}")
    return Items(iterable.shape[0], lambda at: w.read(indexed(w, iterable, at)))
