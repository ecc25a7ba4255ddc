"""Buffers that have been checked, with the hidden inputs that each module needs beside them."""

from __future__ import annotations

import struct
from threading import get_ident
from typing import Any

from spvbuild.runtime.device import Device, Groups, Span
from spvbuild.runtime.faults import Record
from spvbuild.runtime.program import Program


class Target:
    """One set of buffers, bound to each version of a program that has run on them."""

    def __init__(
        self, program: Program, device: Device, spans: tuple[Span, ...], measured: tuple[Any, ...]
    ) -> None:
        self._program, self.device, self._spans, self.measured = program, device, spans, measured
        self._bound: dict[int, tuple[Any, bytes, Record | None]] = {}

    def launch(self, version: int, push: bytes, groups: Groups) -> None:
        dispatch, hidden, record = self._bound.get(version) or self._bind(version)
        dispatch(push + hidden, groups)
        if record:
            record.pending[record] = get_ident()

    def _bind(self, version: int) -> tuple[Any, bytes, Record | None]:
        program, spans = self._program, self._spans
        checks, lengths = (
            program.loaded.build.versions[version].checks,
            program.chooser.lengths(self.measured),
        )
        hidden, record = b"", None
        if checks.lengths_offset is not None:
            format = f"<{checks.lengths_offset - program.push.nbytes}x{len(checks.lengths)}I"
            hidden = struct.pack(format, *map(lengths.__getitem__, checks.lengths))
        if checks.record:
            outputs = [
                s.memory for s, r in zip(spans, program.entry.resources, strict=True) if r.written
            ]
            record = Record(
                self.device, program.name, checks, lengths, program.loaded.source, outputs
            )
            spans += (record.span,)
        binding = program.pipeline(self.device, version).bind(spans)
        self._bound[version] = (binding.dispatch, hidden, record)
        return self._bound[version]
