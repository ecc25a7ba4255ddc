"""Which earlier accesses each lane is sure to come after.

Barriers are exact. Otherwise an access comes first if its invocation released it, with a fence and
then an atomic write, and the lane has read an atomic that was released no earlier. Those need not
be one atomic, so a race after such a release can be missed. None is invented.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from spvbuild.ir.names import Scope
from spvbuild.ir.semantics import Components
from spvbuild.runtime.simulator.batch import LANE, SEAT, Batch, Launch
from spvbuild.runtime.simulator.machine import Frame
from spvbuild.runtime.simulator.operations.atomics import Barrier


class _Clock:
    """One for the launch. It ticks at each barrier and fence."""

    def __init__(self, launch: Launch) -> None:
        self.now, self.has_releases = 1, False
        self._invocations = math.prod(launch.groups) * launch.shape.size

    @cached_property
    def released(self) -> Components:
        """For each invocation, the time before which other workgroups may see its accesses."""
        return np.zeros(self._invocations, np.int64)


class Order:
    @staticmethod
    def of(batch: Batch) -> Order:
        if Order not in batch.state:
            batch.state[Order] = Order(batch)
        return batch.state[Order]  # type: ignore[no-any-return]

    def __init__(self, batch: Batch) -> None:
        self._clock: _Clock = batch.launch.state.setdefault(_Clock, _Clock(batch.launch))
        self._known = np.zeros(batch.lanes, np.int64)
        """For each lane, the time before which it has seen all that was released."""
        self._released = np.zeros_like(self._known)
        """As the clock has it, for the lane's own workgroup."""
        self._met: dict[int, Components] = {}
        """By scope, when each lane last passed a barrier."""
        self._fenced: dict[int, Components] = {}
        """By scope, when it last passed a fence that reaches so far."""

    @property
    def now(self) -> int:
        return self._clock.now

    def precedes(self, who: Components, when: Components, frame: Frame) -> Components:
        """For each lane, whether invocation `who`'s access at time `when` is before its own."""
        lanes, shape = frame[LANE], frame.batch.shape
        other = who - frame.batch.first_invocation
        found: Components = (other == lanes) | (when == 0)
        if found.all():
            return found
        is_near = other // shape.size == lanes // shape.size
        if self._clock.has_releases:
            released = np.where(is_near, self._released[other * is_near], self._clock.released[who])
            found |= when < np.minimum(released, self._known[lanes])
        for scope, met in self._met.items():
            has_met = is_near
            if scope == Scope.Subgroup:
                size = shape.subgroup_size - shape.absent
                has_met = is_near & (other % shape.size // size == lanes % shape.size // size)
            found |= has_met & (when < met[lanes])
        return found

    def pass_barrier(self, barrier: Barrier, frame: Frame) -> None:
        clock, lanes, shape = self._clock, frame[LANE], frame.batch.shape
        clock.now += 1
        for scope in barrier.fences:
            self._fenced.setdefault(scope, np.zeros_like(self._known))[lanes] = clock.now
        if barrier.scope not in (Scope.Workgroup, Scope.Subgroup):
            return
        self._met.setdefault(barrier.scope, np.zeros_like(self._known))[lanes] = clock.now
        # What one has learnt or fenced, all who meet it have.
        for times in [self._known] * clock.has_releases + [*self._fenced.values()]:
            is_whole = barrier.scope == Scope.Workgroup
            teams = lanes // shape.size if is_whole else frame[SEAT] // shape.subgroup_size
            times[lanes] = _latest(times[lanes], teams, int(teams[-1]) + 1)[teams]

    def release(self, frame: Frame) -> Components | None:
        """At an atomic write. Gives the time of each lane's last fence, if there has been any."""
        if not self._fenced:
            return None
        batch, lanes, self._clock.has_releases = frame.batch, frame[LANE], True
        joined = np.max([times[lanes] for times in (self._known, *self._met.values())], axis=0)
        for scope, fenced in self._fenced.items():
            released = self._released
            if scope == Scope.Device:
                released = self._clock.released[batch.first_invocation :][: batch.lanes]
            # A lane also releases what its workgroup did before they last met.
            for_others = np.minimum(fenced[lanes], joined)
            by_group = _latest(for_others, lanes // batch.shape.size, batch.groups)
            np.maximum(released, by_group.repeat(batch.shape.size), out=released)
            released[lanes] = np.maximum(released[lanes], fenced[lanes])
        return self._fenced[Scope.Workgroup].take(lanes)

    def acquire(self, frame: Frame, times: Components) -> None:
        """At an atomic read, of an element that was last released at those times."""
        self._known[frame[LANE]] = np.maximum(self._known[frame[LANE]], times)


def _latest(times: Components, teams: Components, count: int) -> Components:
    """For each team."""
    latest = np.zeros(count, np.int64)
    np.maximum.at(latest, teams, times)
    return latest
