"""What each storage class can hold."""

from __future__ import annotations

from spvbuild.analysis import memory
from spvbuild.analysis.validity.signatures.wants import ANY_CONSTANTS
from spvbuild.analysis.validity.subject import Faults, Subject, named
from spvbuild.analysis.validity.types import HANDLES, HOLD_NO_DATA, is_block
from spvbuild.ir import OUTSIDE, Decoration, Instruction, Op, StorageClass
from spvbuild.ir.grammar import enum_name, opcodes_in
from spvbuild.ir.types import pointee_of, storage_of

BUFFERS = named(StorageClass, "Uniform StorageBuffer PushConstant")
INTERFACE = named(StorageClass, "Input Output")
UNSHARED = named(StorageClass, "Private Function")
_BOUND = named(StorageClass, "Uniform StorageBuffer UniformConstant")
_INITIALIZED = named(StorageClass, "Output Private Function Workgroup")
_ONLY_POINTED_TO = named(StorageClass, "Image PhysicalStorageBuffer")
_WRITES = opcodes_in("Atomic") - {Op.AtomicLoad} | {Op.Store, Op.CopyMemory}
_RESOURCES = HANDLES | {Op.TypeTensorARM}


def faults(subject: Subject) -> Faults:
    for variable in subject.variables:
        storage = storage_of(variable)
        if (variable.block is OUTSIDE) == (storage == StorageClass.Function):
            yield variable, "must be in a function exactly if its storage class is Function"
        if variable.block is not OUTSIDE and not _is_at_the_top(variable):
            yield variable, "comes after other code of its function"
        if problem := _type_problem(variable, subject):
            yield (
                variable,
                f"is in the storage class {enum_name('StorageClass', storage)}, {problem}",
            )
        if not all(_can_initialize(storage, value) for value in variable.operands[1:]):
            yield variable, "cannot have that initializer"
        is_uniform = storage == StorageClass.Uniform and not memory.is_storage_buffer(variable)
        for user, pointer in memory.final_uses(variable) if is_uniform else ():
            if user.op in _WRITES and user.operands[0] is pointer:
                yield user, "writes to a uniform buffer"
        is_bound = variable.is_decorated(Decoration.Binding)
        is_from_heap = variable.is_decorated(Decoration.BuiltIn)
        if is_bound != variable.is_decorated(Decoration.DescriptorSet) or (
            storage in _BOUND and not is_bound and not is_from_heap
        ):
            yield variable, "needs both a descriptor set and a binding"


def _is_at_the_top(variable: Instruction) -> bool:
    before = variable.previous
    while before.op == Op.ExtInst and before.operands[0].operands[0].startswith("NonSemantic."):
        before = before.previous
    return before.op in (Op.Label, Op.Variable, Op.UntypedVariableKHR)


def _can_initialize(storage: int, value: Instruction) -> bool:
    if storage == StorageClass.Workgroup:
        return value.op == Op.ConstantNull
    is_fixed = value.op in ANY_CONSTANTS or (value.op == Op.Variable and value.block is OUTSIDE)
    return storage in _INITIALIZED and is_fixed


def _type_problem(variable: Instruction, subject: Subject) -> str | None:
    storage, type = storage_of(variable), pointee_of(variable)
    each = memory.resource_type(variable)
    is_one_or_a_row = type is each or type.operands[0] is each
    if storage in _ONLY_POINTED_TO:
        return "which has no variables"
    if type.op in HOLD_NO_DATA and variable.users:
        return "but its type holds no data"
    if storage == StorageClass.UniformConstant and not (each.op in _RESOURCES and is_one_or_a_row):
        return "which holds an image or a sampler, or an array of them"
    if storage in BUFFERS:
        is_new, is_old = map(each.is_decorated, (Decoration.Block, Decoration.BufferBlock))
        if is_new == is_old or (is_old and storage != StorageClass.Uniform):
            return "but its type is not decorated Block"
        if not is_one_or_a_row or (storage == StorageClass.PushConstant and type is not each):
            return "which does not hold such an array"
    if type.op == Op.TypeRuntimeArray:
        if storage not in _BOUND or not subject.has("RuntimeDescriptorArray"):
            return "and an array of no length is only for descriptors, with RuntimeDescriptorArray"
    elif subject.holds(type, Op.TypeRuntimeArray) and not (
        memory.is_storage_buffer(variable) and is_block(each)
    ):
        return "but only a storage buffer can hold a runtime array"
    if subject.holds(type, Op.TypeBool) and storage in INTERFACE:
        is_built_in = variable.is_decorated(Decoration.BuiltIn) or each.is_decorated(
            Decoration.BuiltIn, 0
        )
        return None if is_built_in else "which holds no bool"
    if subject.holds(type, Op.TypeCooperativeMatrixKHR) and storage not in UNSHARED:
        return "which holds no cooperative matrix"
    return None
