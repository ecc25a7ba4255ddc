"""Reads a built-in that a module may not have declared."""

from __future__ import annotations

from spvbuild.analysis import memory
from spvbuild.ir import Decoration, Editor, Instruction, Op, StorageClass
from spvbuild.ir.types import pointee_of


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
