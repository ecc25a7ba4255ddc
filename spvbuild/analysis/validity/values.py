"""Values whose use is restricted: pointers, narrow numbers, images and composites."""

from __future__ import annotations

from spvbuild.analysis import memory
from spvbuild.analysis.validity.subject import Faults, Subject, named
from spvbuild.analysis.validity.types import HANDLES
from spvbuild.analysis.validity.variables import UNSHARED
from spvbuild.ir import Decoration, Instruction, Op, StorageClass
from spvbuild.ir.model import ACCESS_CHAINS
from spvbuild.ir.types import SCALARS, lanes_of, pointee_of, scalar_of, storage_of

_VARIABLE_POINTERS = {
    StorageClass.StorageBuffer: "VariablePointersStorageBuffer",
    StorageClass.Workgroup: "VariablePointers",
}
_MAKE_POINTERS = ACCESS_CHAINS | named(Op, "Variable CopyObject ImageTexelPointer Undef")
_CHOOSE_POINTERS = named(Op, "Select Phi FunctionCall Load ConstantNull PtrAccessChain")
_COMPARE_POINTERS = named(Op, "PtrEqual PtrNotEqual PtrDiff")
_PASSED = UNSHARED | named(StorageClass, "UniformConstant Workgroup TileImageEXT")
_WHOLE_OBJECTS = named(Op, "Variable FunctionParameter")
_CONVERSIONS = named(Op, "UConvert SConvert FConvert CopyObject")
_NARROW_STORAGE = {
    StorageClass.StorageBuffer: "StorageBuffer{}BitAccess",
    StorageClass.Uniform: "UniformAndStorageBuffer{}BitAccess",
    StorageClass.PushConstant: "StoragePushConstant{}",
    StorageClass.Workgroup: "WorkgroupMemoryExplicitLayout{}BitAccessKHR",
}
_COMPOSITES = named(Op, "TypeVector TypeMatrix TypeArray TypeStruct")


def faults(subject: Subject) -> Faults:
    for instruction in (*subject.module.globals, *subject.body):
        if instruction.op < Op.PtrDiff + 1:
            yield from _pointer_faults(instruction, subject)
            yield from _composite_faults(instruction, subject)
        if subject.stored_only and instruction.op < Op.PtrDiff:
            yield from _narrow_faults(instruction, subject)


def _is_logical(type: Instruction) -> bool:
    return type.op == Op.TypePointer and type.operands[0] != StorageClass.PhysicalStorageBuffer


def _varying(user: Instruction, pointer_type: Instruction, subject: Subject) -> Faults:
    """For a pointer whose variable is not known at build."""
    if (needed := _VARIABLE_POINTERS.get(pointer_type.operands[0])) is None:
        yield user, "needs a variable pointer, and only storage buffers and shared memory have them"
    else:
        yield from subject.require(user, needed)


def _pointer_faults(instruction: Instruction, subject: Subject) -> Faults:
    op, type = instruction.op, instruction.type
    if _is_logical(type) and op not in _MAKE_POINTERS:
        if op not in _CHOOSE_POINTERS:
            yield instruction, "cannot give a pointer"
        yield from _varying(instruction, type, subject)
    if op == Op.Variable and _is_logical(held := memory.resource_type(instruction)):
        if storage_of(instruction) not in UNSHARED:
            yield instruction, "holds a pointer, and is shared"
        yield from _varying(instruction, held, subject)
    if op in _COMPARE_POINTERS and _is_logical(instruction.operands[0].type):
        yield from _varying(instruction, instruction.operands[0].type, subject)
    if op == Op.Bitcast and _is_logical(instruction.operands[0].type):
        yield instruction, "reads the bits of a pointer that is no address"
    is_stepped = op == Op.PtrAccessChain and storage_of(instruction) != StorageClass.Workgroup
    if is_stepped and not instruction.operands[0].type.is_decorated(Decoration.ArrayStride):
        yield instruction, "steps a pointer whose type has no ArrayStride"
    for argument in instruction.operands[1:] if op == Op.FunctionCall else ():
        if _is_logical(argument.type):
            storage = storage_of(argument)
            is_whole = argument.op in _WHOLE_OBJECTS or storage == StorageClass.UniformConstant
            if storage not in _PASSED or not is_whole:
                yield from _varying(instruction, argument.type, subject)


def _composite_faults(instruction: Instruction, subject: Subject) -> Faults:
    op, type, operands = instruction.op, instruction.type, instruction.operands
    if op in (Op.Load, Op.CompositeConstruct) and Op.TypeRuntimeArray in subject.kinds_in(type):
        yield instruction, "gives a runtime array, which is no value"
    if op in (Op.CompositeConstruct, Op.ConstantComposite, Op.SpecConstantComposite):
        is_single = len(operands) == 1 and (
            (type.op == Op.TypeVector and lanes_of(type) > 1) or type.op == Op.TypeMatrix
        )
        if is_single or (type.op not in _COMPOSITES and type.op < Op.PtrDiff):
            yield instruction, "does not make a composite of parts"
        if type.op == Op.TypeCooperativeMatrixKHR and len(operands) != 1:
            yield instruction, "must fill a cooperative matrix with one number"
    if op in (Op.CompositeExtract, Op.CompositeInsert) and isinstance(operands[-1], Instruction):
        yield instruction, "has no index"
    if op == Op.Select and subject.module.version < (1, 4) and type.op != Op.TypePointer:
        is_plain = scalar_of(type).op in SCALARS and lanes_of(type) == lanes_of(operands[0].type)
        if not is_plain and type.op < Op.PtrDiff:
            yield instruction, "needs SPIR-V 1.4 to choose a whole composite"
    if not subject.has("BindlessTextureNV"):
        if op == Op.Select and type.op in HANDLES:
            yield instruction, "chooses an image or a sampler"
        if op == Op.Store and subject.kinds_in(operands[1].type) & HANDLES:
            yield instruction, "stores an image or a sampler"
    for user in instruction.users if op == Op.SampledImage else ():
        if user.block is not instruction.block or user.op in (Op.Phi, Op.Select, Op.FunctionCall):
            yield instruction, "is used by other than an image instruction in its block"


def _narrow_faults(instruction: Instruction, subject: Subject) -> Faults:
    op, type = instruction.op, instruction.type
    if op == Op.Variable:
        for kind in subject.kinds_in(pointee_of(instruction)) & subject.stored_only:
            assert isinstance(kind, tuple)
            storage = storage_of(instruction)
            if memory.is_storage_buffer(instruction):
                storage = StorageClass.StorageBuffer
            if storage in (StorageClass.Input, StorageClass.Output) and kind[1] == 16:
                yield from subject.require(instruction, "StorageInputOutput16")
            elif storage in _NARROW_STORAGE:
                yield from subject.require(instruction, _NARROW_STORAGE[storage].format(kind[1]))
            elif storage in UNSHARED:
                yield instruction, _NO_ARITHMETIC
    elif subject.kinds_in(type) & subject.stored_only:
        is_moved = op in _CONVERSIONS or (op == Op.Load and type.op <= Op.TypeMatrix)
        if not is_moved or any(
            u.op != Op.Store and u.op not in _CONVERSIONS for u in instruction.users
        ):
            yield instruction, _NO_ARITHMETIC


_NO_ARITHMETIC = "has 8 or 16 bits, and more is done with it than its capability allows"
