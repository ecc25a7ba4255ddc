"""Lets a loop that a fault could keep going leave instead.

The exits go in before anything is proved, so that the proofs allow for them.
"""

from __future__ import annotations

from typing import NamedTuple

from spvbuild.analysis.effects import is_pure
from spvbuild.analysis.structure import Construct, Structure
from spvbuild.ir import Block, Editor, Flow, Function, Instruction, Op
from spvbuild.ir.model import ACCESS_CHAINS, BRANCHES, NO_TYPE, RETURNS
from spvbuild.ir.types import bits_of
from spvbuild.transform.branches import redirect
from spvbuild.transform.repair import restore_dominance


class LoopExit(NamedTuple):
    stand_in: Instruction
    """A load that nothing is known about, where the test for a fault will go."""
    leaves_when: bool
    has_barrier: bool


def add_fault_exits(function: Function, edit: Editor) -> list[LoopExit]:
    if not any(block.is_loop_header for block in function.blocks):
        return []
    survey = _Survey(function)
    places = {loop: place for loop in survey.loops_at_risk() if (place := survey.way_out(loop))}
    if not places:
        return []
    settled = set(filter(survey.is_settled_on_entry, places))
    unknown = edit.local_variable(function, edit.bool_type())
    exits = []
    for loop, place in places.items():
        # Asking at every turn would make the loop wait for its own reads.
        asked_in = survey.flow.dominator[loop.header] if loop in settled else place
        stand_in = edit.insert(asked_in.end, Op.Load, edit.bool_type(), unknown)
        exits.append(
            LoopExit(stand_in, _leave(loop, place, stand_in, edit), loop in survey.with_barrier)
        )
    restore_dominance(function, edit)
    return exits


def remove_exit(exit: LoopExit, edit: Editor) -> None:
    """Where nothing can fault."""
    for user in list(exit.stand_in.users):
        if user.op in (Op.LogicalAnd, Op.LogicalOr):
            edit.replace(user, user.operands[0])
    edit.replace(exit.stand_in, edit.constant(exit.stand_in.type, not exit.leaves_when))


def _leave(loop: Construct, block: Block, stand_in: Instruction, edit: Editor) -> bool:
    merge = loop.merge
    if merge.terminator.op == Op.Unreachable:
        edit.rewrite(merge.terminator, Op.Return)
    if merge not in block.successors():
        redirect(block, edit, Op.BranchConditional, stand_in, merge, loop.header)
        return True
    condition, when_true, *_ = block.terminator.operands
    op = Op.LogicalOr if when_true is merge else Op.LogicalAnd
    both = edit.insert(block.end, op, condition.type, condition, stand_in)
    edit.substitute(block.terminator, condition, both)
    return op == Op.LogicalOr


class _Survey:
    """Follows what a bad read could change, through values and through branches."""

    def __init__(self, function: Function) -> None:
        self._structure, self.flow = Structure(function), Flow(function)
        self.with_barrier: set[Construct] = set()
        self._with_return: set[Construct] = set()
        self._pending: list[Instruction] = []
        for block in self.flow.order:
            for instruction in block.instructions():
                if instruction.op == Op.ControlBarrier:
                    self._mark_around(block, self.with_barrier)
                elif instruction.op in RETURNS:
                    self._mark_around(block, self._with_return)
                elif _may_be_garbage(instruction):
                    self._pending.append(instruction)

    def way_out(self, loop: Construct) -> Block | None:
        """A test that every turn makes anyway, as a second exit slows a loop; or else its end."""
        latch = self.latch(loop)
        for block in self.flow.predecessors.get(loop.merge, ()):
            is_test = block.terminator.op == Op.BranchConditional and len(block.successors()) == 2
            if is_test and latch and self.flow.dominates(block, latch):
                return block
        return latch

    def is_settled_on_entry(self, loop: Construct) -> bool:
        """Whether nothing that the loop itself reads has a say in when it ends."""
        if loop in self.with_barrier or self._has_side_exits(loop):
            return False
        pending = [block.terminator for block in self.flow.predecessors.get(loop.merge, ())]
        seen = set(pending)
        while pending:
            value = pending.pop()
            if value.op == Op.Phi and value.block is not loop.header:
                return False
            if value.op not in BRANCHES and _may_be_garbage(value):
                return False
            inside = (o for o in value.references() if self.flow.dominates(loop.header, o.block))
            fresh = {o for o in inside if not isinstance(o, Block)} - seen
            pending += fresh
            seen |= fresh
        return True

    def latch(self, loop: Construct) -> Block | None:
        last = self.flow.predecessors[loop.header][-1]
        return last if self.flow.dominates(loop.header, last) else None

    def loops_at_risk(self) -> list[Construct]:
        pending, seen = self._pending, set(self._pending)
        at_risk: dict[Construct, None] = {}
        steered: set[Construct] = set()
        while pending:
            found = pending.pop()
            affected = list(found.users)
            if found.op in BRANCHES and found.block in self.flow:
                newly = self._mark_around(found.block, steered)
                loops = [c for c in newly if c.kind == "loop" and self._has_side_exits(c)]
                ended = (self._structure.innermost(found.block, "loop"), self._inside(found.block))
                loops += [c for c in ended if c and c.kind == "loop" and c.merge in found.operands]
                for loop in (loop for loop in loops if loop not in at_risk):
                    at_risk[loop] = None
                    affected += loop.header.phis()
                affected += [phi for c in newly if c.kind != "continue" for phi in _joins(c)]
            pending += [each for each in affected if each not in seen]
            seen.update(affected)
        return list(at_risk)

    def _inside(self, block: Block) -> Construct | None:
        return self._structure.opened_by.get(block) or self._structure.around[block]

    def _mark_around(self, block: Block, marked: set[Construct]) -> list[Construct]:
        construct, newly = self._inside(block), []
        while construct and construct not in marked:
            marked.add(construct)
            newly.append(construct)
            construct = construct.parent
        return newly

    def _has_side_exits(self, loop: Construct) -> bool:
        """Whether it may end elsewhere than at tests that every turn makes."""
        flow, latch = self.flow, self.latch(loop)
        leaving = flow.predecessors.get(loop.merge, [])
        return loop in self._with_return or not all(
            latch and flow.dominates(b, latch) for b in leaving
        )


def _joins(construct: Construct) -> list[Instruction]:
    header = construct.header
    continues = header.end.operands[1] if construct.kind == "loop" else header
    return construct.merge.phis() + (continues.phis() if continues is not header else [])


def _may_be_garbage(instruction: Instruction) -> bool:
    op = instruction.op
    if op in (Op.Phi, Op.Variable) or instruction.type is NO_TYPE:
        return False
    if op in ACCESS_CHAINS:
        return any(bits_of(index) is None for index in instruction.operands[1:])
    return op in (Op.VectorExtractDynamic, Op.VectorInsertDynamic) or not is_pure(instruction)
