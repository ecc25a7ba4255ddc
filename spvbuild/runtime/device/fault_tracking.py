"""Which memory the queued steps carry values to, so that a fault can follow its launch's output.

The steps are only logged, and only while a launch that can fault is unchecked. The log is read
when a thread reads an array and another thread has such launches.
"""

from __future__ import annotations

import threading
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from spvbuild.errors import Error
    from spvbuild.runtime.device.faults import Report

MAX_ENTRIES = 1 << 14
MAX_UNRAISED = 256


class Unraised:
    """A fault that a wait has passed over for another. It stays with the values that it reached.

    A launch that writes them anew ends it, as the user may be repeating the work that failed.
    """

    def __init__(self, fault: Error) -> None:
        self.fault, self.told = fault, set[Any]()

    def collect(self) -> Error | None:
        return None if self.told else self.fault


class Flow(NamedTuple):
    """One step's `targets` depend on its `sources`, and are wrong if one of its reports says so."""

    sources: Collection[Any]
    targets: Collection[Any]
    reports: Sequence[Report | Unraised] = ()
    replaces: bool = False
    """Whether nothing is left of the targets' earlier values."""


class Trail(list[Sequence[Flow]]):
    """One device's flows in the order of its queue. Each is added after its step is queued."""

    def __init__(self) -> None:
        self._editing = threading.RLock()
        self._limit = MAX_ENTRIES
        self.has_unraised = False

    def add(self, flows: Sequence[Flow]) -> None:
        """Callers may leave out flows with no reports while the trail is empty."""
        self.append(flows)
        if len(self) > self._limit:
            self.resolve()
            self._limit = MAX_ENTRIES + len(self)

    def overwritten(self, memory: Any) -> None:
        """Notes that all of that memory has new values from the host, or a new owner."""
        if self:
            self.add([Flow((), (memory,), (), True)])

    def resolve(self) -> dict[Report | Unraised, set[Any]]:
        """Waits for the logged reports, and gives the memory that each one's fault has reached.

        That result takes the place of the flows that led to it.
        """
        seen = self[:]
        distinct = {id(flows): flows for flows in seen}.values()
        reports = {report: None for flows in distinct for flow in flows for report in flow.reports}
        reached = {report: _follow(report, seen) for report in reports if report.collect()}
        unraised = [each for each, found in reached.items() if found and type(each) is Unraised]
        kept = [each for each in reached if type(each) is not Unraised] + unraised[-MAX_UNRAISED:]
        self.has_unraised = bool(unraised)
        self.replace(seen, [[Flow((), reached[each], [each])] for each in kept])
        return reached

    def choose(self, faults: list[tuple[Report, Error]], reading: Collection[Any]) -> Error:
        """The first fault that has reached that memory, or else the first. Keeps the others."""
        seen = self[:]
        reach = [(fault, _follow(report, seen)) for report, fault in faults[:MAX_UNRAISED]]
        chosen, covered = next((each for each in reach if each[1] & {*reading}), reach[0])
        for fault, reached in reach:
            if others := reached - covered:
                self.append([Flow((), others, [Unraised(fault)])])
                self.has_unraised, covered = True, covered | others
        return chosen

    def replace(self, start: list[Sequence[Flow]], summary: list[Sequence[Flow]]) -> None:
        """Replaces its first entries, unless another thread has or is about to."""
        if self._editing.acquire(blocking=False):
            try:
                if self[: len(start)] == start:
                    self[: len(start)] = summary
            finally:
                self._editing.release()


def _follow(report: Report | Unraised, entries: list[Sequence[Flow]]) -> set[Any]:
    reached: set[Any] = set()
    is_ended_by_writes = type(report) is Unraised
    for flows in entries:
        for sources, targets, reports, replaces in flows:
            if is_ended_by_writes and sources and reached:
                sources, replaces = {*sources}.difference(targets), True
            if report in reports or not reached.isdisjoint(sources):
                reached.update(targets)
            elif replaces:
                reached.difference_update(targets)
    return reached
