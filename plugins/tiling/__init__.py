"""The `tiling` pass: gives a plain kernel the schedules that suit it, as alternatives."""

from __future__ import annotations

import math
from typing import Any

from spvbuild.artifact.conditions import OPERATORS, Value
from spvbuild.artifact.launch import count_invocations
from spvbuild.plugin import Pass, Unit, hookimpl

UNKNOWN_ITERATIONS = 16
"""The iterations that a kernel is taken to make if its loops have no known bound."""
MIN_CPU_ITERATIONS = 4
"""With fewer iterations for an item, a schedule does not repay a CPU driver's compiling."""
MIN_CPU_WORK = 1 << 16
"""Nor does it with fewer iterations than this in all."""


@hookimpl
def spvbuild_passes() -> list[Pass]:
    """Registers the `tiling` pass."""
    # After `bounds`: a schedule does what each invocation did, so it needs no second proof.
    # Before `aliasing`, which may give an array elements of another size, and so another length.
    return [Pass("tiling", schedule, stage="legalize", before=["aliasing"])]


def schedule(unit: Unit) -> None:
    """Adds schedules to a plain kernel, or collects the remarks of a fallback's alternatives."""
    if unit.is_special:
        # Only the fallback's remarks are shown, and its alternatives have been seen by now.
        others = (remark for _, each in unit.alternatives for remark in each.remarks)
        unit.remarks += [remark for remark in others if remark.author == "tiling"]
    elif unit.launch.is_plain and not _defer(unit):
        # A cached build has no use for this module.
        from spvbuild_plugins.tiling.alternatives import add_schedules

        add_schedules(unit)


def _defer(unit: Unit) -> bool:
    """Leaves the schedules for a later compile, if the JIT's launch is too small to run any."""
    if unit.grid is None or unit.derived_as:  # A derived kernel has launches of its own.
        return False
    _, iterations = _limits(UNKNOWN_ITERATIONS if unit.iterations is None else unit.iterations)
    # With shorter loops, a later and larger launch would wait only for tuning's candidates.
    is_long = iterations >= MIN_CPU_ITERATIONS
    limit = max(int(MIN_CPU_WORK / (iterations + 1)), 1) if is_long else 1
    if count_invocations(unit.grid, unit.entries[0].workgroup) < limit:
        unit.deferred_from = limit
    return bool(unit.deferred_from)


def _limits(expression: Any) -> tuple[float, float]:
    """The least and the greatest value of an expression at any launch, which may be infinite."""
    if isinstance(expression, int):
        return expression, expression
    if not isinstance(expression, Value) and (name := expression[0]) in ("+", "*", "min", "max"):
        lows, highs = zip(*map(_limits, expression[1:]), strict=True)
        if name != "*" or min(lows) > 0:
            return OPERATORS[name](*lows), OPERATORS[name](*highs)
    return -math.inf, math.inf
