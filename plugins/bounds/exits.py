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
    votes: Sequence[Instruction]
    """Where the workgroup learns of a fault, so as to leave at once: the loop's own barriers."""
    endless_in: Collection[Block]
    """If it is not known to end, the blocks where a fault must make it leave."""
    is_at_risk: bool
    """Whether a bad read has a say in when it ends."""

    def copied(self, copy: Callable[[Any], Any]) -> LoopExit:
        return self._replace(
            stand_in=copy(self.stand_in),
            votes=list(map(copy, self.votes)),
            endless_in=set(map(copy, self.endless_in)),
        )


class FaultExits(NamedTuple):
    loops: Sequence[LoopExit] = ()
    steering: Collection[Instruction] | None = None
    """In a kernel with barriers, all that has a say in the other loops' ends.

    Only a fault among these makes one invocation leave alone: it may then miss a later barrier.
    """

    def copied(self, copy: Callable[[Any], Any]) -> FaultExits:
        loops = [exit.copied(copy) for exit in self.loops]
        steering = None if self.steering is None else set(map(copy, self.steering))
        return FaultExits(loops, steering)


def add_fault_exits(function: Function, edit: Editor) -> FaultExits:
    if not function.has_loop:
        return FaultExits()
    survey = LoopSurvey(function)
    endless = survey.endless_loops(edit.module)
    at_risk = dict.fromkeys(survey.loops_at_risk(left_early=endless))
    places = {loop: place for loop in at_risk | endless if (place := survey.way_out(loop))}
    if not places:
        return FaultExits()
    settled = set(filter(survey.is_settled_on_entry, places))
    alone = [loop for loop in places if loop in at_risk and loop not in survey.barriers_in]
    steering = survey.steering(alone) if survey.has_barrier else None
    unknown = edit.local_variable(function, edit.bool_type())
    loops = []
    for loop, place in places.items():
        # Asking at every turn would make the loop wait for its own reads.
        is_asked_once = loop in settled and loop not in endless
        asked_in = survey.cfg.dominator[loop.header] if is_asked_once else place
        stand_in = edit.insert(asked_in.end, Op.Load, edit.bool_type(), unknown)
        leaves_when, votes = _leave(loop, place, stand_in, edit), survey.barriers_to_vote_at(loop)
        loops.append(LoopExit(stand_in, leaves_when, votes, endless.get(loop, ()), loop in at_risk))
    restore_dominance(function, edit)
    return FaultExits(loops, steering)


def keep_needed_exits(exits: FaultExits, guarded: list[Instruction], edit: Editor) -> FaultExits:
    """Removes those that no fault among these accesses calls for."""
    kept, steering = [], exits.steering
    for exit in exits.loops:
        inside = [access for access in guarded if access.block in exit.endless_in]
        if inside or (guarded and exit.is_at_risk):
            kept.append(exit)
        else:
            _remove(exit, edit)
        if steering is not None and not exit.votes:
            steering = {*steering, *inside}
    return FaultExits(kept, steering)


def _remove(exit: LoopExit, edit: Editor) -> None:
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
