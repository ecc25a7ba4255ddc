"""Finds an upper bound on the loop iterations of one invocation, from the launch's values."""

from __future__ import annotations

from typing import Any

from spvbuild.analysis.launch.expressions import assumed_by
from spvbuild.analysis.launch.polynomials import Number, assuming, size_of, tree_of
from spvbuild.artifact.conditions import Expression
from spvbuild.artifact.launch import UNBOUNDED
from spvbuild.ir import Function
from spvbuild_plugins.bounds.proofs import Prover

_LARGEST_COUNT = 300


def count_iterations(function: Function, prover: Prover) -> Number | None:
    """At most how many iterations all the loops of an invocation make, where that is known."""
    if not function.has_loop:
        return 0
    if prover.entry_point is None:
        return None
    ranges, basis = prover.launch
    total = assuming(0, basis)
    counts: dict[Any, Any] = {None: 1}
    for header in (block for block in ranges.cfg.order if block.is_loop_header):
        each_time = ranges.induction.most_turns.get(header)
        if each_time is None or size_of(total) > _LARGEST_COUNT:
            return None
        counts[header] = counts[ranges.scopes.loop_around[header]] * each_time
        total = total + counts[header]
    return total


def max_iterations(function: Function, total: Number | None) -> Expression:
    """For `Launch.max_iterations`. `total`, from `count_iterations`, assumes that nothing wraps."""
    if not function.has_loop:
        return 0
    if total is None:
        return UNBOUNDED
    count, assumed = tree_of(total) or 1, assumed_by(total)
    return count if assumed == 1 else ("max", count, ("*", ("==", 0, assumed), UNBOUNDED))
