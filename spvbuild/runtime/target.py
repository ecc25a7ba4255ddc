"""Buffers that have been checked, with the hidden inputs that each module needs beside them."""

from __future__ import annotations

import struct
from threading import get_ident
from typing import Any

from spvbuild.runtime.device import Device, Groups, Span
from spvbuild.runtime.faults import Record, Report, raise_faults
from spvbuild.runtime.program import Program


class Target:
    """One set of buffers, bound to each version of a program that has run on them."""

    def __init__(
        self,
        program: Program,
        device: Device,
        spans: tuple[Span, ...],
        measured: tuple[Any, ...],
        shapes: bytes,
    ) -> None:
        self._program, self.device, self._spans = program, device, spans
        self.measured, self.shapes = measured, shapes
        self._bound: dict[int, tuple[Any, bytes, list[Report]]] = {}
        self._prints = False

    def launch(self, version: int, push: bytes, groups: Groups) -> None:
        dispatch, hidden, reports = self._bound.get(version) or self._bind(version)
        dispatch(push + hidden, groups)
        if reports:
            for report in reports:
                report.pending[report] = get_ident()
            if self._prints:  # At once, so that its lines come in order with the host's.
                raise_faults(self.device)

    def _bind(self, version: int) -> tuple[Any, bytes, list[Report]]:
        program, spans, hidden = self._program, self._spans, b""
        checks, function = program.loaded.build.versions[version].checks, program.entry.function
        lengths, source = program.chooser.lengths(self.measured), program.loaded.source
        if checks.lengths_offset is not None:
            format = f"<{checks.lengths_offset - program.push_bytes}x{len(checks.lengths)}I"
            hidden = struct.pack(format, *map(lengths.__getitem__, checks.lengths))
        resources = zip(spans, program.entry.resources, strict=False)
        outputs = [span.memory for span, resource in resources if resource.written]
        reports: list[Report] = []
        if checks.record:
            reports.append(Record(self.device, program.name, checks, lengths, source, outputs))
        if function and function.messages:
            from spvbuild.runtime.log import Log

            # After the record: a bad read may be why an assertion failed.
            reports.append(log := Log(self.device, program.name, function, source, outputs))
            self._prints = log.prints
        spans += tuple(report.span for report in reversed(reports))
        binding = program.pipeline(self.device, version).bind(spans)
        self._bound[version] = (binding.dispatch, hidden, reports)
        return self._bound[version]
