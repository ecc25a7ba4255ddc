"""The loop-nest form: a kernel as straight-line code in nested loops, with masks for its branches.

An *item* is what one invocation of the plain kernel does. A schedule may interleave items
freely, as a device may interleave invocations, but it keeps the order within each.

*Dependences* (`deps`) are bit sets, with a bit for each axis, each loop and each carried phi. They
tell what a value may vary with.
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
"""A conjunction of literals. A later literal may be defined only where the earlier ones hold."""
_FUNCTION_SIZE = 32
"""About how many instructions a driver makes of a maths intrinsic."""


def code_size(insts: Iterable[Instruction]) -> int:
    """The number of instructions that these will become, once their maths is expanded."""
    return sum(_FUNCTION_SIZE if intrinsic_of(inst) == FUNCTION else 1 for inst in insts)


class Axis(NamedTuple):
    """One axis of the grid of items."""

    id: Instruction
    """The placeholder for an item's position along the axis."""
    extent: Expression
    bit: int


@dataclass(eq=False)
class MaskedBlock:
    """A basic block under a mask: instructions that the same items execute."""

    insts: list[Instruction]
    mask: Mask
    """The items of the enclosing loop that execute the block."""


@dataclass(eq=False)
class Exit:
    """An exit from the enclosing loop."""

    mask: Mask
    values: list[Instruction]
    """The value of each of the loop's results."""


class Carried(NamedTuple):
    """A phi of a loop's header, with its value in the first iteration and in the next."""

    phi: Instruction
    first: Instruction
    following: Instruction


@dataclass(eq=False)
class Loop:
    """A loop of the nest. The kernel's top level is one too, which has no parent and runs once."""

    parent: Loop | None
    mask: Mask
    """The items of the enclosing loop that enter this one."""
    body: list[MaskedBlock | Exit | Loop] = field(default_factory=list)
    carried: list[Carried] = field(default_factory=list)
    results: list[Instruction] = field(default_factory=list)
    """The only values of the loop that later code reads."""
    counter: Instruction | None = None
    """The induction variable of a counted loop, from 0 up to `trips`. Such a loop has no `Exit`."""
    trips: Instruction | None = None
    final_values: list[Instruction] = field(default_factory=list)
    """The values of a counted loop's results, once `counter` has reached `trips`."""
    hoisted: list[Instruction] = field(default_factory=list)
    """The loop-invariant loads, which are made before the loop and are in none of its blocks."""
    control: int = 0
    """The source's `Unroll` or `DontUnroll` hint."""
    bit: int = 0
    """The dependence bit of the loop's iteration."""
    phi_bits: dict[Instruction, int] = field(default_factory=dict)
    """The dependence bit of each carried phi."""
    exit_deps: int = 0
    """The dependences of the trip count."""

    def with_parents(self) -> Iterator[Loop]:
        """The loop and each loop around it, the innermost first."""
        loop: Loop | None = self
        while loop is not None:
            yield loop
            loop = loop.parent

    def inner(self) -> Iterator[Loop]:
        """Every loop nested in this one, in preorder."""
        for part in self.body:
            if isinstance(part, Loop):
                yield part
                yield from part.inner()

    def blocks(self) -> list[MaskedBlock]:
        """The blocks that are directly in the loop."""
        return [part for part in self.body if isinstance(part, MaskedBlock)]

    def direct_insts(self) -> list[Instruction]:
        """The instructions that are directly in the loop."""
        return [inst for block in self.blocks() for inst in block.insts]

    def insts(self) -> list[Instruction]:
        """Every instruction in the loop and in its inner loops, in order."""
        parts = (part for part in self.body if not isinstance(part, Exit))
        return [
            i
            for part in parts
            for i in (part.insts if isinstance(part, MaskedBlock) else part.insts())
        ]

    @property
    def full_mask(self) -> Mask:
        """The items of the grid that enter the loop."""
        return (self.parent.full_mask if self.parent else ()) + self.mask


@dataclass(eq=False)
class Kernel:
    """A kernel in loop-nest form. Its instructions are in a scratch module."""

    module: Module
    top: Loop
    axes: list[Axis]
    launch_values: dict[Instruction, Expression]
    """The placeholders for launch values that the plain module is not given."""
    conditions: list[Expression]
    """The conditions that the form assumes of a launch."""
    launch: LaunchExpressions
    typical: LaunchExpressions
    """Launch expressions for estimates: those of the middle item, in a first iteration."""
    is_strict: bool
    """Whether the source asks for exact floats, so that no written loop may be reordered."""
    forms: AffineForms = field(default_factory=AffineForms)
    dependences: dict[Instruction, int] = field(default_factory=dict)
    """The dependences of each value."""
    location: dict[Instruction, tuple[Loop, MaskedBlock | None]] = field(default_factory=dict)
    pinned: set[Instruction] = field(default_factory=set)
    """The instructions with effects or traps, which run in order and only under their masks."""
    loads: set[Instruction] = field(default_factory=set)
    """The loads of memory that the kernel does not write. A clamped one is safe to speculate."""
    materialized: set[Instruction] = field(default_factory=set)
    """The pure values that are computed where they stand. Others are rematerialized at each use."""
    invariant: set[Instruction] = field(default_factory=set)
    """The pure values that are the same throughout a launch."""
    emulated: dict[Instruction, Operator] = field(default_factory=dict)
    """The atomic updates that stand for a loop of compare-and-swap."""

    @property
    def axis_bits(self) -> int:
        """The dependence bits of all the axes."""
        return sum(axis.bit for axis in self.axes)

    def deps(self, *values: object) -> int:
        """The union of the values' dependences."""
        found = 0
        for value in values:
            found |= self.dependences.get(value, 0)  # type: ignore[call-overload]
        return found

    def own_bit(self, value: Instruction) -> int:
        """The dependence bit of an id, a counter or a carried phi; 0 for any other value."""
        if value.op == Op.FunctionParameter:
            return self.deps(value)
        loop, _ = self.location.get(value, (self.top, None))
        return loop.bit if value is loop.counter else loop.phi_bits.get(value, 0)

    def mask_deps(self, mask: Mask) -> int:
        """The dependences of a mask's tests."""
        return self.deps(*(test for test, _ in mask))

    def defined_in(self, loop: Loop, value: Instruction) -> bool:
        """Whether the value is defined inside the loop."""
        return value in self.location and loop in self.location[value][0].with_parents()

    def can_speculate(self, value: Instruction, loop: Loop, bits: int) -> bool:
        """Whether the value can be computed before the loop, for any ids and counters of `bits`."""
        counters = {each.counter for each in (loop, *loop.inner()) if each.bit & bits}
        pending = [value]
        for each in pending:
            is_made_again = self.defined_in(loop, each) or self.deps(each) & bits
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
        masks = (part.mask for each in (loop, *loop.inner()) for part in each.body)
        return {mask for mask in masks if self.mask_deps(mask) & self.axis_bits}
