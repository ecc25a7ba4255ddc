"""Types and constants."""

from __future__ import annotations

from spvbuild.analysis.validity.signatures.images import image_of
from spvbuild.analysis.validity.signatures.wants import ANY_CONSTANTS, CONSTANT, WORD
from spvbuild.analysis.validity.subject import Faults, Subject, is_core, named
from spvbuild.ir import Decoration, Instruction, Op, StorageClass
from spvbuild.ir.names import Dim, Scope
from spvbuild.ir.types import CONSTANTS, NUMBERS, bits_of, to_signed, width_of

DEEPEST_TYPE = 255
MOST_MEMBERS = 16_383
MOST_PARAMETERS = 255
"""These are the specification's own limits."""
HANDLES = named(Op, "TypeImage TypeSampler TypeSampledImage TypeAccelerationStructureKHR")
HOLD_NO_DATA = (Op.TypeVoid, Op.TypeFunction, Op.TypeForwardPointer)

_MAY_REPEAT = named(Op, "TypeStruct TypeArray TypeRuntimeArray TypePointer")
_MAY_REPEAT |= named(Op, "TypeUntypedPointerKHR TypeForwardPointer")
_16_BIT_STORAGE = "StorageBuffer16BitAccess StoragePushConstant16 StorageInputOutput16"
_16_BIT_STORAGE += " WorkgroupMemoryExplicitLayout16BitAccessKHR"
_NUMBERS_NEED = {
    (Op.TypeInt, 8): "Int8 StorageBuffer8BitAccess StoragePushConstant8"
    " WorkgroupMemoryExplicitLayout8BitAccessKHR",
    (Op.TypeInt, 16): f"Int16 {_16_BIT_STORAGE}",
    (Op.TypeInt, 64): "Int64",
    (Op.TypeFloat, 8): "Float8EXT",
    (Op.TypeFloat, 16): f"Float16 BFloat16TypeKHR {_16_BIT_STORAGE}",
    (Op.TypeFloat, 64): "Float64",
}
_HANDLES_IN_STRUCTS = "BindlessTextureNV DescriptorHeapEXT"
_COMPOSITES = named(Op, "ConstantComposite SpecConstantComposite")
_SPECIALIZED = {op for op in ANY_CONSTANTS - CONSTANTS if is_core(op)}


def faults(subject: Subject) -> Faults:
    depths: dict[Instruction, int] = {}
    unique = set()
    for type in subject.types:
        depths[type] = 1 + max((depths.get(part, 0) for part in type.references()), default=0)
        if depths[type] > DEEPEST_TYPE:
            yield type, f"is nested more than {DEEPEST_TYPE} deep"
        if type.op not in _MAY_REPEAT:
            if (type.op, *type.operands) in unique:
                yield type, "is declared twice"
            unique.add((type.op, *type.operands))
        if type.op in NUMBERS:
            yield from subject.require(type, _NUMBERS_NEED.get((type.op, width_of(type)), ""))
        image = image_of(type) if type.op == Op.TypeImage else None
        if image and image.multisampled and image.sampled == 2:
            yield from subject.require(
                type, "StorageImageMultisample InputAttachment TileImageColorReadAccessEXT"
            )
        if problem := _problem(type, subject):
            yield type, f"is not a type that Vulkan has: {problem}"
    for found in subject.module.globals:
        if found.op in ANY_CONSTANTS or found.op == Op.Undef:
            yield from _constant_faults(found, subject)


def _problem(type: Instruction, subject: Subject) -> str | None:
    op, operands = type.op, type.operands
    if op == Op.TypeInt and operands[1] > 1:
        return "its signedness is neither 0 nor 1"
    if op == Op.TypeVector and not (2 <= operands[1] <= 4 or subject.has("LongVectorEXT")):
        return "a vector has 2 to 4 lanes"
    if op == Op.TypeMatrix and operands[0].operands[0].op != Op.TypeFloat:
        return "a matrix holds floats"
    if op in (Op.TypeImage, Op.TypeSampledImage):
        return _image_problem(type, subject)
    if op in (Op.TypeArray, Op.TypeRuntimeArray, Op.TypeStruct):
        return _aggregate_problem(type, subject)
    if op == Op.TypeFunction and len(operands) > MOST_PARAMETERS + 1:
        return f"a function has at most {MOST_PARAMETERS} parameters"
    if op == Op.TypeFunction and any(part.op in HOLD_NO_DATA for part in operands[1:]):
        return "a parameter holds no data"
    if (
        op in (Op.TypeFunction, Op.TypePointer)
        and operands[op == Op.TypePointer].op == Op.TypeFunction
    ):
        return "a function is no value"
    if op == Op.TypeForwardPointer and not _is_address(*operands):
        return "only a buffer address can be declared forward"
    if op == Op.TypeCooperativeMatrixKHR:
        return _cooperative_problem(*operands)
    return None


