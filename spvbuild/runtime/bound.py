"""Buffers that have been checked, bound with the implicit buffers that each module needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from threading import get_ident
from typing import Any

from spvbuild.runtime.choice import Choice, Part
from spvbuild.runtime.device import Device, Groups, Step
from spvbuild.runtime.faults import ErrorBuffer, Report, expect, raise_faults
from spvbuild.runtime.program import Program
from spvbuild.runtime.recent import remember

_Dispatch = Callable[[bytes, Groups], None]


class BoundArguments:
    """One set of buffers, bound to each of a program's pipelines that has run on them."""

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
        self._silent: dict[object, _Dispatch] = {}
        """By the choice's tag, for the pipelines that have nothing to report."""
        self._owned: dict[tuple[Any, ...], tuple[_Dispatch, list[Report]]] = program.owned
        self._prints = False

    def launch(self, choice: Choice, push: bytes) -> None:
        if (dispatch := self._silent.get(choice.tag)) and (whole := choice.whole):
            return dispatch(push + whole[1], whole[0])
        for part in choice.parts:
            dispatch, reports = self._bound(choice, part, get_ident())
            expect(self.device, reports)
            dispatch(push + part.pushed, part.groups)
        if self._prints:  # At once, so that its lines come in order with the host's.
            raise_faults(self.device)
        return None

    def steps(
        self, choice: Choice, push: bytes, owner: object
    ) -> Iterator[tuple[Step, list[Report]]]:
        """One step for each part of the dispatch, with what it may report."""
        for part in choice.parts:
            dispatch, reports = self._bound(choice, part, owner)
            yield partial(dispatch, push + part.pushed, part.groups), reports

    def _bound(self, choice: Choice, part: Part, owner: object) -> tuple[_Dispatch, list[Report]]:
        key = (self, choice.tag, owner, part.words)
        if bound := self._owned.get(key):
            return bound
        if dispatch := self._silent.get(choice.tag):
            return dispatch, []
        reports = self._reports(choice, part)
        pipeline = self._program.pipeline(self.device, choice.pipeline)
        # The log is among the kernel's own resources, so it is bound before the implicit buffers.
        implicit = len(part.words)
        spans = (report.span for report in reports[implicit:] + reports[:implicit])
        dispatch = pipeline.bind((*self._spans, *spans)).dispatch
        if not reports:
            self._silent[choice.tag] = dispatch
        elif not self._prints or owner == get_ident():  # Recorded lines must not share a log.
            remember(self._owned, key, (dispatch, reports))
        return dispatch, reports

    def _reports(self, choice: Choice, part: Part) -> list[Report]:
        """The implicit buffers come first: a bad read may be why an assertion failed."""
        program, device = self._program, self.device
        function, source = program.entry.function, program.loaded.source
        if not part.words and not (function and function.messages):
            return []
        resources = zip(self._spans, program.entry.resources, strict=False)
        outputs = [span[0] for span, resource in resources if resource.written]
        buffers = program.loaded.build.versions[choice.version].launch.buffers
        lengths = program.values.lengths(self.measured)
        reports: list[Report] = [
            ErrorBuffer(device, program.name, buffer, words, lengths, source, outputs)
            for buffer, words in zip(buffers, part.words, strict=True)
        ]
        if function and function.messages:
            from spvbuild.runtime.log import Log

            reports.append(log := Log(device, program.name, function, source, outputs))
            self._prints = log.prints
        return reports
