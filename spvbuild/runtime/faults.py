"""Reads the records that checked launches leave, and raises what they report."""

from __future__ import annotations

import atexit
import sys
import threading
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from spvbuild.artifact.checks import INDEX_BIAS, NO_FAULT, UNKNOWN_INDEX, Checks, Site
from spvbuild.artifact.conditions import Value
from spvbuild.errors import DeviceError, Error, OutOfBounds
from spvbuild.runtime.device import Allocation, Device, Span

PENDING: dict[Device, dict[Record, int]] = {}
"""The records of the launches that nobody has looked at yet, each with the thread that made it."""
_MOST_PENDING = 4096


class Record:
    """For one module with one set of buffers."""

    def __init__(
        self,
        device: Device,
        kernel: str,
        checks: Checks,
        lengths: Mapping[Value, int],
        source: Callable[[str], bytes | None],
        outputs: Collection[Any],
    ) -> None:
        self._device, self._kernel, self._checks = device, kernel, checks
        self._lengths, self._source, self.outputs = lengths, source, outputs
        self._blank = np.full(checks.first_site_word + 2 * len(checks.sites), NO_FAULT, np.uint32)
        if checks.lengths_offset is None:
            self._blank[1 : checks.first_site_word] = [lengths[value] for value in checks.lengths]
        self._allocation = Allocation(device, self._blank.nbytes, near_host=True)
        self.span = Span(self._allocation.memory, 0, self._blank.nbytes)
        device.write(self.span.memory, 0, self._blank)
        if device not in PENDING:
            atexit.register(_print_faults, device)
        self.pending = PENDING.setdefault(device, {})
        if len(self.pending) > _MOST_PENDING:
            raise_faults(device)

    def take_fault(self) -> Error | None:
        """Waits for the launches that use it."""
        words = np.empty_like(self._blank)
        self._device.read(self.span.memory, 0, words)
        if words.tobytes() == self._blank.tobytes():
            return None
        self._device.write(self.span.memory, 0, self._blank)
        if words[0] != NO_FAULT:
            return DeviceError(
                f"{self._kernel} gave no result: the driver ({self._device.driver}) silently ends"
                " all loops after 65,535 turns in an invocation. Give each invocation less to do,"
                " or use a newer Mesa or a GPU's own driver"
            )
        pairs = words[self._checks.first_site_word :].reshape(-1, 2).tolist()
        faulted = zip(self._checks.sites, pairs, strict=True)
        return next(self._error(site, *pair) for site, pair in faulted if pair[0] != NO_FAULT)

    def _error(self, site: Site, biased: int, recorded_length: int) -> OutOfBounds:
        index = None
        if biased != UNKNOWN_INDEX:
            index = (biased + INDEX_BIAS) % (1 << 32)
            index -= (site.signed and index >> 31) << 32
        length = recorded_length if site.length is None else site.length
        length = self._lengths[length] if isinstance(length, Value) else length
        elements = f"{length} element{'s' * (length != 1)}"
        shown = "..." if index is None else index
        what = (
            f"{site.array}[{shown}] is outside its" if site.array else f"index {shown} is outside"
        )
        place = f"{site.file}:{site.line} " if site.file else ""
        error = OutOfBounds(f"{what} {elements}\n  {place}in {self._kernel}{self._quote(site)}")
        error.kernel, error.file, error.line = self._kernel, site.file, site.line
        error.array, error.index, error.length = site.array, index, length
        return error

    def _quote(self, site: Site) -> str:
        lines = ((site.file and self._source(site.file)) or b"").splitlines()
        if not site.line or site.line > len(lines):
            return ""
        return ":  " + lines[site.line - 1].decode("utf-8-sig", "replace").strip()


def raise_faults(device: Device, reading: Any = None, anyones: bool = False) -> None:
    """The first fault of this thread, of one that has ended, or in the memory being read."""
    if not (pending := PENDING.get(device)):
        return
    me, faults = threading.get_ident(), []
    for record, thread in list(pending.items()):
        if thread == me or anyones or all(thread != t.ident for t in threading.enumerate()):
            pending.pop(record, None)
        elif reading not in record.outputs:
            continue
        if fault := record.take_fault():
            faults.append(fault)
    if faults:
        raise faults[0]


def _print_faults(device: Device) -> None:
    try:
        raise_faults(device, anyones=True)
    except Error as error:
        print(
            f"spvbuild: a queued launch failed, and nothing waited for it: {error}", file=sys.stderr
        )
