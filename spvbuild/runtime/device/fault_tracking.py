"""Tracks the data flow between queued steps, so that a fault can follow its launch's output.

The steps are only logged, and only while a launch that can fault is unchecked. The log is read
when a thread reads an array and another thread has such launches. A tape uses the same path to
learn of every thread's writes, so that no launch pays for another test.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from spvbuild.errors import Error

MAX_ENTRIES = 1 << 14
MAX_DEFERRED = 256
_WATCHED: list[Sequence[Any]] = [()]
"""A log with one empty entry. While a log has any entry, every step is passed to `add`."""


class Fault:
    """An error that a launch has reported, with that launch's number."""

    def __init__(self, error: Error, launch: int = 0) -> None:
        self.error, self.launch = error, launch
        self.raised_in: set[object] = set()
        """The streams that have raised the error by reading data that it reached."""


class FaultSource:
    """Something that may hold faults: a buffer that launches write, or a deferred fault."""

    prints = False
    """Whether collecting also prints a kernel's output."""

    def __init__(self) -> None:
        self.faults: dict[int, Fault] = {}
        """The collected faults by their offsets, until the stream that launched them has waited."""

    def collect(self) -> dict[int, Fault]:
        """Wait for the launches that may cause faults, and return those. Any thread may call it."""
        return self.faults


Report = tuple[FaultSource, int]
"""Where one launch reports a fault: a source, and an offset in it."""


class _Deferred(FaultSource):
    """A fault that a wait has passed over for another. It stays with the values that it reached.

    A launch that writes them anew ends it, as the user may be repeating the work that failed.
    """

    def __init__(self, error: Error) -> None:
        self.faults = {0: Fault(error)}

    def collect(self) -> dict[int, Fault]:
        return {} if self.faults[0].raised_in else self.faults


class Dataflow(NamedTuple):
    """One step's `targets` depend on its `sources`, and are wrong if one of its reports says so."""

    sources: Collection[Any]
    targets: Collection[Any]
    reports: Sequence[Report] = ()
    replaces: bool = False
    """Whether nothing is left of the targets' earlier values."""


class FaultTracker(list[Sequence[Dataflow]]):
    """The log of one device's data flow, in the order of its queue."""

    def __init__(self) -> None:
        self._editing = threading.RLock()
        self._limit = MAX_ENTRIES
        self.has_deferred = False
        self._watchers: list[weakref.ref[Callable[[Any], None]]] = []

    def watch(self, on_flow: Callable[[Any], None]) -> None:
        """Call a method with the `Dataflow` of each step that is queued, while its object lives."""
        with self._editing:
            self._watchers = [*filter(lambda each: each(), self._watchers)]
            self._watchers.append(weakref.WeakMethod(on_flow))
            if () not in self:
                self.append(())

    def add(self, flows: Sequence[Any]) -> None:
        """Log a step that has been queued. An empty log needs only steps that have reports.

        A plain tuple, which is quicker to make, may stand for a `Dataflow`.
        """
        if self._watchers and not self._tell_watchers(flows):
            return
        self.append(flows)
        if len(self) > self._limit:
            self.resolve()
            self._limit = MAX_ENTRIES + len(self)

    def overwritten(self, memory: Any) -> None:
        """Note that all of `memory` has new values from the host, or a new owner."""
        if self:
            self.add([Dataflow((), (memory,), (), True)])

    def resolve(self) -> list[tuple[Fault, set[Any]]]:
        """Wait for the logged reports, and return the memory that each fault has reached.

        That result takes the place of the flows that led to it.
        """
        seen = self[:]
        distinct = {id(flows): flows for flows in seen}.values()
        reports = {report: None for flows in distinct for flow in flows for report in flow[2]}
        collected = {source: source.collect().copy() for source in dict(reports.keys())}
        reached = {each: _follow(each, seen) for each in reports if each[1] in collected[each[0]]}
        deferred = [each for each, found in reached.items() if found and _is_deferred(each)]
        kept = [each for each in reached if not _is_deferred(each)] + deferred[-MAX_DEFERRED:]
        self.has_deferred = bool(deferred)
        self.replace(seen, [[Dataflow((), reached[each], [each])] for each in kept])
        return [(collected[source][offset], found) for (source, offset), found in reached.items()]

    def choose(self, faults: list[tuple[Report, Error]], reading: Collection[Any]) -> Error:
        """Return the first fault that has reached `reading`, or else the first. Defer others."""
        seen = self[:]
        reach = [(fault, _follow(report, seen)) for report, fault in faults[:MAX_DEFERRED]]
        chosen, covered = next((each for each in reach if each[1] & {*reading}), reach[0])
        for fault, reached in reach:
            if others := reached - covered:
                self.append([Dataflow((), others, [(_Deferred(fault), 0)])])
                self.has_deferred, covered = True, covered | others
        return chosen

    def replace(self, start: list[Sequence[Dataflow]], summary: list[Sequence[Dataflow]]) -> None:
        """Replace the log's first entries, unless another thread has or is about to."""
        if self._editing.acquire(blocking=False):
            try:
                if self[: len(start)] == start:
                    self._watchers = [*filter(lambda each: each(), self._watchers)]
                    self[: len(start)] = summary + _WATCHED if self._watchers else summary
            finally:
                self._editing.release()

    def _tell_watchers(self, flows: Sequence[Any]) -> bool:
        """Report a step's data flow, and return whether the log needs the step."""
        is_needed, is_watched = self != _WATCHED, False
        for watcher in self._watchers:
            if on_flow := watcher():
                is_watched = True
                for flow in flows:
                    on_flow(flow)
        if not is_watched:
            self.replace(_WATCHED, [])
        return is_needed or any(flow[2] for flow in flows)


def _is_deferred(report: Report) -> bool:
    return type(report[0]) is _Deferred


def _follow(report: Report, entries: list[Sequence[Dataflow]]) -> set[Any]:
    reached: set[Any] = set()
    is_ended_by_writes = _is_deferred(report)
    for flows in entries:
        for sources, targets, reports, replaces in flows:
            if is_ended_by_writes and sources and reached:
                sources, replaces = {*sources}.difference(targets), True
            if report in reports or not reached.isdisjoint(sources):
                reached.update(targets)
            elif replaces:
                reached.difference_update(targets)
    return reached
