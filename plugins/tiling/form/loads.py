"""Narrows, removes and moves loads, which is safe because invocations are independent."""

from __future__ import annotations

from spvbuild.analysis import memory
from spvbuild.analysis.loops import Loops
from spvbuild.ir import Instruction, Op
from spvbuild.ir.types import NUMBERS, lanes_of, part_type, scalar_of, storage_of
from spvbuild_plugins.tiling.form.kernel import Kernel, Loop, MaskedBlock
from spvbuild_plugins.tiling.form.legality import ACCESSES
from spvbuild_plugins.tiling.form.scratch import Scratch, binding_of

_MAX_HOISTED = 12
"""The most components that an item holds in registers through one loop."""


def split_aggregates(scratch: Scratch) -> None:
    """Splits `Body b = bodies[j]` into a load of each member that is used, which can be staged."""
    edit = scratch.edit
    pending = [each for each in scratch.function.instructions() if each.op == Op.Load]
    for load in pending:
        root, path = memory.path_of(load.operands[0])
        if load.type.op not in (Op.TypeStruct, Op.TypeArray) or not memory.binding_of(root):
            continue
        copies = [user for user in load.users if user.op == Op.CopyLogical]
        users = [user for each in (load, *copies) for user in each.users if user not in copies]
        if any(user.op != Op.CompositeExtract for user in users):
            continue
        for user in users:
            _, index, *rest = user.operands
            type = part_type(load.type, index)
            pointer = edit.pointer_type(storage_of(root), type)
            chain = scratch.new(load, Op.AccessChain, root, *path, index, type=pointer)
            pending.append(part := edit.insert(load, Op.Load, type, chain))
            edit.set_line(part, load.line)
            if rest:
                edit.set_operands(user, [part, *rest])
            elif user.type is type:
                edit.replace(user, part)
            else:
                edit.rewrite(user, Op.CopyLogical, part)


def forward_stores(scratch: Scratch) -> None:
    """Replaces a load of what the same block has just stored by the stored value."""
    for block in scratch.function.blocks:
        last: dict[object, Instruction] = {}
        for inst in (each for each in block.instructions() if each.op in ACCESSES):
            store = last.get(binding := binding_of(inst))
            if inst.op != Op.Load:
                last[binding] = inst
            elif store and store.op == Op.Store and store.operands[0] is inst.operands[0]:
                scratch.edit.replace(inst, store.operands[1])


def merge_repeated(scratch: Scratch, loops: Loops) -> None:
    """Merges repeated loads, as in `if (a[k] > top) top = a[k];`, which then shows a maximum."""
    first: dict[tuple[object, Instruction], Instruction] = {}
    for block in filter(loops.innermost.get, loops.cfg.order):
        for load in block.instructions():
            if load.op == Op.Load and scratch.never_changes(load):
                earlier = first.setdefault((loops.innermost[block], load.operands[0]), load)
                if earlier is not load and loops.cfg.dominates(earlier.block, block):
                    scratch.edit.replace(load, earlier)


def hoist_invariants(kernel: Kernel) -> None:
    """Moves a load that is the same in every iteration ahead of its outermost such loop."""
    for loop in kernel.top.inner():
        nest, room = (loop, *loop.inner()), _MAX_HOISTED
        varying = sum(each.bit + sum(each.phi_bits.values()) for each in nest)
        for block in (block for each in nest for block in each.blocks()):
            for load in [inst for inst in block.insts if inst in kernel.loads]:
                is_number = scalar_of(load.type).op in NUMBERS and lanes_of(load.type) <= room
                is_invariant = is_number and not kernel.deps(load) & varying
                if is_invariant and kernel.can_speculate(load, loop, 0):
                    room -= lanes_of(load.type)
                    block.insts.remove(load)
                    loop.hoisted.append(load)


def sink_past_loops(top: Loop) -> None:
    """Sinks a load such as that of `c` in `c[y, x] += a[y] @ b[:, x]`, to free its register."""
    for before, loop, after in zip(top.body, top.body[1:], top.body[2:], strict=False):
        if not (
            isinstance(before, MaskedBlock)
            and isinstance(loop, Loop)
            and isinstance(after, MaskedBlock)
        ):
            continue
        passed, later = before.insts + loop.insts(), set(after.insts)
        if before.mask != after.mask or any(s.op in ACCESSES - {Op.Load} for s in passed):
            continue
        for inst in before.insts[::-1]:
            if inst.users and later.issuperset(inst.users) and not _controls_flow(inst, top):
                before.insts.remove(inst)
                after.insts.insert(0, inst)
                later.add(inst)


def _controls_flow(value: Instruction, top: Loop) -> bool:
    """Whether a mask or a trip count needs the value. Neither is among its users."""
    loops = [top, *top.inner()]
    tests = (test for loop in loops for part in loop.body for test, _ in part.mask)
    return value in tests or any(loop.trips is value for loop in loops)
