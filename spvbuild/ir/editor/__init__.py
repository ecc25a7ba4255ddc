"""The one way to change a module."""

from __future__ import annotations

from typing import Any

from spvbuild.ir.editor.blocks import BlockEditor
from spvbuild.ir.editor.declarations import DeclarationEditor
from spvbuild.ir.model import Function, Instruction
from spvbuild.ir.names import Op, StorageClass
from spvbuild.ir.operations import GLSL, glsl_function


class Editor(DeclarationEditor, BlockEditor):
    """Every edit: of instructions, of declarations and of blocks. Those here span two."""

    def operation(
        self, before: Instruction, operation: int, type: Instruction, *operands: Any
    ) -> Instruction:
        """Like `insert`, for an opcode or a GLSL function from `ir.operations`."""
        function = glsl_function(operation)
        if function is None:
            return self.insert(before, operation, type, *operands)
        return self.insert(
            before, Op.ExtInst, type, self.instruction_set(GLSL), function, *operands
        )

    def local_variable(
        self, function: Function, type: Instruction, *initial: Instruction
    ) -> Instruction:
        storage = StorageClass.Function
        pointer = self.pointer_type(storage, type)
        return self.insert(function.entry.next, Op.Variable, pointer, storage, *initial)
