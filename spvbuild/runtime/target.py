"""Buffers that have been checked, with the hidden inputs that each module needs beside them."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from functools import partial
from threading import get_ident
from typing import Any

from spvbuild.artifact.checks import Checks
from spvbuild.runtime.device import Device, Groups, Step
from spvbuild.runtime.faults import Record, Report, expect, raise_faults
from spvbuild.runtime.program import Program
from spvbuild.runtime.recent import remember

_Bound = tuple[Callable[[bytes, Groups], None], bytes, list[Report]]
"""How to dispatch it, its hidden push constants, and what it may report."""


class Target:
    """One set of buffers, bound to each version of a program that has run on them."""

    def __init__(
        self,
        program: Program,
        device: Device,
        spans: tuple[Any, ...],
        measured: tuple[Any, ...],
        shapes: bytes,
    ) -> None:
        self._program, self.device, self._spans = program, device, spans
        self.measured, self.shapes = measured, shapes
        self._plain: dict[int, _Bound] = {}
        """By the choice, for whole grids with nothing to report."""
        self._owned: dict[tuple[Any, ...], _Bound] = program.owned
        self._prints = False

    def launch(self, choice: int, push: bytes, groups: Groups) -> None:
        """`choice` is from `Chooser.choose`."""
        bound = self._plain.get(choice) or self._owned.get((self, choice, get_ident()))
        if bound is None and choice < 0:
            for step, reports in self.steps(choice, push, groups, get_ident()):
                expect(self.device, reports)
                step()
        else:
            dispatch, hidden, reports = bound or self._bound(choice, get_ident())
            if not reports:
                return dispatch(push + hidden, groups)
            expect(self.device, reports)
            dispatch(push + hidden, groups)
        if self._prints:  # At once, so that its lines come in order with the host's.
            raise_faults(self.device)
        return None

    def steps(
        self, choice: int, push: bytes, groups: Groups, owner: object
    ) -> Iterator[tuple[Step, list[Report]]]:
        """One for each piece of the grid."""
        parts: Any = [(groups, ())]
        if choice < 0:
            from spvbuild.runtime.grids import pieces

            workgroup, checks = self._program.entry.workgroup, self._program.checks[~choice]
            parts = pieces(groups, self.device.limits.groups, workgroup, checks)
        for counts, place in parts:
            dispatch, hidden, reports = self._bound(choice, owner, place)
            yield partial(dispatch, push + hidden, counts), reports

    def _bound(self, choice: int, owner: object, place: tuple[int, ...] = ()) -> _Bound:
        """`place` is where a piece of a grid lies."""
        key = (self, choice, owner) if choice >= 0 else (self, choice, owner, place)
        if bound := self._plain.get(choice) or self._owned.get(key):
            return bound
        _, _, reports = bound = self._bind(max(choice, ~choice), place)
        if choice >= 0 and not reports:
            self._plain[choice] = bound
        elif not self._prints or owner == get_ident():  # Recorded lines must not share a log.
            remember(self._owned, key, bound)
        return bound

    def _bind(self, version: int, place: tuple[int, ...]) -> _Bound:
        program, spans = self._program, self._spans
        checks, hidden = program.checks[version], program.hidden[version]
        if checks.lengths or checks.tile or place:
            hidden = self._hidden(checks, place)
        reports = []
        if checks.record or (program.entry.function and program.entry.function.messages):
            reports = self._reports(checks, place)
            spans += tuple(report.span for report in reversed(reports))
        dispatch = program.pipeline(self.device, version).bind(spans).dispatch
        if checks.tile:
            from spvbuild.runtime.grids import in_tiles

            return in_tiles(dispatch, program.entry.workgroup, checks.tile), hidden, reports
        return dispatch, hidden, reports

    def _hidden(self, checks: Checks, place: tuple[int, ...]) -> bytes:
        """A tiled module's end before the grid, which is added at each launch."""
        lengths, start = self._program.chooser.lengths(self.measured), self._program.push_bytes
        parts = [(checks.lengths_offset, [lengths[value] for value in checks.lengths])]
        parts.append((checks.split_offset, list(place)))
        pushed = bytearray(max(checks.push_bytes, start))
        if tile := checks.tile:
            parts.append((tile.offset, [lengths[value] for value in tile.lengths]))
        for offset, words in parts:
            if offset is not None:
                struct.pack_into(f"<{len(words)}I", pushed, offset, *words)
        return bytes(pushed[start : -12 if tile else None])

    def _reports(self, checks: Checks, place: tuple[int, ...]) -> list[Report]:
        """The record comes first: a bad read may be why an assertion failed."""
        program, device = self._program, self.device
        function, source = program.entry.function, program.loaded.source
        resources = zip(self._spans, program.entry.resources, strict=False)
        outputs = [span[0] for span, resource in resources if resource.written]
        reports: list[Report] = []
        if checks.record:
            lengths = program.chooser.lengths(self.measured)
            last = (place or [0] * len(checks.split or ())) if checks.split_offset is None else ()
            reports.append(Record(device, program.name, checks, lengths, last, source, outputs))
        if function and function.messages:
            from spvbuild.runtime.log import Log

            reports.append(log := Log(device, program.name, function, source, outputs))
            self._prints = log.prints
        return reports
