"""The start of the tiled function: where each item is, and whether it is in the grid."""

from __future__ import annotations

from functools import partial, reduce

from spvbuild.analysis.memory import built_ins
from spvbuild.ir import BuiltIn, Instruction, Op, StorageClass
from spvbuild.ir.types import pointee_of, scalar_of
from spvbuild_plugins.tiling.code import Code
from spvbuild_plugins.tiling.items import Items
from spvbuild_plugins.tiling.lockstep import Lockstep
from spvbuild_plugins.tiling.steps import Kernel


def place_items(kernel: Kernel, items: Items, code: Code, lockstep: Lockstep) -> None:
    """The steps for the grid's sizes must have been made."""
    edit, made = code.edit, lockstep.made
    u32, boolean = edit.int_type(), edit.bool_type()
    limits = [made[size, Items.FIRST] for size in kernel.grid]
    if kernel.rows:
        limits[0] = width = lockstep.pure(kernel.rows.width)
    is_inside: dict[tuple[int, int], Instruction] = {}
    for axis, id in kernel.ids.items():
        size = edit.constant(u32, items.shape[axis])
        first = code.add(Op.IMul, u32, _own_id(axis, code), size)
        for item in items.along(id.axes):
            made[id, item] = place = code.add(Op.IAdd, u32, first, edit.constant(u32, item[axis]))
            is_inside[axis, item[axis]] = code.add(Op.ULessThan, boolean, place, limits[axis])
    for item in items.along(items.axes):
        tests = [is_inside[axis, item[axis]] for axis in kernel.ids]
        if kernel.rows:
            column, row = (lockstep.value(id, item) for id in kernel.ids.values())
            flat = code.add(Op.IAdd, u32, code.add(Op.IMul, u32, row, width), column)
            made[kernel.rows.id, item] = flat
            tests[1] = code.add(Op.ULessThan, boolean, flat, made[kernel.grid[0], Items.FIRST])
        made[kernel.top.mask, item] = reduce(partial(code.add, Op.LogicalAnd, boolean), tests)


def _own_id(axis: int, code: Code) -> Instruction:
    """Lane by lane, so that the axes which the kernel uses can still be told."""
    edit = code.edit
    variable = built_ins(edit.module, BuiltIn.GlobalInvocationId)[0]
    lane = scalar_of(pointee_of(variable))
    edit.use_in_entry_point(variable, code.block.function)
    type = edit.pointer_type(StorageClass.Input, lane)
    pointer = code.add(Op.AccessChain, type, variable, edit.constant(edit.int_type(), axis))
    return code.add(Op.Load, lane, pointer)
