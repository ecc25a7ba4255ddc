"""What `for` can go through."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from spvbuild_plugins.python.errors import Refusal
from spvbuild_plugins.python.library import arrays
from spvbuild_plugins.python.model import access, vectors
from spvbuild_plugins.python.model.convert import as_type
from spvbuild_plugins.python.model.operators import compare
from spvbuild_plugins.python.model.types import I32, promoted
from spvbuild_plugins.python.model.values import Items, Number, Range, describe, is_static, kind_of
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


def as_range(w: Walker, counted: Any) -> Range:
    """With a start and a stop of one type. The step is an int, or has that type too."""
    start, stop, step = (
        integer(each, "a range's bound") for each in (counted.start, counted.stop, counted.step)
    )
    type = promoted([kind_of(each) or int for each in (start, stop, step)])
    type = type if type.bits >= 32 else I32
    if not isinstance(step, int):
        step = as_type(w, step, type)
    if (moves := compare(w, ast.NotEq, step, 0)) is False:
        raise Refusal("a range's step cannot be 0")
    w.log.check(moves, lambda: "a range's step cannot be 0")
    return Range(as_type(w, start, type), as_type(w, stop, type), step)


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
