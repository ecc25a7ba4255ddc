"""How memory and images are accessed: scopes, semantics, and the operands behind a mask."""

from __future__ import annotations

from spvbuild.analysis.validity.operations import unmet
from spvbuild.analysis.validity.signatures.images import OPTIONAL, image_of
from spvbuild.analysis.validity.signatures.memory import SHARED
from spvbuild.analysis.validity.signatures.wants import CONSTANT, WORD
from spvbuild.analysis.validity.subject import Faults, Subject, named, needs_of
from spvbuild.ir import Instruction, Op, StorageClass
from spvbuild.ir.grammar import ENUM_NAMES, FORMS, enum_name, opcodes_in, operand_kinds, set_bits
from spvbuild.ir.names import Dim, ImageOperands, MemoryAccess, Scope
from spvbuild.ir.names import MemorySemantics as Semantics
from spvbuild.ir.types import bits_of, storage_of, width_of

_ATOMICS, _IMAGES, _SUBGROUP = opcodes_in("Atomic"), opcodes_in("Image"), opcodes_in("Non-Uniform")
_WITH_MASKS_OR_SCOPES = {
    op
    for op, form in FORMS.items()
    if any(kind.startswith(("IdScope", "MemoryAccess", "ImageOperands")) for kind in form.operands)
}
_ACQUIRES = Semantics.Acquire | Semantics.AcquireRelease
_RELEASES = Semantics.Release | Semantics.AcquireRelease
_ORDERINGS = _ACQUIRES | _RELEASES | Semantics.SequentiallyConsistent
_MEMORIES = sum(named(Semantics, "UniformMemory WorkgroupMemory ImageMemory OutputMemory"))
_STORES = named(Op, "Store CooperativeMatrixStoreKHR")
_LOADS = named(Op, "Load CooperativeMatrixLoadKHR")
_FLOAT_ATOMICS = {
    Op.AtomicFAddEXT: "AtomicFloat{}AddEXT",
    Op.AtomicFMinEXT: "AtomicFloat{}MinMaxEXT",
    Op.AtomicFMaxEXT: "AtomicFloat{}MinMaxEXT",
}
_STORAGE_IMAGES = {Dim.Dim1D: "Image1D", Dim.Buffer: "ImageBuffer"}
_WITHOUT_FORMAT = {
    Op.ImageRead: "StorageImageReadWithoutFormat",
    Op.ImageWrite: "StorageImageWriteWithoutFormat",
}
_ATOMIC_FORMATS = ("R32f", "R32i", "R32ui", "R64i", "R64ui")


def faults(subject: Subject) -> Faults:
    for instruction in subject.body:
        op, operands = instruction.op, instruction.operands
        if op in _WITH_MASKS_OR_SCOPES:
            for at, (kind, _) in zip(
                range(len(operands)), operand_kinds(op, operands), strict=False
            ):
                if kind in _OPERAND_RULES:
                    yield from _OPERAND_RULES[kind](instruction, at, subject)
        if op in _ATOMICS:
            yield from _atomic_faults(instruction, subject)
        elif op in _IMAGES or op == Op.ImageTexelPointer:
            yield from _image_faults(instruction, subject)
        elif op in _LOADS or op in _STORES:
            is_address = storage_of(operands[0]) == StorageClass.PhysicalStorageBuffer
            mask = next((each for each in operands if isinstance(each, int)), 0)
            if is_address and not mask & MemoryAccess.Aligned and op in (Op.Load, Op.Store):
                yield instruction, "goes through an address, and is not Aligned"


def _number_faults(instruction: Instruction, value: Instruction, subject: Subject) -> Faults:
    may_be_specialized = subject.has("CooperativeMatrixKHR CooperativeMatrixNV")
    is_known = value.op == Op.Constant or (may_be_specialized and CONSTANT.holds(value, ()))
    if not is_known or not WORD.holds(value, ()):
        yield instruction, "has a scope or memory semantics that is no constant of 32 bits"


def _scope_faults(instruction: Instruction, at: int, subject: Subject) -> Faults:
    op, value = instruction.op, instruction.operands[at]
    yield from _number_faults(instruction, value, subject)
    if (scope := bits_of(value)) is None:
        return
    is_for_memory = op in _ATOMICS or op == Op.MemoryBarrier or at > 0
    if op == Op.ReadClockKHR:
        allowed = {Scope.Device, Scope.Subgroup}
    elif is_for_memory:
        allowed = set(ENUM_NAMES["Scope"]) - {Scope.CrossDevice}
    else:
        allowed = {Scope.Subgroup} if op in _SUBGROUP else {Scope.Subgroup, Scope.Workgroup}
    if scope not in allowed:
        yield instruction, f"has a scope or memory semantics that Vulkan lacks: the scope {scope}"
    yield from subject.require(
        instruction, " ".join(needs_of("Scope", scope).capabilities) or "Shader"
    )
    if is_for_memory and scope == Scope.Device and subject.has("VulkanMemoryModel"):
        yield from subject.require(instruction, "VulkanMemoryModelDeviceScope")


def _semantics_faults(instruction: Instruction, at: int, subject: Subject) -> Faults:
    value = instruction.operands[at]
    yield from _number_faults(instruction, value, subject)
    if (bits := bits_of(value)) is None:
        return
    if bits >= Semantics.OutputMemory:
        yield from subject.require(instruction, "VulkanMemoryModel")
    if problem := _semantics_problem(instruction, at, bits, subject):
        yield instruction, f"has a scope or memory semantics that Vulkan lacks: {problem}"


