"""Reads a built-in that a module may not have declared."""

from __future__ import annotations

from spvbuild.analysis import memory
from spvbuild.ir import BuiltIn, Decoration, Editor, ExecutionModel, Instruction, Op, StorageClass
from spvbuild.ir.types import pointee_of, scalar_of


def load_built_in(kind: int, components: int, before: Instruction, edit: Editor) -> Instruction:
    variable = next(iter(memory.built_ins(edit.module, kind)), None)
    if variable is None:
        type = edit.vector_type(edit.int_type(), components)
        variable = edit.global_variable(StorageClass.Input, type, None)
        edit.decorate(variable, Decoration.BuiltIn, kind)
    for point in edit.module.entry_points:
        if variable not in point.operands and before.block.function in memory.functions_of(point):
            edit.set_operands(point, [*point.operands, variable])
    return edit.insert(before, Op.Load, pointee_of(variable), variable)


def opaque_zero(before: Instruction, edit: Editor) -> Instruction:
    """A `u32`. No launch has 2**31 workgroups along z, which a driver's compiler does not know.

    Only a compute shader has that count, so a function that another stage calls gets a plain zero.
    """
    others = (p for p in edit.module.entry_points if p.operands[0] != ExecutionModel.GLCompute)
    if any(before.block.function in memory.functions_of(point) for point in others):
        return edit.constant(edit.int_type(), 0)
    counts, u32 = load_built_in(BuiltIn.NumWorkgroups, 3, before, edit), edit.int_type()
    depth = edit.insert(before, Op.CompositeExtract, scalar_of(counts.type), counts, 2)
    return edit.insert(before, Op.ShiftRightLogical, u32, depth, edit.constant(u32, 31))
