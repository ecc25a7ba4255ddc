"""Reads the records that checked launches leave, and raises what they report."""

from __future__ import annotations

import atexit
import copy
import os
import sys
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from spvbuild.artifact.conditions import Value
from spvbuild.artifact.launch import (
    ENDLESS_LOOP,
    INDEX_BIAS,
    MAX_ELEMENTS,
    NO_FAULT,
    UNKNOWN_INDEX,
    ImplicitBuffer,
    Site,
)
from spvbuild.errors import DeviceError, Error, OutOfBounds
from spvbuild.interrupts import IF_DROPPED
from spvbuild.runtime.device.finalizers import interrupting_frame, signal_handlers
from spvbuild.runtime.device.interface import Allocation, Device, Span

_Thread = Callable[[], object]
"""Stands for a thread, and gives None once that has ended."""
PENDING: dict[Device, dict[_Thread, dict[Report, int]]] = {}
"""For each thread, the reports that it has yet to look at, with the time of their last launch."""
_MOST_PENDING = 4096
_CLOCK = count()
_local = threading.local()


class _Life:
    """Only its thread refers to it."""


def _this_thread() -> _Thread:
    """The `threading` module's list of threads has a lock, which a finalizer must not wait for."""
    try:
        return _local.thread  # type: ignore[no-any-return]
    except AttributeError:
        _local.thread = thread = weakref.ref(vars(_local).setdefault("life", _Life()))
        return thread


class Report(ABC):
    """A buffer of `words` that starts with `blank`, which a launch changes to tell of a fault."""

    prints = False

    def __init__(
        self,
        device: Device,
        kernel: str,
        source: Callable[[str], bytes | None],
        blank: Any,
        words: int,
    ) -> None:
        self._device, self._kernel, self._source = device, kernel, source
        self._blank = blank
        self.fault: Error | None = None
        """The latest that was collected, until the thread that launched it has waited."""
        self.told: set[_Thread] = set()
        """The other threads that have raised it."""
        self._allocation = Allocation(device, device.allocate(4 * words, near_host=True))
        self.span = Span(self._allocation.memory, 0, 4 * words)
        device.write(self.span.memory, 0, blank)
        if device not in PENDING:
            atexit.register(_print_faults, device, os.getpid())
        if len(PENDING.setdefault(device, {}).get(_this_thread(), ())) > _MOST_PENDING:
            raise_faults(device)

    def collect(self) -> Error | None:
        """Waits for the launches that use it, and gives `fault`. Any thread may call it."""
        if self._read() is not None:
            self._device.exclusively(self._take)
        return self.fault

    def give_back(self, fault: Error) -> None:
        """Leaves a fault that was raised in vain to this thread's next wait."""
        self.fault = copy.copy(fault)
        expect(self._device, [self])

    def _read(self) -> Any:
        """None if it is blank."""
        words = np.empty_like(self._blank)
        self._device.read(self.span.memory, 0, words)
        return None if words.tobytes() == self._blank.tobytes() else words

    def _take(self) -> None:
        if (words := self._read()) is not None:
            if fault := self._fault_in(words):
                self.fault, self.told = fault, set()
            self._device.write(self.span.memory, 0, self._blank)

    @abstractmethod
    def _fault_in(self, words: Any) -> Error | None: ...

    def _place(self, file: str | None, line: int | None) -> str:
        return place_of(self._kernel, self._source, file, line)


def place_of(
    kernel: str, source: Callable[[str], bytes | None], file: str | None, line: int | None
) -> str:
    """With the line's text, if the source is there."""
    place = f"{f'{file}:{line} ' if file else ''}in {kernel}"
    lines = ((file and source(file)) or b"").splitlines()
    if not line or line > len(lines):
        return place
    return f"{place}:  {lines[line - 1].decode('utf-8-sig', 'replace').strip()}"