def _semantics_problem(
    instruction: Instruction, at: int, bits: int, subject: Subject
) -> str | None:
    op, ordering = instruction.op, bits & _ORDERINGS
    only_reads = op == Op.AtomicLoad or (op == Op.AtomicCompareExchange and at == 3)
    rules = {
        "a bit that has no meaning": bits >> 16,
        "two orderings": ordering.bit_count() > 1,
        "sequential consistency": ordering == Semantics.SequentiallyConsistent
        and (op in (Op.AtomicLoad, Op.AtomicStore) or subject.has("VulkanMemoryModel")),
        "a load that releases": only_reads and bits & _RELEASES,
        "a store that acquires": op == Op.AtomicStore and bits & _ACQUIRES,
        "a barrier with no ordering": op == Op.MemoryBarrier and not ordering,
        "a barrier for no memory": op not in _ATOMICS and ordering and not bits & _MEMORIES,
        "a failed exchange that is ordered more than a good one": op == Op.AtomicCompareExchange
        and at == 3
        and ordering
        and bits_of(instruction.operands[2]) == 0,
        "a volatile barrier": bits & Semantics.Volatile and op not in _ATOMICS,
        "MakeAvailable with no release": bits & Semantics.MakeAvailable and not bits & _RELEASES,
        "MakeVisible with no acquire": bits & Semantics.MakeVisible and not bits & _ACQUIRES,
        "an ordering for one invocation": ordering
        and bits_of(instruction.operands[at - 1]) == Scope.Invocation,
    }
    return next((words for words, is_broken in rules.items() if is_broken), None)


def _memory_mask_faults(instruction: Instruction, at: int, subject: Subject) -> Faults:
    op, (pointer, *_), mask = instruction.op, instruction.operands, instruction.operands[at]
    available, visible = MemoryAccess.MakePointerAvailable, MemoryAccess.MakePointerVisible
    if mask & MemoryAccess.Aligned and instruction.operands[at + 1].bit_count() != 1:
        yield instruction, "has an alignment that is no power of two"
    if (op in _LOADS and mask & available) or (op in _STORES and mask & visible):
        yield instruction, "makes a load available, or a store visible"
    if mask & MemoryAccess.NonPrivatePointer:
        if pointer.type.op == Op.TypePointer and not SHARED.holds(pointer, ()):
            yield instruction, "has NonPrivatePointer for private memory"
    elif mask & (available | visible):
        yield instruction, "lacks NonPrivatePointer"


def _image_mask_faults(instruction: Instruction, at: int, subject: Subject) -> Faults:
    mask, *given = instruction.operands[at:]
    row = [instruction, *instruction.operands]
    wants = [(bit, want) for bit in set_bits(mask) for want in OPTIONAL.get(bit, ())]
    if found := unmet([want for _, want in wants], given, row):
        name = enum_name("ImageOperands", wants[found[0]][0])
        yield instruction, f"has the wrong {name}: it must be {found[1].words}"
    name = FORMS[instruction.op].name
    if "ExplicitLod" in name and not mask & (ImageOperands.Lod | ImageOperands.Grad):
        yield instruction, "has neither Lod nor Grad"
    if mask & (ImageOperands.Lod | ImageOperands.Bias) and not ("Lod" in name or "Fetch" in name):
        yield from subject.require(instruction, _LEVELS_ANYWHERE)
    is_ordered = mask & (ImageOperands.MakeTexelAvailable | ImageOperands.MakeTexelVisible)
    if is_ordered and not mask & ImageOperands.NonPrivateTexel:
        yield instruction, "lacks NonPrivateTexel"


_LEVELS_ANYWHERE = "ImageGatherBiasLodAMD ImageReadWriteLodAMD ImageFootprintNV"
_OPERAND_RULES = {
    "IdScope": _scope_faults,
    "IdMemorySemantics": _semantics_faults,
    "MemoryAccess": _memory_mask_faults,
    "ImageOperands": _image_mask_faults,
}


def _atomic_faults(atomic: Instruction, subject: Subject) -> Faults:
    type = atomic.operands[-1].type if atomic.op == Op.AtomicStore else atomic.type
    if type.op == Op.TypeVector:
        yield from subject.require(atomic, "AtomicFloat16VectorNV")
    elif type.op == Op.TypeInt and width_of(type) == 64:
        yield from subject.require(atomic, "Int64Atomics")
    elif type.op == Op.TypeFloat and atomic.op in _FLOAT_ATOMICS:
        yield from subject.require(
            atomic, _FLOAT_ATOMICS[atomic.op].format(max(width_of(type), 16))
        )


def _image_faults(instruction: Instruction, subject: Subject) -> Faults:
    op, operands = instruction.op, instruction.operands
    if not operands or not (image := image_of(operands[0])):
        return
    format = enum_name("ImageFormat", image.format)
    if op in (Op.ImageRead, Op.ImageWrite, Op.ImageFetch):
        mask = next((each for each in operands if isinstance(each, int)), 0)
        is_extended = mask & (ImageOperands.SignExtend | ImageOperands.ZeroExtend)
        if (
            format.endswith("i")
            and not is_extended
            and format.endswith("ui") == image.texel.operands[1]
        ):
            yield instruction, f"has an image whose texels lack the signedness of {format}"
        if image.multisampled and not mask & ImageOperands.Sample:
            yield instruction, "does not say which sample"
    if op in _WITHOUT_FORMAT:
        yield from subject.require(instruction, _STORAGE_IMAGES.get(image.dim, "Shader"))
        if image.arrayed and image.dim == Dim.Cube:
            yield from subject.require(instruction, "ImageCubeArray")
        if image.arrayed and image.multisampled:
            yield from subject.require(instruction, "ImageMSArray")
        if not image.format and image.dim != Dim.SubpassData:
            yield from subject.require(instruction, _WITHOUT_FORMAT[op])
    if op == Op.ImageTexelPointer and format not in _ATOMIC_FORMATS:
        yield from subject.require(instruction, "AtomicFloat16VectorNV")
