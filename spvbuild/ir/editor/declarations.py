"""Declares what is outside functions: types, constants, variables and entry points."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from spvbuild.ir.editor.instructions import InstructionEditor
from spvbuild.ir.grammar import opcodes_in
from spvbuild.ir.model import (
    NO_TYPE,
    Function,
    Instruction,
    Module,
)
from spvbuild.ir.names import ExecutionModel, Op
from spvbuild.ir.types import CONSTANTS, SCALARS, lanes_of, scalar_of, width_of

_SHARED = (opcodes_in("Type-Declaration") | CONSTANTS | {Op.Undef}) - {
    Op.TypeStruct,
    Op.TypeForwardPointer,
}
"""Globals that are the same thing whenever their operands are."""
_NULLABLE = SCALARS | {Op.TypeVector, Op.TypeMatrix, Op.TypeArray, Op.TypeStruct}
_NULLABLE |= {Op.TypeCooperativeMatrixKHR}
_UNIQUE = opcodes_in("Type-Declaration") - {Op.TypeArray, Op.TypeRuntimeArray, Op.TypePointer}
_UNIQUE -= {Op.TypeStruct, Op.TypeUntypedPointerKHR}
"""Types that may be declared only once, however they are decorated."""


def _is_plain(found: Instruction) -> bool:
    return not found.decorations or found.op in _UNIQUE


class DeclarationEditor(InstructionEditor):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._shared: dict[tuple[Any, ...], Instruction] = {}
        for found in module.globals:
            if found.op in _SHARED and _is_plain(found):
                self._shared.setdefault((found.op, found.type, *found.operands), found)

    def declare(self, op: int, type: Instruction | None, *operands: Any) -> Instruction:
        """The global with these operands: a type or constant is reused, anything else is new."""
        found = self.find(op, type, *operands)
        if found is None:
            found = self.declare_new(op, type, *operands)
            if op in _SHARED:
                self._shared[(op, found.type, *operands)] = found
        return found

    def declare_new(self, op: int, type: Instruction | None, *operands: Any) -> Instruction:
        """A global of its own, such as an array type that is about to get a stride."""
        made = self._create(op, type, operands)
        self.module.globals[made] = None
        return made

    def find(self, op: int, type: Instruction | None, *operands: Any) -> Instruction | None:
        """The first plain type or constant with these operands, if there is one."""
        found = self._shared.get((op, type or NO_TYPE, *operands))
        return None if found is None or found.erased or not _is_plain(found) else found

    def bool_type(self) -> Instruction:
        return self.declare(Op.TypeBool, None)

    def int_type(self, width: int = 32, signed: bool = False) -> Instruction:
        return self.declare(Op.TypeInt, None, width, int(signed))

    def vector_type(self, scalar: Instruction, lanes: int) -> Instruction:
        """With one lane, the scalar itself."""
        return scalar if lanes == 1 else self.declare(Op.TypeVector, None, scalar, lanes)

    def pointer_type(self, storage: int, pointee: Instruction) -> Instruction:
        return self.declare(Op.TypePointer, None, storage, pointee)

    def constant(self, type: Instruction, bits: int | Sequence[int]) -> Instruction:
        """A scalar or vector with these bits, wrapped to fit. One number fills every lane."""
        if not isinstance(bits, int) or type.op == Op.TypeVector:
            lanes = [bits] * lanes_of(type) if isinstance(bits, int) else bits
            parts = [self.constant(scalar_of(type), lane) for lane in lanes]
            if type.op != Op.TypeVector:
                return parts[0]
            return self.declare(Op.ConstantComposite, type, *parts)
        if type.op == Op.TypeBool:
            return self.declare(Op.ConstantTrue if bits & 1 else Op.ConstantFalse, type)
        return self.declare(Op.Constant, type, bits & ((1 << width_of(type)) - 1))

    def has_zero(self, type: Instruction) -> bool:
        """Whether `zero` works for it: not for handles and pointers."""
        pending, seen = [type], {type}
        while pending:
            part = pending.pop()
            if part.op not in _NULLABLE:
                return False
            inner = {o for o in part.references() if o.type is NO_TYPE} - seen
            pending += inner
            seen |= inner
        return True

    def zero(self, type: Instruction) -> Instruction:
        is_plain = scalar_of(type).op in SCALARS
        return self.constant(type, 0) if is_plain else self.declare(Op.ConstantNull, type)

    def undefined(self, type: Instruction) -> Instruction:
        return self.declare(Op.Undef, type)

    def global_variable(self, storage: int, type: Instruction, name: str | None) -> Instruction:
        variable = self.declare(Op.Variable, self.pointer_type(storage, type), storage)
        variable.name = name
        return variable

    def use_in_entry_point(self, variable: Instruction, function: Function) -> None:
        """From SPIR-V 1.4 on, an entry point lists every global variable that it uses."""
        for point in list(function.users) if self.module.version >= (1, 4) else ():
            if point.op == Op.EntryPoint and variable not in point.operands:
                self.set_operands(point, [*point.operands, variable])

    def instruction_set(self, name: str) -> Instruction:
        for found in self.module.imports:
            if found.operands == [name]:
                return found
        self.module.imports.append(self._create(Op.ExtInstImport, None, [name]))
        return self.module.imports[-1]

    def string(self, text: str) -> Instruction:
        """For an extended instruction's operand."""
        found = self.find(Op.String, None, text)
        if found is None:
            found = self._shared[Op.String, NO_TYPE, text] = self._create(Op.String, None, [text])
            self.module.debug.append(found)
        return found

    def add_entry_point(self, function: Function, name: str, *interface: Instruction) -> None:
        """A compute shader's."""
        operands = [ExecutionModel.GLCompute, function, name, *interface]
        self.module.entry_points.append(self._create(Op.EntryPoint, None, operands))

    def add_execution_mode(self, function: Function, mode: int, *operands: int) -> None:
        made = self._create(Op.ExecutionMode, None, [function, mode, *operands])
        self.module.execution_modes.append(made)

    def set_capability(self, capability: int, needed: bool = True) -> None:
        if needed != (capability in self.module.capabilities):
            others = [found for found in self.module.capabilities if found != capability]
            self.module.capabilities = others + [capability] * needed
            self.changes += 1

    def set_extension(self, extension: str, needed: bool = True) -> None:
        if needed != (extension in self.module.extensions):
            others = [found for found in self.module.extensions if found != extension]
            self.module.extensions = others + [extension] * needed
            self.changes += 1
