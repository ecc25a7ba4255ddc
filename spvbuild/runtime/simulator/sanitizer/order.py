"""Which earlier accesses each lane is sure to come after.

Barriers are exact. A fence and then an atomic write publish all that came before the fence, to
whoever reads any atomic later: that may miss a race in a kernel with fences, but invents none.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from spvbuild.ir.meaning import Lanes
from spvbuild.ir.names import Scope
from spvbuild.runtime.simulator.batch import LANE, SEAT, Batch
from spvbuild.runtime.simulator.machine import Frame
from spvbuild.runtime.simulator.operations.atomics import Barrier


@dataclass
class _Clock:
    """One for the launch. It ticks at each barrier and fence."""

    now: int = 1
    fenced: int = 1
    published: int = 1


class Order:
    @staticmethod
    def of(batch: Batch) -> Order:
        if Order not in batch.state:
            batch.state[Order] = Order(batch)
        return batch.state[Order]  # type: ignore[no-any-return]

    def __init__(self, batch: Batch) -> None:
        self._clock: _Clock = batch.launch.state.setdefault(_Clock, _Clock())
        self._known = np.ones(batch.lanes, np.int64)
        """For each lane, the time before which it has seen everybody's accesses."""
        self._met: dict[int, Lanes] = {}
        """By scope, when each lane last passed a barrier."""

    @property
    def now(self) -> int:
        return self._clock.now

    def precedes(self, who: Lanes, when: Lanes, frame: Frame) -> Lanes:
        """For each lane, whether invocation `who`'s access at time `when` is before its own."""
        lanes, shape = frame[LANE], frame.batch.shape
        other = who - frame.batch.first_invocation
        found: Lanes = (other == lanes) | (when < self._known[lanes])
        for scope, met in () if found.all() else self._met.items():
            is_near = other // shape.size == lanes // shape.size
            if scope == Scope.Subgroup:
                size = shape.subgroup_size
                is_near &= other % shape.size // size == lanes % shape.size // size
            found |= is_near & (when < met[lanes])
        return found

    def pass_barrier(self, barrier: Barrier, frame: Frame) -> None:
        clock, lanes, shape = self._clock, frame[LANE], frame.batch.shape
        clock.now += 1
        if barrier.is_fence:
            clock.fenced = clock.now
        if barrier.scope not in (Scope.Workgroup, Scope.Subgroup):
            return
        self._met.setdefault(barrier.scope, np.zeros_like(self._known))[lanes] = clock.now
        if clock.published > 1:  # What one has learnt, all who meet it know.
            is_whole = barrier.scope == Scope.Workgroup
            teams = lanes // shape.size if is_whole else frame[SEAT] // shape.subgroup_size
            best = np.zeros(int(teams[-1]) + 1, np.int64)
            np.maximum.at(best, teams, self._known[lanes])
            self._known[lanes] = best[teams]

    def release(self) -> None:
        self._clock.published = self._clock.fenced

    def acquire(self, frame: Frame) -> None:
        self._known[frame[LANE]] = self._clock.published
