"""Lets a loop that a fault could keep going leave instead.

The exits go in before anything is proved, so that the proofs allow for them.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from spvbuild.analysis.structure import Construct
from spvbuild.ir import Block, Editor, Function, Instruction, Op
from spvbuild.transform.branches import redirect
from spvbuild.transform.repair import restore_dominance
from spvbuild_plugins.bounds.loops import LoopSurvey


class LoopExit(NamedTuple):
    stand_in: Instruction
    """A load that nothing is known about, where the test for a fault will go."""
    leaves_when: bool
    is_together: bool
    """Whether it holds a barrier, so that the whole workgroup must leave it at once."""


class FaultExits(NamedTuple):
    loops: Sequence[LoopExit] = ()
    votes: Sequence[Instruction] = ()
    """Where the workgroup learns of a fault: the source's barriers, which all are sure to reach."""
    steering: Collection[Instruction] | None = None
    """In a kernel with barriers, all that has a say in the other loops' ends.

    Only a fault among these makes one invocation leave alone: it may then miss a later barrier.
    """

    def copied(self, copy: Callable[[Any], Any]) -> FaultExits:
        loops = [exit._replace(stand_in=copy(exit.stand_in)) for exit in self.loops]
        steering = None if self.steering is None else set(map(copy, self.steering))
        return FaultExits(loops, list(map(copy, self.votes)), steering)


def add_fault_exits(function: Function, edit: Editor) -> FaultExits:
    if not function.has_loop:
        return FaultExits()
    survey = LoopSurvey(function)
    places = {loop: place for loop in survey.loops_at_risk() if (place := survey.way_out(loop))}
    if not places:
        return FaultExits()
    settled = set(filter(survey.is_settled_on_entry, places))
    votes = dict.fromkeys(
        barrier for loop in places for barrier in survey.barriers_to_vote_at(loop)
    )
    alone = [loop for loop in places if loop not in survey.barriers_in]
    steering = survey.steering(alone) if survey.has_barrier else None
    unknown = edit.local_variable(function, edit.bool_type())
    loops = []
    for loop, place in places.items():
        # Asking at every turn would make the loop wait for its own reads.
        asked_in = survey.flow.dominator[loop.header] if loop in settled else place
        stand_in = edit.insert(asked_in.end, Op.Load, edit.bool_type(), unknown)
        loops.append(
            LoopExit(stand_in, _leave(loop, place, stand_in, edit), loop in survey.barriers_in)
        )
    restore_dominance(function, edit)
    return FaultExits(loops, list(votes), steering)


def remove_exits(exits: FaultExits, edit: Editor) -> None:
    """Where nothing can fault."""
    for stand_in, leaves_when, _ in exits.loops:
        for user in list(stand_in.users):
            if user.op in (Op.LogicalAnd, Op.LogicalOr):
                edit.replace(user, user.operands[0])
        edit.replace(stand_in, edit.constant(stand_in.type, not leaves_when))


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
