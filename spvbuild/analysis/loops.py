"""A function's loops: how they nest, their induction variables, and their trip counts.

Bounds on a trip count that need ranges are in `ranges.induction`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from spvbuild.analysis.effects import is_pure, is_removable
from spvbuild.analysis.predicates import Literal, literals_of, order_of
from spvbuild.analysis.structure import Structure
from spvbuild.ir import OUTSIDE, Block, ControlFlowGraph, Function, Instruction, Op
from spvbuild.ir.model import MERGES, RETURNS, incoming
from spvbuild.ir.names import LoopControl
from spvbuild.ir.types import bits_of, to_signed, width_of

_STEPS = {Op.IAdd: 1, Op.FAdd: 1, Op.ISub: -1, Op.FSub: -1}


@dataclass(eq=False)
class Loop:
    """A loop that can repeat. A loop construct whose back edge is unreachable does not count."""

    header: Block
    merge: Block
    latch: Block
    """The block that branches back to the header."""
    parent: Loop | None

    def with_parents(self) -> Iterator[Loop]:
        """The loop itself, and then each one around it."""
        loop: Loop | None = self
        while loop is not None:
            yield loop
            loop = loop.parent


class Induction(NamedTuple):
    """An induction variable: a phi that each iteration changes by `sign * step`."""

    phi: Instruction
    first: Instruction
    following: Instruction
    step: Instruction
    sign: int

    @property
    def stride(self) -> int | None:
        """The signed step of an integer induction variable, or None if it is not a constant."""
        if self.phi.type.op != Op.TypeInt or (bits := bits_of(self.step)) is None:
            return None
        return self.sign * to_signed(bits, width_of(self.step.type))


class Counter(NamedTuple):
    """The induction variable whose test, before each iteration, is its loop's only exit."""

    induction: Induction
    stride: int
    limit: Instruction
    is_signed: bool
    includes_limit: bool
    flag: Instruction | None
    """A phi that ends the loop before the counter would wrap around, if there is one."""
    others: tuple[Literal, ...]
    """The other conditions for another iteration. These and `limit` may be computed in the loop."""
    tested_in: Block
    body: Block
    """The block that the test branches to for another iteration."""


