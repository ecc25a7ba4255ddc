"""Reductions and scans over a workgroup, by raking: one subgroup goes through shared memory.

Vulkan does not say which invocations share a subgroup, nor that a subgroup is full. So the raking
subgroup is whichever holds the first invocation, and its lanes count themselves.

Each function takes a `scratch` array and `wait`, a barrier. Before its first barrier and after its
second, an invocation touches only its own slot, or reads the result. So calls can follow each
other on one array, in a loop too, with no barrier between them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from spvbuild import lang
from spvbuild.lang import i32, select, u32
from spvbuild_plugins.python.library.primitives import is_fast

BANK_BITS = 5
"""One slot in 32 is left empty, so that lanes which rake runs of slots use different banks."""
_RESULT = 0


def total(value: Any, scratch: Any, wait: Any) -> Any:
    """`group_sum`."""
    return _reduced(value, scratch, wait, np.add, lang.subgroup_sum)


def least(value: Any, scratch: Any, wait: Any) -> Any:
    """`group_min`."""
    return _reduced(value, scratch, wait, np.minimum, lang.subgroup_min)


def greatest(value: Any, scratch: Any, wait: Any) -> Any:
    """`group_max`."""
    return _reduced(value, scratch, wait, np.maximum, lang.subgroup_max)


def inclusive_sum(value: Any, scratch: Any, wait: Any) -> Any:
    """`group_inclusive_sum`."""
    return exclusive_sum(value, scratch, wait) + value


def exclusive_sum(value: Any, scratch: Any, wait: Any) -> Any:
    """`group_exclusive_sum`. Each lane adds up a run of slots, and then writes its prefixes."""
    own, count = i32(lang.local_id.flat), i32(lang.group_size.flat)
    scratch[_slot(own)] = value
    wait()
    if lang.subgroup_any(own == 0):
        lane, steps, _ = _share_out(count)
        first = lane * steps
        run = _term(scratch, first, count)
        for step in range(1, steps):
            run += _term(scratch, first + step, count)
        before = lang.subgroup_exclusive_sum(run)
        for at in range(first, min(first + steps, count)):
            scratch[_slot(at)], before = before, before + scratch[_slot(at)]
    wait()
    return scratch[_slot(own)]


def _reduced(value: Any, scratch: Any, wait: Any, combine: Any, across_lanes: Any) -> Any:
    own, count = i32(lang.local_id.flat), i32(lang.group_size.flat)
    scratch[_slot(own)] = value
    wait()
    if lang.subgroup_any(own == 0):
        lane, steps, lanes = _share_out(count)
        found = scratch[_slot(lane)]
        for step in range(1, steps):
            at = lane + step * lanes
            found = select(at < count, combine(found, scratch[_slot(min(at, count - 1))]), found)
        result = across_lanes(found)
        if combine is not np.add and value.dtype.kind == "f" and not is_fast():
            # A subgroup's minimum and maximum skip NaN.
            result = select(lang.subgroup_or(np.isnan(found)), np.nan, result)
        if own == 0:
            scratch[_RESULT] = result
    wait()
    return scratch[_RESULT]


def _share_out(count: Any) -> tuple[Any, Any, Any]:
    """This lane's rank, the steps that every lane takes, and the number of lanes."""
    lanes = lang.subgroup_sum(i32(1))
    return lang.subgroup_exclusive_sum(i32(1)), i32(u32(count + lanes - 1) // u32(lanes)), lanes


def _term(scratch: Any, at: Any, count: Any) -> Any:
    """An invocation's value, or zero past the last. It has no branch, so lanes stay together."""
    return select(at < count, scratch[select(at < count, _slot(at), _RESULT)], 0)


def _slot(at: Any) -> Any:
    return 1 + at + (at >> BANK_BITS)