def _cooperative_problem(component: Instruction, *shape: Instruction) -> str | None:
    if component.op not in NUMBERS or not all((WORD & CONSTANT).holds(x, ()) for x in shape):
        return "it holds numbers, and its shape is constants of 32 bits"
    scope, rows, columns, use = map(bits_of, shape)
    if scope not in (None, Scope.Subgroup, Scope.Workgroup):
        return "its scope is neither a subgroup nor a workgroup"
    return "it is empty, or has no such use" if 0 in (rows, columns) or (use or 0) > 2 else None


def _is_address(pointer: Instruction, storage: int) -> bool:
    is_pointer = pointer.op in (Op.TypePointer, Op.TypeUntypedPointerKHR)
    return is_pointer and pointer.operands[0] == storage == StorageClass.PhysicalStorageBuffer


def _image_problem(type: Instruction, subject: Subject) -> str | None:
    is_combined = type.op == Op.TypeSampledImage
    image = image_of(type)
    if image is None or (is_combined and type.operands[0].op != Op.TypeImage):
        return "it is not of an image"
    if is_combined:
        is_lost = image.dim == Dim.Buffer and subject.module.version >= (1, 6)
        return "its image cannot be sampled" if image.sampled != 1 or is_lost else None
    texel, format = image.texel, image.format_name
    if texel.op not in NUMBERS or (
        width_of(texel) != 32 and not subject.has("Int64ImageEXT Float16ImageAMD")
    ):
        return "its texels are not numbers of 32 bits"
    if image.depth > 2 or image.arrayed | image.multisampled > 1 or image.sampled not in (1, 2):
        return "one of its numbers is out of range"
    if format != "Unknown" and format.endswith("i") != (texel.op == Op.TypeInt):
        return f"its texels are not of the format {format}"
    if image.dim == Dim.SubpassData and (image.sampled == 1 or image.format or image.arrayed):
        return "a subpass's input is not sampled, and has no format and no layers"
    return None


def _aggregate_problem(type: Instruction, subject: Subject) -> str | None:
    is_struct = type.op == Op.TypeStruct
    parts = type.operands if is_struct else type.operands[:1]
    if len(parts) > MOST_MEMBERS:
        return f"a struct has at most {MOST_MEMBERS} members"
    if any(part.op in HOLD_NO_DATA for part in parts):
        return "one of its parts holds no data"
    if any(part.op == Op.TypeRuntimeArray for part in (parts[:-1] if is_struct else parts)):
        return "only a struct's last member can be a runtime array"
    if is_struct and parts and parts[-1].op == Op.TypeRuntimeArray and not is_block(type):
        return "only a block can end in a runtime array"
    if is_struct and subject.holds(type, *HANDLES) and not subject.has(_HANDLES_IN_STRUCTS):
        return "a struct cannot hold an image or a sampler"
    if type.op == Op.TypeArray and not _is_length(type.operands[1]):
        return "its length is not a positive constant"
    return None


def is_block(type: Instruction) -> bool:
    return type.is_decorated(Decoration.Block) or type.is_decorated(Decoration.BufferBlock)


def _is_length(length: Instruction) -> bool:
    bits = length.operands[0] if length.op == Op.SpecConstant else bits_of(length)
    if bits is None:
        return length.op in ANY_CONSTANTS
    return (to_signed(bits, width_of(length.type)) if length.type.operands[1] else bits) > 0


def _constant_faults(constant: Instruction, subject: Subject) -> Faults:
    op, type = constant.op, constant.type
    if type.op in HOLD_NO_DATA or (subject.holds(type, Op.TypeRuntimeArray) and op != Op.Undef):
        yield constant, "has a type that has no values"
    if op == Op.ConstantNull and subject.holds(type, *HANDLES):
        yield constant, "has a type that has no zero"
    if op in _COMPOSITES:
        if any(part.op not in ANY_CONSTANTS and part.op != Op.Undef for part in constant.operands):
            yield constant, "is made of what is not a constant"
        if op == Op.ConstantComposite and any(p.op in _SPECIALIZED for p in constant.operands):
            yield constant, "is made of a specialization constant, and is not one"
        if type.op == Op.TypeVector and len(constant.operands) != type.operands[1]:
            yield constant, "is not made of one scalar for each lane"