class Loops:
    """A snapshot of a function's loop nest. Iterating over it gives outer loops first."""

    def __init__(self, function: Function) -> None:
        self.cfg, self.structure = cfg, structure = ControlFlowGraph(function), Structure(function)
        self.by_header: dict[Block, Loop] = {}
        """The loops by their headers, outer loops first."""
        self.innermost: dict[Block, Loop | None] = {}
        """The innermost loop around each reachable block. A header is in its own loop."""
        self._returning: set[Loop] = set()
        enclosing: dict[object, Loop | None] = {None: None}
        for block in cfg.order:
            construct = structure.construct_of[block]
            if construct is not None and construct.kind == "continue":
                enclosing.setdefault(construct, enclosing[construct.parent])
            loop = enclosing[construct]
            last = cfg.predecessors[block][-1] if block.is_loop_header else None
            if last is not None and cfg.dominates(block, last):
                loop = self.by_header[block] = Loop(block, block.end.operands[0], last, loop)
            if block in structure.opened_by:
                enclosing[structure.opened_by[block]] = loop
            self.innermost[block] = loop
            if loop is not None and block.terminator.op in RETURNS:
                self._returning.update(loop.with_parents())

    def __iter__(self) -> Iterator[Loop]:
        return iter(self.by_header.values())

    def contains(self, loop: Loop, value: Instruction) -> bool:
        """Whether the value is defined inside the loop."""
        inner = self.innermost.get(value.block)
        return inner is not None and loop in inner.with_parents()

    def has_return(self, loop: Loop) -> bool:
        """Whether the loop, or a loop inside it, has a return."""
        return loop in self._returning

    def is_invariant(self, loop: Loop, value: Instruction, are_calls_pure: bool = False) -> bool:
        """Whether the value is the same in every iteration."""
        pending, seen = [value], {value}
        for each in pending:
            if self.contains(loop, each):
                if not (is_pure(each) or (are_calls_pure and each.op == Op.FunctionCall)):
                    return False
                pending += [part for part in each.references() if part not in seen]
                seen.update(each.references())
        return True

    def carried(self, loop: Loop) -> Iterator[tuple[Instruction, Instruction, Instruction]]:
        """Each phi of the header, with its first value and its value in the next iteration."""
        for phi in loop.header.phis():
            values = {source: value for value, source in incoming(phi) if source in self.cfg}
            following = values.pop(loop.latch)
            if len(firsts := set(values.values())) == 1:
                yield phi, firsts.pop(), following

    def inductions(self, loop: Loop) -> list[Induction]:
        """The loop's induction variables. A step need not be loop-invariant."""
        found = []
        for phi, first, following in self.carried(loop):
            sign, operands = _STEPS.get(following.op), following.operands
            if sign and phi in operands[: 1 + (sign > 0)]:
                found.append(Induction(phi, first, following, operands[operands[0] is phi], sign))
        return found

    def counter(self, loop: Loop) -> Counter | None:
        """The counter of a loop such as `for (k = first; k < limit; k += n)`, with one exit."""
        if (found := self._only_test(loop)) is None:
            return None
        block, body, literals = found
        for induction in self.inductions(loop):
            stride = induction.stride or 0
            for literal in literals if stride else ():
                order = order_of(literal)
                counted, limit = order[:2][:: 1 if stride > 0 else -1] if order else (None, None)
                if order and limit and counted is induction.phi:
                    flag = self._wrap_flag(loop, induction, order.is_signed, literals)
                    others = tuple(each for each in literals if each not in (literal, (flag, True)))
                    return Counter(induction, stride, limit, *order[2:], flag, others, block, body)
        return None

    def is_unrolled(self, loop: Loop) -> bool:
        """Whether the loop is marked for unrolling, and specialization fixes its trip count."""
        counter = loop.header.end.operands[2] & LoopControl.Unroll and self.counter(loop)
        if not counter or counter.others:
            return False
        return counter.limit.block is counter.induction.first.block is OUTSIDE

    def _only_test(self, loop: Loop) -> tuple[Block, Block, tuple[Literal, ...]] | None:
        """The block with the loop's only exit test, the block after it, and the conditions."""
        if self.has_return(loop) or len(self.cfg.predecessors.get(loop.merge, ())) != 1:
            return None
        block = loop.header
        while all(is_removable(i) or i.op in MERGES for i in block.instructions()[:-1]):
            branch = block.terminator
            if branch.op == Op.BranchConditional:
                leaves = [
                    skip_empty_blocks(each, loop.merge) is loop.merge
                    for each in branch.operands[1:3]
                ]
                if leaves[0] == leaves[1]:
                    return None
                return (
                    block,
                    branch.operands[1 + leaves[0]],
                    literals_of(branch.operands[0], leaves[1]),
                )
            if branch.op != Op.Branch or len(self.cfg.predecessors[branch.operands[0]]) > 1:
                return None
            block = branch.operands[0]
        return None

    def _wrap_flag(
        self, loop: Loop, induction: Induction, is_signed: bool, literals: tuple[Literal, ...]
    ) -> Instruction | None:
        ends = (induction.phi, induction.following)[:: 1 if (induction.stride or 0) > 0 else -1]
        for phi, first, following in self.carried(loop):
            has_advanced = order_of((following, True)) == (*ends, is_signed, False)
            if (phi, True) in literals and bits_of(first) == 1 and has_advanced:
                return phi
        return None


def skip_empty_blocks(block: Block, stop: Block) -> Block:
    """The block that a branch to `block` leads to, skipping empty blocks as far as `stop`."""
    while block is not stop and block.next.op == Op.Branch:
        block = block.next.operands[0]
    return block
