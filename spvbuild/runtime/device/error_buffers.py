"""The buffers in which launches report faults, and the errors that their words stand for.

A stream or a recording has one error buffer for each device, of which each launch gets a part. A
wait reads it once, however many launches there were. A part is never used again after its check:
when the buffer is full, a new one takes its place.
"""

from __future__ import annotations

import atexit
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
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
from spvbuild.runtime.device.fault_tracking import Fault, FaultSource, Report
from spvbuild.runtime.device.faults import (
    describe_elements,
    describe_out_of_bounds,
    print_faults,
    raise_faults,
    source_location,
)
from spvbuild.runtime.device.interface import Allocation, Device
from spvbuild.runtime.device.streams import LAUNCH_NUMBERS, STREAMS, current_stream

BUFFER_BYTES = 16 << 10
_MIN_PART_BYTES = 16
_NO_FAULT_BYTE = b"\xff"


class ReportBuffer(FaultSource, ABC):
    """A buffer that launches change to report faults."""

    max_unchecked: int
    """A thread that has more unchecked buffers waits for them, so that memory stays bounded."""

    def __init__(self, device: Device, nbytes: int, blank: bytes) -> None:
        super().__init__()
        self._device = device
        self._allocation = Allocation(device, device.allocate(nbytes, near_host=True))
        self.memory, self.nbytes = self._allocation.memory, nbytes
        self.write(0, blank)
        if device not in STREAMS:
            STREAMS.setdefault(device, {})
            atexit.register(print_faults, device, os.getpid())
        if len(current_stream().unchecked.get(device, ())) > self.max_unchecked:
            raise_faults(device)

    def collect(self) -> dict[int, Fault]:
        if next(self._changed_parts(), None):
            self._device.exclusively(self._take)
        return self.faults

    def _take(self) -> None:
        for offset, data, blank in self._changed_parts():
            number, error = self._error_in(offset, np.frombuffer(data, np.uint32))
            if error:
                self.faults[offset] = Fault(error, number)
            self.write(offset, blank)

    @abstractmethod
    def _changed_parts(self) -> Iterator[tuple[int, bytes, bytes]]:
        """Yield the offset, the bytes and the initial bytes of each part that has changed."""

    @abstractmethod
    def _error_in(self, offset: int, words: Any) -> tuple[int, Error | None]:
        """Return the number of the first launch that used a part, and the error in its words."""

    def _read(self, offset: int, nbytes: int) -> bytes:
        data = np.empty(nbytes, np.uint8)
        self._device.read(self.memory, offset, data)
        return data.tobytes()

    def write(self, offset: int, data: bytes) -> None:
        """Store bytes, in order with the queued work."""
        self._device.write(self.memory, offset, np.frombuffer(data, np.uint8))


class Checks:
    """What one module's part of an error buffer holds, for launches of one shape."""

    __slots__ = ("_device", "blank", "buffer", "has_data", "kernel", "lengths", "nbytes", "source")

    def __init__(
        self,
        kernel: str,
        source: Callable[[str], bytes | None],
        buffer: ImplicitBuffer,
        blank: bytes,
        lengths: Callable[[], Mapping[Value, int]],
        device: Device,
    ) -> None:
        self.kernel, self.source, self.buffer, self.lengths = kernel, source, buffer, lengths
        self.blank, self._device = blank, device
        """The words when a launch starts."""
        self.has_data = bool(blank.strip(_NO_FAULT_BYTE))
        """Whether some of those words must be written, as a new buffer does not have them."""
        alignment = max(device.limits.buffer_alignment["storage"], _MIN_PART_BYTES)
        self.nbytes = len(blank) + -len(blank) % alignment

    def error_in(self, words: Any) -> Error | None:
        """Return the error that a launch has left in its words."""
        blank = np.frombuffer(self.blank, np.uint32)
        for position, message in self.buffer.errors:
            if words[position] != blank[position]:
                return DeviceError(
                    f"{self.kernel} gave no result on {self._device.driver}: {message}"
                )
        sites = self.buffer.sites
        pairs = words[self.buffer.first_site :][: 2 * len(sites)].reshape(-1, 2).tolist()
        faulted = (each for each in zip(sites, pairs, strict=True) if each[1][0] != NO_FAULT)
        return next((self._out_of_bounds(site, *pair) for site, pair in faulted), None)

    def _out_of_bounds(self, site: Site, biased: int, recorded_length: int) -> OutOfBounds:
        index = None
        if biased != UNKNOWN_INDEX:
            index = (biased + INDEX_BIAS) % (1 << 32)
            index -= (site.signed and index >> 31) << 32
        length: Any = recorded_length if site.length is None else site.length
        length = self.lengths()[length] if isinstance(length, Value) else length
        shown = "..." if index is None else index
        if site.part == ENDLESS_LOOP or site.part.startswith("overflow: "):
            what, index, length = site.part, None, None
        elif length > MAX_ELEMENTS:
            why = (
                "a computed one cannot be negative" if site.signed else "it must fit a signed type"
            )
            what, length = f"{site.part} is {shown}, and {why}", None
        elif site.part:
            what = f"index {shown} is outside the {describe_elements(length)} of {site.part}"
        else:
            what = describe_out_of_bounds(site.array, shown, length)
        place = source_location(self.kernel, self.source, site.file, site.line)
        error = OutOfBounds(f"{what}\n  {place}")
        error.kernel, error.file, error.line = self.kernel, site.file, site.line
        error.array, error.index, error.length = site.array, index, length
        return error


class ErrorBuffer(ReportBuffer):
    """The implicit buffer in which bounds-checked launches report faults, each in its own part."""

    max_unchecked = 32

    def __init__(self, device: Device, nbytes: int) -> None:
        self.parts: dict[int, tuple[int, Checks]] = {}
        """By its offset, the number of each part's first launch, and what the part holds."""
        self.used = 0
        super().__init__(device, nbytes, _NO_FAULT_BYTE * nbytes)

    def _changed_parts(self) -> Iterator[tuple[int, bytes, bytes]]:
        data = self._read(0, nbytes := min(self.used, self.nbytes))
        if data != _NO_FAULT_BYTE * nbytes:
            parts = self.parts.copy()
            data = self._read(0, self.nbytes)  # Every one of those parts has its words by now.
            for offset, (_, checks) in parts.items():
                if not data.startswith(checks.blank, offset):
                    yield offset, data[offset : offset + len(checks.blank)], checks.blank

    def _error_in(self, offset: int, words: Any) -> tuple[int, Error | None]:
        number, checks = self.parts[offset]
        return number, checks.error_in(words)


class Reports:
    """Where the launches of one stream or recording report their faults, on one device."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._buffer: ErrorBuffer | None = None
        self.attached: dict[Any, Any] = {}
        """The parts and logs of recent launches, which a repeat of the launch uses again."""

    def add(self, checks: Checks) -> Report:
        """Return a new part of the error buffer."""
        size = checks.nbytes
        while True:
            if buffer := self._buffer:
                buffer.used = end = buffer.used + size  # One statement: a finalizer may add too.
                if end <= buffer.nbytes:
                    break
            self.attached.clear()
            self._buffer = ErrorBuffer(self._device, max(BUFFER_BYTES, 1 << size.bit_length()))
        if checks.has_data:
            buffer.write(end - size, checks.blank)
        buffer.parts[end - size] = next(LAUNCH_NUMBERS), checks
        return buffer, end - size
