"""Adds an early exit to each loop that a fault could keep running.

The exits are inserted before anything is proved, so that the proofs allow for them.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from spvbuild.analysis.structure import Construct
from spvbuild.ir import Block, Editor, Function, Instruction, Op
from spvbuild.transform.branches import set_terminator
from spvbuild.transform.repair import restore_dominance
from spvbuild_plugins.bounds.loop_analysis import LoopAnalysis


class LoopExit(NamedTuple):
    """One loop's exit for faults."""

    placeholder: Instruction
    """An opaque load, which the test for a fault replaces after the proofs."""
    exits_when: bool
    """The placeholder's value that leaves the loop."""
    votes: Sequence[Instruction]
    """The loop's barriers at which the workgroup votes on faults, so that it exits together."""
    endless_in: Collection[Block]
    """If the loop is not known to end, the blocks in which a fault must end it."""
    is_at_risk: bool
    """Whether the loop's exit depends on a read that may be out of bounds."""

    def copied(self, copy: Callable[[Any], Any]) -> LoopExit:
        """The same exit in a copy of the module."""
        return self._replace(
            placeholder=copy(self.placeholder),
            votes=list(map(copy, self.votes)),
            endless_in=set(map(copy, self.endless_in)),
        )


class FaultExits(NamedTuple):
    """The exits for faults in one function."""

    loops: Sequence[LoopExit] = ()
    exit_inputs: Collection[Instruction] | None = None
    """In a kernel with barriers, the values that exits of barrier-free loops depend on.

    Only a fault among these makes an invocation exit alone, as it may then miss a later barrier.
    """

    def copied(self, copy: Callable[[Any], Any]) -> FaultExits:
        """The same exits in a copy of the module."""
        loops = [exit.copied(copy) for exit in self.loops]
        exit_inputs = None if self.exit_inputs is None else set(map(copy, self.exit_inputs))
        return FaultExits(loops, exit_inputs)


def add_fault_exits(function: Function, edit: Editor) -> FaultExits:
    """Adds an exit to each loop that is not known to end, or whose end depends on a read."""
    if not function.has_loop:
        return FaultExits()
    analysis = LoopAnalysis(function)
    endless = analysis.endless_loops(edit.module)
    at_risk = dict.fromkeys(analysis.loops_at_risk(left_early=endless))
    places = {loop: place for loop in at_risk | endless if (place := analysis.exit_block(loop))}
    if not places:
        return FaultExits()
    read_free = set(filter(analysis.has_read_free_exit, places))
    alone = [loop for loop in places if loop in at_risk and loop not in analysis.barriers_in]
    exit_inputs = analysis.exit_inputs(alone) if analysis.has_barrier else None
    unknown = edit.local_variable(function, edit.bool_type())
    loops = []
    for loop, place in places.items():
        # A test in every iteration would make the loop wait for its own reads.
        is_tested_once = loop in read_free and loop not in endless
        tested_in = analysis.cfg.dominator[loop.header] if is_tested_once else place
        placeholder = edit.insert(tested_in.end, Op.Load, edit.bool_type(), unknown)
        exits_when = _add_exit(loop, place, placeholder, edit)
        votes, blocks = analysis.barriers_to_vote_at(loop), endless.get(loop, ())
        loops.append(LoopExit(placeholder, exits_when, votes, blocks, loop in at_risk))
    restore_dominance(function, edit)
    return FaultExits(loops, exit_inputs)


def keep_needed_exits(exits: FaultExits, guarded: list[Instruction], edit: Editor) -> FaultExits:
    """Removes the exits that no fault in the `guarded` accesses needs, and returns the rest."""
    kept, exit_inputs = [], exits.exit_inputs
    for exit in exits.loops:
        inside = [access for access in guarded if access.block in exit.endless_in]
        if inside or (guarded and exit.is_at_risk):
            kept.append(exit)
        else:
            _remove(exit, edit)
        if exit_inputs is not None and not exit.votes:
            exit_inputs = {*exit_inputs, *inside}
    return FaultExits(kept, exit_inputs)


def _remove(exit: LoopExit, edit: Editor) -> None:
    for user in list(exit.placeholder.users):
        if user.op in (Op.LogicalAnd, Op.LogicalOr):
            edit.replace(user, user.operands[0])
    edit.replace(exit.placeholder, edit.constant(exit.placeholder.type, not exit.exits_when))


def _add_exit(loop: Construct, block: Block, placeholder: Instruction, edit: Editor) -> bool:
    """Makes `block` leave the loop on `placeholder`, and returns the value that leaves."""
    merge = loop.merge
    if merge.terminator.op == Op.Unreachable:
        edit.rewrite(merge.terminator, Op.Return)
    if merge not in block.successors():
        set_terminator(block, edit, Op.BranchConditional, placeholder, merge, loop.header)
        return True
    condition, when_true, *_ = block.terminator.operands
    op = Op.LogicalOr if when_true is merge else Op.LogicalAnd
    both = edit.insert(block.end, op, condition.type, condition, placeholder)
    edit.substitute(block.terminator, condition, both)
    return op == Op.LogicalOr
