"""Buffers that have been checked, bound with the implicit buffers that each module needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, repeat
from threading import get_ident
from typing import Any

from spvbuild.artifact.launch import ImplicitBuffer
from spvbuild.runtime.choice import Choice, Part
from spvbuild.runtime.device import Device, Groups, Span, Step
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
        self._program, self.device, self._spans = program, device, program.padded(spans)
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
        pipeline, buffers, tables = self._program.pipeline(self.device, choice.pipeline)
        errors, logs = self._error_buffers(buffers, part), self._logs()
        unused = iter(errors)
        implicit = [
            Span(tables[at].memory, 0, tables[at].nbytes) if at in tables else next(unused).span
            for at in range(len(buffers))
        ]
        # The log is among the kernel's own resources, so it is bound before the implicit buffers.
        dispatch = pipeline.bind((*self._spans, *(log.span for log in logs), *implicit)).dispatch
        if tables:  # A recording may outlive its kernel.
            dispatch = partial(_keeping, tables, dispatch)
        reports = errors + logs  # In this order, as a bad read may be why an assertion failed.
        if not reports:
            self._silent[choice.tag] = dispatch
        elif not self._prints or owner == get_ident():  # Recorded lines must not share a log.
            remember(self._owned, key, (dispatch, reports))
        return dispatch, reports

    def _error_buffers(self, buffers: Sequence[ImplicitBuffer], part: Part) -> list[Report]:
        """The words that a pipeline pass has added are constants, and are not in `part`."""
        program, varying = self._program, [each for each in buffers if not each.is_constant]
        if not varying:
            return []
        lengths, source = program.values.lengths(self.measured), program.loaded.source
        return [
            ErrorBuffer(
                self.device,
                program.name,
                buffer,
                (*words, *buffer.words[len(words) :]),
                lengths,
                source,
                self._outputs(),
            )
            for buffer, words in zip(varying, chain(part.words, repeat(())), strict=False)
        ]

    def _logs(self) -> list[Report]:
        program = self._program
        if not ((function := program.entry.function) and function.messages):
            return []
        from spvbuild.runtime.log import Log

        log = Log(self.device, program.name, function, program.loaded.source, self._outputs())
        self._prints = log.prints
        return [log]

    def _outputs(self) -> list[Any]:
        resources = zip(self._spans, self._program.entry.resources, strict=False)
        return [span[0] for span, resource in resources if resource.written]


def _keeping(memory: object, dispatch: _Dispatch, push: bytes, groups: Groups) -> None:
    dispatch(push, groups)
