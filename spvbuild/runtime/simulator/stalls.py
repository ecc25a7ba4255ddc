"""Ends a loop that has come back to a state that it was in, and so would turn for ever."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from hashlib import blake2b
from typing import Any

from spvbuild.errors import DeviceError
from spvbuild.runtime.simulator.batch import LANE
from spvbuild.runtime.simulator.machine import Compute, Frame, Node, Register
from spvbuild.runtime.simulator.memory import accesses_in
from spvbuild.runtime.simulator.reports import at_line, invocation_at, name_invocation

FIRST_LOOK = 256
"""The turn at which a loop is first looked at. It is again whenever its turns have doubled."""


class Stall:
    def __init__(self, loop: Sequence[Node]) -> None:
        self._loop = loop

    def look(self, frame: Frame, turn: int) -> None:
        """At the start of a turn. Memory may be large, so it counts only once the rest repeats."""
        batch = frame.batch
        before = batch.state[self] if turn > FIRST_LOOK else (None, None)
        values, memory = [frame[register].tobytes() for register in (LANE, *self._steering)], None
        if values == before[0]:
            regions = dict.fromkeys(access.place.region for access in accesses_in(self._loop))
            memory = [blake2b(r.memory(batch).bytes.data).digest() for r in regions if r.is_written]
            if memory == before[1]:
                raise self._error(frame)
        batch.state[self] = values, memory

    @cached_property
    def _steering(self) -> list[Register]:
        """What a turn hands to the next, except what steers nothing, such as a count of tries."""
        sources: dict[Any, list[Register]] = {}
        needed = [node.selector for node in self._loop if node.selector]
        for node in self._loop:
            for step in node.steps:
                sources.update({output: list(step.inputs) for output in step.outputs})
                needed += () if isinstance(step, Compute) else step.inputs
        for target, values, _ in (edge for node in self._loop for edge in node.edges):
            for parameter, value in zip(target.parameters, values, strict=True):
                sources.setdefault(parameter, []).append(value)
        found = set()
        while needed:
            found.add(register := needed.pop())
            needed += sources.pop(register, ())
        return [register for register in self._loop[0].parameters if register in found]

    def _error(self, frame: Frame) -> DeviceError:
        launch, branches = frame.batch.launch, [node.branch for node in self._loop if node.branch]
        place = next((branch for branch in branches if branch.line), branches[0])
        return DeviceError(
            f"{name_invocation(launch, invocation_at(frame, 0))} would never leave the loop"
            f" {at_line(launch, place)}\n  Nothing that it tests changes any more. If it waits for"
            " another invocation, Vulkan does not promise that the other runs meanwhile;"
            " use a barrier, or a second launch"
        )