class ErrorBuffer(Report):
    """An implicit buffer, for one module with one set of buffers."""

    def __init__(
        self,
        device: Device,
        kernel: str,
        buffer: ImplicitBuffer,
        words: Sequence[int],
        lengths: Mapping[Value, int],
        source: Callable[[str], bytes | None],
    ) -> None:
        self._buffer, self._lengths = buffer, lengths
        blank = np.array([word & 0xFFFFFFFF for word in words], np.uint32)
        super().__init__(device, kernel, source, blank, len(blank))

    def _fault_in(self, words: Any) -> Error | None:
        for position, message in self._buffer.errors:
            if words[position] != self._blank[position]:
                return DeviceError(
                    f"{self._kernel} gave no result on {self._device.driver}: {message}"
                )
        sites = self._buffer.sites
        pairs = words[self._buffer.first_site :][: 2 * len(sites)].reshape(-1, 2).tolist()
        faulted = (each for each in zip(sites, pairs, strict=True) if each[1][0] != NO_FAULT)
        return next((self._error(site, *pair) for site, pair in faulted), None)

    def _error(self, site: Site, biased: int, recorded_length: int) -> OutOfBounds:
        index = None
        if biased != UNKNOWN_INDEX:
            index = (biased + INDEX_BIAS) % (1 << 32)
            index -= (site.signed and index >> 31) << 32
        length: Any = recorded_length if site.length is None else site.length
        length = self._lengths[length] if isinstance(length, Value) else length
        shown = "..." if index is None else index
        if site.part == ENDLESS_LOOP or site.part.startswith("overflow: "):
            what, index, length = site.part, None, None
        elif length > MAX_ELEMENTS:
            why = (
                "a computed one cannot be negative" if site.signed else "it must fit a signed type"
            )
            what, length = f"{site.part} is {shown}, and {why}", None
        elif site.part:
            what = f"index {shown} is outside the {_elements(length)} of {site.part}"
        else:
            what = overrun(site.array, shown, length)
        error = OutOfBounds(f"{what}\n  {self._place(site.file, site.line)}")
        error.kernel, error.file, error.line = self._kernel, site.file, site.line
        error.array, error.index, error.length = site.array, index, length
        return error


def overrun(array: str | None, index: object, length: int) -> str:
    what = f"{array}[{index}] is outside its" if array else f"index {index} is outside"
    return f"{what} {_elements(length)}"


def _elements(count: int) -> str:
    return f"{count} element{'s' * (count != 1)}"


def expect(device: Device, reports: Sequence[Report]) -> dict[Report, int]:
    """Before a launch that may change them, and again if a finalizer may have waited since.

    Gives the thread's pending reports.
    """
    try:
        pending = PENDING[device][_local.thread]
    except (AttributeError, KeyError):
        pending = PENDING[device].setdefault(_this_thread(), {})
    for report in reports:
        pending[report] = next(_CLOCK)
    return pending


def raise_faults(device: Device, reading: Collection[Any] = (), anyones: bool = False) -> None:
    """The first fault of this thread, of one that has ended, or that has reached that memory."""
    if not (threads := PENDING.get(device)):
        return
    me, trail = _this_thread(), device.trail
    if not trail and not any(threads.values()):
        return
    faults = []
    if settled := _settle(threads, me, anyones):
        faults.append(trail.choose(settled, reading) if settled[1:] else settled[0][1])
    if seen := trail[:]:
        if not any(threads.values()) and not trail.has_unraised:
            trail.replace(seen, [])
        elif reading or faults:
            for report, reached in trail.resolve().items():
                if (fault := report.fault) and me not in report.told and reached & {*reading}:
                    faults.append(copy.copy(fault))
                    if not interrupting_frame(signal_handlers()):
                        report.told.add(me)
    if faults:
        raise faults[0]


def _settle(
    threads: dict[_Thread, dict[Report, int]], me: _Thread, anyones: bool
) -> list[tuple[Report, Error]]:
    """Takes the pending reports of this thread and of ended ones, and gives their faults."""
    taken, faults = [], []
    for thread, pending in threads.copy().items():
        if thread is me or anyones or thread() is None:
            for report, launched in pending.copy().items():
                report.collect()  # All before any is dropped, as a Ctrl-C may end a wait.
                taken.append((thread, pending, report, launched))
            if not pending and thread is not me:
                threads.pop(thread, None)
    for thread, pending, report, launched in taken:
        if fault := report.fault:
            if interrupting_frame(signal_handlers()):  # The fault is for the interrupted code.
                continue
            if not report.told or (thread is me and me not in report.told and not anyones):
                faults.append((report, fault))
                IF_DROPPED[fault] = report.give_back
            report.fault = None
        if pending.get(report) == launched:
            pending.pop(report, None)
    return faults


def _print_faults(device: Device, process: int) -> None:
    try:
        if os.getpid() == process:
            raise_faults(device, anyones=True)
    except Error as error:
        print(
            f"spvbuild: a queued launch failed, and nothing waited for it: {error}", file=sys.stderr
        )
