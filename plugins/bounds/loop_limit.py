"""Some drivers silently end every loop once an invocation has made so many turns in all.

A test of the loop's own condition does not show it, as the driver takes that to be false. So where
the turns may pass the limit, and only on such a driver, a module runs that ends with one more loop,
of eight turns. If that one is cut, others may have been.

The driver runs a row of a workgroup in groups of eight lanes. Lanes past the row's end take part in
every loop, with ids that no proof allows for, and their turns count too.
"""

from __future__ import annotations

from typing import Any

from spvbuild.analysis.launch.expressions import assumed_by
from spvbuild.analysis.launch.inputs import LOOP_LIMIT
from spvbuild.analysis.launch.polynomials import (
    Number,
    assuming,
    assumptions,
    limits_of,
    size_of,
    tree_of,
)
from spvbuild.analysis.reflection import workgroup_size
from spvbuild.artifact.conditions import Expression, all_of
from spvbuild.artifact.launch import MIN_LOOP_LIMIT
from spvbuild.ir import Editor, Function, Instruction, Module, Op, StorageClass
from spvbuild.ir.model import ACCESS_CHAINS
from spvbuild.ir.operations import UMIN
from spvbuild.ir.types import (
    bits_of,
    length_of,
    steps_of,
    storage_of,
    width_of,
)
from spvbuild.transform.returns import unify_returns
from spvbuild_plugins.bounds.hidden import Hidden
from spvbuild_plugins.bounds.proofs import Prover

_LARGEST_COUNT = 300
_LANES = 8
_UNPROTECTED = (StorageClass.Function, StorageClass.Private, StorageClass.Workgroup)


def count_iterations(function: Function, prover: Prover) -> Number | None:
    """At most how many iterations all the loops of an invocation make, where that is known."""
    if not function.has_loop:
        return 0
    if prover.entry_point is None:
        return None
    ranges, basis = prover.launch
    total = assuming(0, basis)
    counts: dict[Any, Any] = {None: 1}
    for header in (block for block in ranges.flow.order if block.is_loop_header):
        each_time = ranges.induction.most_turns.get(header)
        if each_time is None or size_of(total) > _LARGEST_COUNT:
            return None
        counts[header] = counts[ranges.scopes.loop_around[header]] * each_time
        total = total + counts[header]
    return total


def may_be_cut(function: Function, module: Module, total: Number | None) -> Expression:
    """The launches at which a driver may cut a loop short. `total` is from `count_iterations`."""
    if not function.has_loop:
        return 0
    has_limit = ("<", 0, LOOP_LIMIT)
    if total is None or _has_idle_lanes(function, module):
        return has_limit
    if limits_of(total)[1] <= MIN_LOOP_LIMIT and not assumptions(total):
        return 0
    stays_within = all_of(assumed_by(total), ("<=", tree_of(total), LOOP_LIMIT))
    return all_of(has_limit, ("==", 0, stays_within))


def watch_loops(function: Function, hidden: Hidden, edit: Editor) -> None:
    _clamp_indices(function, edit)
    if _has_idle_lanes(function, edit.module):
        _stop_idle_lanes(function, hidden, edit)
    # One end, outside every loop: the driver runs a loop even for no invocation, and counts it.
    unify_returns(function, edit)
    for end in function.returns():  # It may have none, if it never ends.
        _count_turns(end, hidden, edit)


def _has_idle_lanes(function: Function, module: Module) -> bool:
    rows = (workgroup_size(module, user)[0] for user in function.users if user.op == Op.EntryPoint)
    return any(not isinstance(row, int) or row % _LANES for row in rows)


def _stop_idle_lanes(function: Function, hidden: Hidden, edit: Editor) -> None:
    """An atomic gives them zero, which tells them apart."""
    start, u32 = function.start, edit.int_type()
    zero = edit.constant(u32, 0)
    pointer = hidden.word(start, zero)
    word = edit.insert(start, Op.AtomicOr, u32, pointer, hidden.scope(), zero, zero)
    is_idle = edit.insert(start, Op.IEqual, edit.bool_type(), word, zero)
    edit.rewrite(edit.insert_branch(start, is_idle), Op.Return)


def _clamp_indices(function: Function, edit: Editor) -> None:
    """After a cut, the driver skips any check that repeats the loop's test, but not a minimum.

    It checks buffers itself; past any other array, the process would crash before the report.
    """
    for chain in function.instructions():
        if chain.op in ACCESS_CHAINS and storage_of(chain) in _UNPROTECTED:
            operands = chain.operands[:]
            for position, (type, index) in enumerate(steps_of(chain), 1):
                if bits_of(index) is None and (last := _last_index(type, index.type, chain, edit)):
                    operands[position] = edit.operation(chain, UMIN, index.type, index, last)
            edit.set_operands(chain, operands)


def _last_index(
    array: Instruction, type: Instruction, before: Instruction, edit: Editor
) -> Instruction | None:
    if length := length_of(array):
        return edit.constant(type, min(length, 1 << width_of(type) - 1) - 1)
    if array.op != Op.TypeArray or width_of(array.operands[1].type) != width_of(type):
        return None
    return edit.insert(before, Op.ISub, type, array.operands[1], edit.constant(type, 1))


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
