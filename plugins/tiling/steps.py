"""A kernel as straight code in nested loops, in which masks stand for the branches.

A step is an instruction that is in no module. Its operands are steps, or the module's globals.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from spvbuild.artifact.conditions import Value
from spvbuild.ir import Glsl, Instruction, Op
from spvbuild.ir.operations import glsl_function, operation_of

EVERY_AXIS = 0b111
DIVISIONS = {Op.UDiv, Op.SDiv, Op.UMod, Op.SRem, Op.SMod}


class Step(Instruction):
    __slots__ = ("axes", "is_of_output", "loop", "needs_mask")

    def __init__(self, op: int, type: Instruction | None, *operands: object) -> None:
        super().__init__(op, type, operands)
        self.axes = 0
        """A bit for each axis of the grid along which neighbouring items may differ in it."""
        self.needs_mask = False
        """Whether it may run only for an item that reaches it."""
        self.is_of_output = False
        """Whether it is an access to a buffer that the kernel writes. Each item makes its own."""
        self.loop: Loop | None = None

    @property
    def is_hard(self) -> bool:
        """Whether it is arithmetic that takes many instructions."""
        function = glsl_function(operation_of(self)[0]) or 0
        return Glsl.Sin <= function <= Glsl.Log2 or self.op in DIVISIONS


@dataclass(eq=False)
class Run:
    """What was one block."""

    steps: list[Step]
    mask: Step
    """Whether an item reaches it."""
    condition: Instruction | None = None
    """Whether an item that is in the loop around it does. None if all do."""


@dataclass(eq=False)
class Exit:
    """A way out of the loop around it."""

    condition: Instruction
    values: list[Instruction]
    """One for each of the loop's results."""


@dataclass(eq=False)
class Loop:
    mask: Step
    parent: Loop | None
    carried: list[Step] = field(default_factory=list)
    """Phis of two operands: the first value, and the one for the next turn."""
    results: list[Step] = field(default_factory=list)
    """Phis with an operand for each exit."""
    body: list[Run | Exit | Loop] = field(default_factory=list)

    def parts(self) -> Iterator[Run | Exit | Loop]:
        """Itself and all that is in it."""
        yield self
        for part in self.body:
            yield from part.parts() if isinstance(part, Loop) else [part]

    def loops(self) -> Iterator[Loop]:
        """Itself first, and each before those in it."""
        return (part for part in self.parts() if isinstance(part, Loop))

    def steps(self) -> Iterator[Step]:
        for part in self.parts():
            if isinstance(part, Run):
                yield from part.steps
            elif isinstance(part, Loop):
                yield from part.carried + part.results

    def holds(self, value: Instruction) -> bool:
        loop = value.loop if isinstance(value, Step) else None
        while loop and loop is not self:
            loop = loop.parent
        return loop is self


class Rows(NamedTuple):
    """A grid of one axis, seen as two."""

    id: Step
    width: Instruction
    """A constant, or the load of a push constant."""


@dataclass(eq=False)
class Kernel:
    top: Loop
    """Runs once. Its mask, whether an item is in the grid, comes from outside."""
    ids: dict[int, Step]
    """The item's place along each axis that the kernel reads."""
    grid: list[Step]
    """How many items there are along each."""
    rows: Rows | None = None
    lengths: dict[Value, Step] = field(default_factory=dict)
    """The arrays' lengths that the host must push."""

    def length(self, value: Value) -> Step:
        return self.lengths.setdefault(value, Step(Op.Nop, self.grid[0].type))


def axes_of(value: object) -> int:
    return value.axes if isinstance(value, Step) else 0


def settle(kernel: Kernel) -> None:
    """After any change to its steps."""
    _remove_dead_steps(kernel)
    _find_axes(kernel)


def _find_axes(kernel: Kernel) -> None:
    """A step differs along an axis if one of its operands does."""
    steps, is_settled = list(kernel.top.steps()), False
    while not is_settled:
        is_settled = True
        for step in steps:
            before = step.axes
            for operand in step.operands:
                step.axes |= axes_of(operand)
            is_settled &= step.axes == before


def _remove_dead_steps(kernel: Kernel) -> None:
    parts = list(kernel.top.parts())
    pending: list[Instruction] = [step for step in kernel.top.steps() if step.op == Op.Store]
    for part in parts:
        pending.append(part.condition if isinstance(part, Exit) else part.mask)
        pending += part.carried + part.results if isinstance(part, Loop) else []
    pending += kernel.ids.values() if kernel.rows else ()
    live = set(pending)
    while pending:
        fresh = {o for o in pending.pop().operands if isinstance(o, Step)} - live
        live |= fresh
        pending += fresh
    kernel.ids = {axis: id for axis, id in sorted(kernel.ids.items()) if id in live}
    for part in parts:
        if isinstance(part, Run):
            part.steps = [step for step in part.steps if step in live]
