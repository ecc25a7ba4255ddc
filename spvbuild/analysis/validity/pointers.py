"""Logical pointers: without a capability, each one's variable is known at build."""

from __future__ import annotations

from spvbuild.analysis.validity.subject import Faults, Subject, named
from spvbuild.analysis.validity.variables import UNSHARED
from spvbuild.ir import Decoration, Instruction, Op, StorageClass
from spvbuild.ir.model import ACCESS_CHAINS
from spvbuild.ir.types import pointee_of, storage_of

_VARIABLE_POINTERS = {
    StorageClass.StorageBuffer: "VariablePointersStorageBuffer",
    StorageClass.Workgroup: "VariablePointers",
}
_DERIVE = ACCESS_CHAINS | named(Op, "Variable CopyObject ImageTexelPointer Undef")
_CHOOSE = named(Op, "Select Phi FunctionCall Load ConstantNull PtrAccessChain")
_COMPARE = named(Op, "PtrEqual PtrNotEqual PtrDiff")
_PASSED = UNSHARED | named(StorageClass, "UniformConstant Workgroup TileImageEXT")
_WHOLE_OBJECTS = named(Op, "Variable FunctionParameter")


def faults(subject: Subject) -> Faults:
    for instruction in subject.core_instructions:
        for storage in _varying(instruction, subject):
            if storage not in _VARIABLE_POINTERS:
                yield (
                    instruction,
                    "varies a pointer into neither a storage buffer nor shared memory",
                )
            yield from subject.require(instruction, _VARIABLE_POINTERS[storage])
        if problem := _problem(instruction, subject):
            yield instruction, problem


def _is_logical(value: Instruction) -> bool:
    is_pointer = value.type.op == Op.TypePointer
    return is_pointer and storage_of(value) != StorageClass.PhysicalStorageBuffer


def _held_by(variable: Instruction, subject: Subject) -> list[int]:
    """The storage classes of the logical pointers in it."""
    held = (
        storage for op, storage in subject.kinds_in(pointee_of(variable)) if op == Op.TypePointer
    )
    return sorted(set(held) - {StorageClass.PhysicalStorageBuffer})


def _varying(instruction: Instruction, subject: Subject) -> list[int]:
    """The storage class of each variable pointer that it needs."""
    op, operands = instruction.op, instruction.operands
    if op == Op.Variable:
        return _held_by(instruction, subject)
    pointers = [instruction] if op in _CHOOSE else operands[:1] if op in _COMPARE else []
    if op == Op.FunctionCall:
        pointers += [each for each in operands[1:] if _is_logical(each) and not _is_passable(each)]
    return [storage_of(pointer) for pointer in pointers if _is_logical(pointer)]


def _is_passable(pointer: Instruction) -> bool:
    storage = storage_of(pointer)
    is_whole = pointer.op in _WHOLE_OBJECTS or storage == StorageClass.UniformConstant
    return is_whole and storage in _PASSED


def _problem(instruction: Instruction, subject: Subject) -> str | None:
    op, operands = instruction.op, instruction.operands
    if _is_logical(instruction) and op not in _DERIVE and op not in _CHOOSE:
        return "cannot give a pointer"
    if op == Op.Variable and _held_by(instruction, subject) and operands[0] not in UNSHARED:
        return "holds a pointer, and is shared"
    if op == Op.Bitcast and _is_logical(operands[0]):
        return "reads the bits of a pointer that is no address"
    is_stepped = op == Op.PtrAccessChain and storage_of(instruction) != StorageClass.Workgroup
    if is_stepped and not operands[0].type.is_decorated(Decoration.ArrayStride):
        return "steps a pointer whose type has no ArrayStride"
    return None
