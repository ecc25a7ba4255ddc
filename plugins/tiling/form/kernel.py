"""A kernel as straight-line code in nested loops, in which masks stand for the branches.

An *item* is what one invocation of the plain kernel does. A schedule may interleave items
freely, as a device may interleave invocations, but it keeps the order within each.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from spvbuild.analysis.affine import AffineForms
from spvbuild.analysis.launch.expressions import LaunchExpressions
from spvbuild.analysis.predicates import Literal
from spvbuild.artifact.conditions import Expression
from spvbuild.ir import Instruction, Module, Op
from spvbuild.ir.intrinsics import FUNCTION, intrinsic_of
from spvbuild.ir.operations import SHIFTS
from spvbuild.ir.types import bits_of
from spvbuild_plugins.tiling.form.operators import Operator

MAX_SLICE = 80
"""The most instructions that an analysis follows back from one value."""
Mask = tuple[Literal, ...]
"""Holds for the items for which every literal does. A later literal may need the earlier ones."""
_FUNCTION_SIZE = 32
"""About how many instructions a driver makes of a marked maths function."""


def code_size(steps: Iterable[Instruction]) -> int:
    """The instructions that the steps will be, once their maths is expanded."""
    return sum(_FUNCTION_SIZE if intrinsic_of(step) == FUNCTION else 1 for step in steps)


class Axis(NamedTuple):
    """One axis of the grid of items."""

    id: Instruction
    """Stands for an item's position along the axis."""
    extent: Expression
    bit: int


@dataclass(eq=False)
class Run:
    """Instructions that the same items reach."""

    steps: list[Instruction]
    mask: Mask
    """Which of the items in the enclosing loop reach them."""


@dataclass(eq=False)
class Exit:
    """An exit from the enclosing loop."""

    mask: Mask
    values: list[Instruction]
    """One for each of the loop's results."""


class Carried(NamedTuple):
    """A phi of a loop's header, with its value in the first iteration and in the next."""

    phi: Instruction
    first: Instruction
    following: Instruction


@dataclass(eq=False)
class Loop:
    """A loop. The kernel's own level is one too, which has no parent and runs once."""

    parent: Loop | None
    mask: Mask
    """Which of the items in the enclosing loop enter it."""
    body: list[Run | Exit | Loop] = field(default_factory=list)
    carried: list[Carried] = field(default_factory=list)
    results: list[Instruction] = field(default_factory=list)
    """The only values of the loop that later code reads."""
    counter: Instruction | None = None
    """A counted loop has no `Exit`. This numbers its iterations, from 0 up to `trips`."""
    trips: Instruction | None = None
    finals: list[Instruction] = field(default_factory=list)
    """What a counted loop's results are, once `counter` has reached `trips`."""
    hoisted: list[Instruction] = field(default_factory=list)
    """The loads that are made once, before it. They are in none of its runs."""
    control: int = 0
    """What the source says about unrolling it."""
    bit: int = 0
    """Marks the values that depend on which iteration it is."""
    phi_bits: dict[Instruction, int] = field(default_factory=dict)
    """For each carried phi, the bit that marks what depends on it."""
    exit_bits: int = 0
    """What the number of iterations depends on."""

    def outwards(self) -> Iterator[Loop]:
        loop: Loop | None = self
        while loop is not None:
            yield loop
            loop = loop.parent

    def inner(self) -> Iterator[Loop]:
        """Every loop inside it, each before its own inner loops."""
        for part in self.body:
            if isinstance(part, Loop):
                yield part
                yield from part.inner()

    def runs(self) -> list[Run]:
        """The runs that are directly in it."""
        return [part for part in self.body if isinstance(part, Run)]

    def steps(self) -> list[Instruction]:
        """Every instruction in it, those of inner loops too, in order."""
        parts = (part for part in self.body if not isinstance(part, Exit))
        return [
            step
            for part in parts
            for step in (part.steps if isinstance(part, Run) else part.steps())
        ]

    @property
    def whole_mask(self) -> Mask:
        """Which of the grid's items enter it."""
        return (self.parent.whole_mask if self.parent else ()) + self.mask


@dataclass(eq=False)
class Kernel:
    """The form that every schedule starts from. Its instructions are in a scratch module."""

    module: Module
    top: Loop
    axes: list[Axis]
    words: dict[Instruction, Expression]
    """The stand-ins for launch values that the plain module is not given."""
    conditions: list[Expression]
    """What the form assumes of a launch."""
    launch: LaunchExpressions
    typical: LaunchExpressions
    """The same for the item in the middle of the grid, in a first iteration: for estimates."""
    is_strict: bool
    """Whether the source asks for exact floats, so that no written loop may be reordered."""
    forms: AffineForms = field(default_factory=AffineForms)
    bits: dict[Instruction, int] = field(default_factory=dict)
    """What each value depends on: a bit for each axis, each loop and each carried phi."""
    place: dict[Instruction, tuple[Loop, Run | None]] = field(default_factory=dict)
    pinned: set[Instruction] = field(default_factory=set)
    """What must run just for the items that reach it, and in order: effects, above all."""
    loads: set[Instruction] = field(default_factory=set)
    """The loads of memory that the kernel does not write. With a clamped index, any item may."""
    kept: set[Instruction] = field(default_factory=set)
    """The pure values that are computed where they stand. Others are computed at each use."""
    invariant: set[Instruction] = field(default_factory=set)
    """The pure values that are the same throughout a launch."""
    emulated: dict[Instruction, Operator] = field(default_factory=dict)
    """The atomic updates that stand for a loop of compare-and-swap."""

    def bits_of(self, *values: object) -> int:
        found = 0
        for value in values:
            found |= self.bits.get(value, 0)  # type: ignore[call-overload]
        return found

    def own_bit(self, value: Instruction) -> int:
        """The bit that marks what depends on an id, a counter or a carried phi; or else 0."""
        if value.op == Op.FunctionParameter:
            return self.bits_of(value)
        loop, _ = self.place.get(value, (self.top, None))
        return loop.bit if value is loop.counter else loop.phi_bits.get(value, 0)

    def bits_of_mask(self, mask: Mask) -> int:
        return self.bits_of(*(test for test, _ in mask))

    def holds(self, loop: Loop, value: Instruction) -> bool:
        """Whether the value is defined inside the loop."""
        return value in self.place and loop in self.place[value][0].outwards()

    def can_run_ahead(self, value: Instruction, loop: Loop, bits: int) -> bool:
        """Whether the value can be computed before the loop, for any ids and counters of `bits`."""
        counters = {each.counter for each in (loop, *loop.inner()) if each.bit & bits}
        pending = [value]
        for each in pending:
            is_made_again = self.holds(loop, each) or self.bits_of(each) & bits
            if is_made_again and each.op != Op.FunctionParameter and each not in counters:
                is_partial = each.op in SHIFTS and bits_of(each.operands[1]) is None
                if is_partial or each.op in (Op.SRem, Op.SMod, Op.Phi) or each in self.pinned:
                    return False
                pending += [part for part in each.references() if part not in pending]
            if len(pending) > MAX_SLICE:
                return False
        return True

    def masks_in(self, loop: Loop) -> set[Mask]:
        """The masks in the loop that differ between items. Each takes a register for each item."""
        every_axis = sum(axis.bit for axis in self.axes)
        masks = (part.mask for each in (loop, *loop.inner()) for part in each.body)
        return {mask for mask in masks if self.bits_of_mask(mask) & every_axis}
