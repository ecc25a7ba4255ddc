"""Reads the records that checked launches leave, and raises what they report."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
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
from spvbuild.runtime.device import CLOCK, Allocation, Device, Span

PENDING: dict[Device, dict[int, dict[Report, int]]] = {}
"""For each thread, the reports that it has yet to look at, with the time of their last launch."""
_MOST_PENDING = 4096


class Report(ABC):
    """A buffer of `words` that starts with `blank`, which a launch changes to tell of a fault."""

    prints = False

    def __init__(
        self,
        device: Device,
        kernel: str,
        source: Callable[[str], bytes | None],
        outputs: Collection[Any],
        blank: Any,
        words: int,
    ) -> None:
        self._device, self._kernel, self._source = device, kernel, source
        self.outputs, self._blank = outputs, blank
        self._allocation = Allocation(device, device.allocate(4 * words, near_host=True))
        self.span = Span(self._allocation.memory, 0, 4 * words)
        device.write(self.span.memory, 0, blank)
        if device not in PENDING:
            atexit.register(_print_faults, device, os.getpid())
        threading.current_thread()  # So that a thread which Python did not start is listed too.
        if len(PENDING.setdefault(device, {}).get(threading.get_ident(), ())) > _MOST_PENDING:
            raise_faults(device)

    def take_fault(self) -> Error | None:
        """Waits for the launches that use it."""
        words = np.empty_like(self._blank)
        self._device.read(self.span.memory, 0, words)
        if words.tobytes() == self._blank.tobytes():
            return None
        self._device.write(self.span.memory, 0, self._blank)
        return self._fault_in(words)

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
        outputs: Collection[Any],
    ) -> None:
        self._buffer, self._lengths = buffer, lengths
        blank = np.array([word & 0xFFFFFFFF for word in words], np.uint32)
        super().__init__(device, kernel, source, outputs, blank, len(blank))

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
        if site.part == ENDLESS_LOOP:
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


def expect(device: Device, reports: Sequence[Report]) -> None:
    """Before a launch that may change them."""
    if reports:
        pending, now = PENDING[device].setdefault(threading.get_ident(), {}), next(CLOCK)
        for report in reports:
            pending[report] = now


def raise_faults(device: Device, reading: Allocation | None = None, anyones: bool = False) -> None:
    """The first fault of this thread, of one that has ended, or in the memory being read."""
    if not (threads := PENDING.get(device)):
        return
    me, faults = threading.get_ident(), []
    for thread, pending in threads.copy().items():
        if not pending:
            continue
        is_mine = thread == me or anyones or all(thread != t.ident for t in threading.enumerate())
        if is_mine and len(pending) > 1:
            device.wait()  # Or a Ctrl-C in the wait for one report would lose the fault of another.
        for report, launched in pending.copy().items() if is_mine or reading else ():
            if is_mine or (
                reading and reading.born < launched and reading.memory in report.outputs
            ):
                faults.append(report.take_fault())
            if is_mine and pending.get(report) == launched:  # Only now: a Ctrl-C may end the wait.
                pending.pop(report, None)
    if fault := next(filter(None, faults), None):
        raise fault


def _print_faults(device: Device, process: int) -> None:
    try:
        if os.getpid() == process:
            raise_faults(device, anyones=True)
    except Error as error:
        print(
            f"spvbuild: a queued launch failed, and nothing waited for it: {error}", file=sys.stderr
        )
