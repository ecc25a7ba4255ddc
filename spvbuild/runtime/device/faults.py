"""Reads the error buffers of bounds-checked launches, and raises what they report."""

from __future__ import annotations

import atexit
import copy
import os
import sys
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
from spvbuild.runtime.device.fault_tracking import FaultSource
from spvbuild.runtime.device.finalizers import interrupting_frame, signal_handlers
from spvbuild.runtime.device.interface import Allocation, Device, Span
from spvbuild.runtime.device.streams import STREAMS, Stream, current_stream

_MAX_UNCHECKED = 4096


class ReportBuffer(FaultSource, ABC):
    """A buffer of `words` that starts as `blank`, which a launch changes to report a fault."""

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
        super().__init__()
        self._allocation = Allocation(device, device.allocate(4 * words, near_host=True))
        self.span = Span(self._allocation.memory, 0, 4 * words)
        device.write(self.span.memory, 0, blank)
        if device not in STREAMS:
            STREAMS.setdefault(device, {})
            atexit.register(_print_faults, device, os.getpid())
        if len(current_stream().unchecked.get(device, ())) > _MAX_UNCHECKED:
            raise_faults(device)

    def collect(self) -> Error | None:
        if self._read() is not None:
            self._device.exclusively(self._take)
        return self.fault

    def _read(self) -> Any:
        """Return the words, or None if they are unchanged."""
        words = np.empty_like(self._blank)
        self._device.read(self.span.memory, 0, words)
        return None if words.tobytes() == self._blank.tobytes() else words

    def _take(self) -> None:
        if (words := self._read()) is not None:
            if fault := self._fault_in(words):
                self.fault, self.raised_in = fault, set()
            self._device.write(self.span.memory, 0, self._blank)

    @abstractmethod
    def _fault_in(self, words: Any) -> Error | None: ...

    def _place(self, file: str | None, line: int | None) -> str:
        return source_location(self._kernel, self._source, file, line)


def source_location(
    kernel: str, source: Callable[[str], bytes | None], file: str | None, line: int | None
) -> str:
    """Return a source location for a message, with the line's text if the source is there."""
    place = f"{f'{file}:{line} ' if file else ''}in {kernel}"
    lines = ((file and source(file)) or b"").splitlines()
    if not line or line > len(lines):
        return place
    return f"{place}:  {lines[line - 1].decode('utf-8-sig', 'replace').strip()}"


class ErrorBuffer(ReportBuffer):
    """The implicit buffer in which one module, with one set of arguments, reports faults."""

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
            what = describe_out_of_bounds(site.array, shown, length)
        error = OutOfBounds(f"{what}\n  {self._place(site.file, site.line)}")
        error.kernel, error.file, error.line = self._kernel, site.file, site.line
        error.array, error.index, error.length = site.array, index, length
        return error


def describe_out_of_bounds(array: str | None, index: object, length: int) -> str:
    """Describe an out-of-bounds index."""
    what = f"{array}[{index}] is outside its" if array else f"index {index} is outside"
    return f"{what} {_elements(length)}"


def _elements(count: int) -> str:
    return f"{count} element{'s' * (count != 1)}"


def raise_faults(device: Device, reading: Collection[Any] = (), all_streams: bool = False) -> None:
    """Raise the first fault of this thread, of one that has ended, or that reached `reading`."""
    if not (streams := STREAMS.get(device)):
        return
    stream, tracker = current_stream(), device.fault_tracker
    if not tracker and not _has_unchecked(streams, device):
        return
    faults = []
    if found := _check_reports(device, stream, all_streams):
        faults.append(tracker.choose(found, reading) if found[1:] else found[0][1])
    if seen := tracker[:]:
        if not _has_unchecked(streams, device) and not tracker.has_deferred:
            tracker.replace(seen, [])
        elif reading or faults:
            for report, reached in tracker.resolve().items():
                is_new = stream not in report.raised_in
                if (fault := report.fault) and is_new and reached & {*reading}:
                    faults.append(copy.copy(fault))
                    if not interrupting_frame(signal_handlers()):
                        report.raised_in.add(stream)
    if faults:
        raise faults[0]


def _has_unchecked(streams: dict[Stream, None], device: Device) -> bool:
    return any(stream.unchecked.get(device) for stream in list(streams))


def _check_reports(
    device: Device, own: Stream, all_streams: bool
) -> list[tuple[FaultSource, Error]]:
    """Check the reports of this stream and of ended ones, and return their faults."""
    checked, faults = [], []
    for stream in STREAMS[device].copy():
        if stream is own or all_streams or stream.has_ended:
            unchecked = stream.unchecked.get(device, {})
            for report, launch in unchecked.copy().items():
                report.collect()  # All before any is dropped, as a Ctrl-C may end a wait.
                checked.append((stream, unchecked, report, launch))
            if not unchecked and stream.has_ended:
                STREAMS[device].pop(stream, None)
    for stream, unchecked, report, launch in checked:
        if fault := report.fault:
            if interrupting_frame(signal_handlers()):  # The fault is for the interrupted code.
                continue
            is_own = stream is own and not all_streams
            if not report.raised_in or (is_own and own not in report.raised_in):
                faults.append((report, fault))
            report.fault = None
        if unchecked.get(report) == launch:
            unchecked.pop(report, None)
    return faults


def _print_faults(device: Device, process: int) -> None:
    try:
        if os.getpid() == process:
            raise_faults(device, all_streams=True)
    except Error as error:
        print(
            f"spvbuild: a queued launch failed, and nothing waited for it: {error}", file=sys.stderr
        )
