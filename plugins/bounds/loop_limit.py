"""Some drivers silently end every loop once an invocation has made so many turns in all.

A test of the loop's own condition does not show it, as the driver takes that to be false. So where
the turns may pass the limit, and only on such a driver, a module runs that ends with one more loop,
of eight turns. If that one is cut, others may have been.
"""

from __future__ import annotations

from typing import Any

from spvbuild.analysis.launch import Assumptions
from spvbuild.analysis.launch.polynomials import assumptions, limits_of, size_of, tree_of
from spvbuild.artifact.checks import LEAST_LOOP_LIMIT
from spvbuild.artifact.conditions import Expression, Value, all_of
from spvbuild.ir import Block, Editor, Flow, Function, Instruction, Op
from spvbuild.ir.model import RETURNS
from spvbuild_plugins.bounds.hidden import Hidden
from spvbuild_plugins.bounds.proofs import Prover

_LIMIT = Value("loop limit", (), "the driver's loop limit")
_LARGEST_COUNT = 300


def may_be_cut(function: Function, prover: Prover) -> Expression:
    if not any(block.is_loop_header for block in function.blocks):
        return 0
    has_limit = ("<", 0, _LIMIT)
    if prover.entry_point is None:
        return has_limit
    ranges, total = prover.launch_ranges, 0
    turns: dict[Any, Any] = {None: 1}
    for header in (block for block in ranges.flow.order if block.is_loop_header):
        each_time = ranges.induction.most_turns.get(header)
        if each_time is None or size_of(total) > _LARGEST_COUNT:
            return has_limit
        turns[header] = turns[ranges.scopes.loop_around[header]] * each_time
        total = total + turns[header]
    if limits_of(total)[1] <= LEAST_LOOP_LIMIT and not assumptions(total):
        return 0
    stays_within = all_of(
        Assumptions(assumptions(total)).condition(), ("<=", tree_of(total), _LIMIT)
    )
    return all_of(has_limit, ("==", 0, stays_within))


def add_canary(function: Function, hidden: Hidden, edit: Editor) -> None:
    after_a_loop: set[Block] = set()
    flow = Flow(function)
    for block in flow.order:
        if block.is_loop_header or after_a_loop.intersection(flow.predecessors[block]):
            after_a_loop.add(block)
    for end in [
        b.terminator for b in flow.order if b in after_a_loop and b.terminator.op in RETURNS
    ]:
        _count_turns(end, hidden, edit)


def _count_turns(end: Instruction, hidden: Hidden, edit: Editor) -> None:
    u32, boolean = edit.int_type(), edit.bool_type()
    zero, one, turns, step, high = (edit.constant(u32, n) for n in (0, 1, 8, 4, 1 << 31))
    # Eight shifts empty it, but the driver cannot know that, and so cannot unroll the loop.
    # Two would not do: the driver peels a turn off, and a loop that is cut still makes one.
    length = edit.insert(end, Op.ArrayLength, u32, hidden.record(end), 0)
    opaque = edit.insert(end, Op.BitwiseOr, u32, length, high)
    before, after = edit.split_block(end)
    loop = edit.add_block(before.function)
    edit.append(before, Op.Branch, None, loop)
    bits, count = edit.append(loop, Op.Phi, u32), edit.append(loop, Op.Phi, u32)
    fewer = edit.append(loop, Op.ShiftRightLogical, u32, bits, step)
    more = edit.append(loop, Op.IAdd, u32, count, one)
    goes_on = edit.append(loop, Op.INotEqual, boolean, fewer, zero)
    edit.append(loop, Op.LoopMerge, None, after, loop, 0)
    edit.append(loop, Op.BranchConditional, None, goes_on, loop, after)
    edit.set_operands(bits, [opaque, before, fewer, loop])
    edit.set_operands(count, [zero, before, more, loop])
    inside = edit.insert_branch(end, edit.insert(end, Op.IEqual, boolean, more, turns), when=False)
    edit.insert(inside, Op.Store, None, hidden.word(inside, zero), zero)
