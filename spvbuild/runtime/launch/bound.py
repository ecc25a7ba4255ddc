"""Buffers that have been checked, bound with the implicit buffers that each module needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, compress, repeat
from operator import attrgetter
from threading import get_ident
from typing import Any

from spvbuild.artifact.launch import ImplicitBuffer
from spvbuild.runtime.arrays.claims import require_unclaimed
from spvbuild.runtime.device.fault_tracking import Flow
from spvbuild.runtime.device.faults import ErrorBuffer, Report, expect, raise_faults
from spvbuild.runtime.device.interface import Device, Groups, Span
from spvbuild.runtime.device.lru import remember
from spvbuild.runtime.device.streams import Work, queue_now
from spvbuild.runtime.launch.choice import Choice, Part
from spvbuild.runtime.launch.program import Program

_Dispatch = Callable[[bytes, Groups], None]
_is_written = attrgetter("written")
_Bound = tuple[_Dispatch, list[Report], Sequence[Flow]]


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
        self._owned: dict[tuple[Any, ...], _Bound] = program.owned
        self._prints, self._is_held, self._trail = False, device.is_held, device.trail
        self.memories = [span[0] for span in spans]
        self.outputs = list(compress(self.memories, map(_is_written, program.entry.resources)))
        self._flows = (Flow(self.memories, self.outputs),)

    def launch(self, choice: Choice, push: bytes) -> None:
        if self._is_held():
            require_unclaimed(self.outputs)
            return self.launch_held(choice, push)
        if (dispatch := self._silent.get(choice.tag)) and (whole := choice.whole):
            dispatch(push + whole[1], whole[0])
            if self._trail:
                self._trail.add(self._flows)
            return None
        for part in choice.parts:  # As `queue_now` does, without making a step.
            key = (self, choice.tag, owner := get_ident(), part[2])
            dispatch, reports, flows = self._owned.get(key) or self._bound(choice, part, owner)
            if reports:
                pending = expect(self.device, reports)
            dispatch(push + part[1], part[0])
            if reports and reports[0] not in pending:
                expect(self.device, reports)
            if reports or self._trail:
                self._trail.add(flows)
        if self._prints:  # At once, so that its lines come in order with the host's.
            raise_faults(self.device)
        return None

    def launch_held(self, choice: Choice, push: bytes) -> None:
        """The same launch, from a thread that may hold the device."""
        for work in self.steps(choice, push, get_ident()):
            queue_now(self.device, work)
        if self._prints:
            raise_faults(self.device)

    def steps(self, choice: Choice, push: bytes, owner: object) -> Iterator[Work]:
        """One for each part of the dispatch."""
        for part in choice.parts:
            dispatch, reports, flows = self._bound(choice, part, owner)
            yield Work(partial(dispatch, push + part.pushed, part.groups), flows, reports)

    def _bound(self, choice: Choice, part: Part, owner: object) -> _Bound:
        key = (self, choice.tag, owner, part.words)
        if bound := self._owned.get(key):
            return bound
        if dispatch := self._silent.get(choice.tag):
            return dispatch, [], self._flows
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
            return dispatch, reports, self._flows
        bound = dispatch, reports, [Flow(self.memories, self.outputs, reports)]
        if not self._prints or owner == get_ident():  # Recorded lines must not share a log.
            remember(self._owned, key, bound)
        return bound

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
            )
            for buffer, words in zip(varying, chain(part.words, repeat(())), strict=False)
        ]

    def _logs(self) -> list[Report]:
        program = self._program
        if not ((function := program.entry.function) and function.messages):
            return []
        from spvbuild.runtime.launch.log import Log

        log = Log(self.device, program.name, function, program.loaded.source)
        self._prints = log.prints
        return [log]


def _keeping(memory: object, dispatch: _Dispatch, push: bytes, groups: Groups) -> None:
    dispatch(push, groups)
