"""Each decoration is on what can have it, once."""

from __future__ import annotations

from spvbuild.analysis import memory
from spvbuild.analysis.validity.signatures.images import image_of
from spvbuild.analysis.validity.signatures.wants import ANY_CONSTANTS, CONSTANT, INT
from spvbuild.analysis.validity.subject import Faults, Subject, named
from spvbuild.analysis.validity.variables import BUFFERS, UNSHARED
from spvbuild.ir import Decoration, Instruction, Op, StorageClass
from spvbuild.ir.grammar import enum_name
from spvbuild.ir.model import NO_TYPE
from spvbuild.ir.type_rules import TYPES
from spvbuild.ir.types import storage_of

_MEMBER = {-1}
_VARIABLES = named(Op, "Variable UntypedVariableKHR")
_OBJECTS = _VARIABLES | _MEMBER | named(Op, "FunctionParameter RawAccessChainNV BufferPointerEXT")
_BETWEEN_STAGES = "Flat NoPerspective Centroid Sample"
_TARGETS = {
    "SpecId": named(Op, "SpecConstant SpecConstantTrue SpecConstantFalse"),
    "ArrayStride": named(Op, "TypeArray TypeRuntimeArray TypePointer TypeUntypedPointerKHR"),
    "BuiltIn": _VARIABLES | _MEMBER | ANY_CONSTANTS,
    "Block BufferBlock": {Op.TypeStruct},
    "Binding DescriptorSet InputAttachmentIndex Index": _VARIABLES,
    "RowMajor ColMajor MatrixStride": _MEMBER,
    f"Offset Location Component Invariant Patch {_BETWEEN_STAGES}": _VARIABLES | _MEMBER,
    "NonWritable NonReadable Coherent Volatile Restrict Stream XfbBuffer XfbStride": _OBJECTS,
    "Aliased AliasedPointer RestrictPointer": _OBJECTS - _MEMBER,
    "NoSignedWrap NoUnsignedWrap": named(Op, "IAdd ISub IMul ShiftLeftLogical SNegate ExtInst"),
    "FPRoundingMode": {Op.FConvert},
}
_RESOURCES = "Uniform StorageBuffer UniformConstant TileAttachmentQCOM"
_STORAGE = {
    "Binding DescriptorSet NonReadable NonWritable": _RESOURCES,
    f"Component Invariant {_BETWEEN_STAGES}": "Input Output",
    "Location": "Input Output RayPayloadKHR IncomingRayPayloadKHR HitAttributeKHR CallableDataKHR"
    " IncomingCallableDataKHR ShaderRecordBufferKHR HitObjectAttributeNV HitObjectAttributeEXT"
    " TileImageEXT",
    "Index": "Output",
    "InputAttachmentIndex": "UniformConstant",
}
"""The storage classes of the variables that can have it."""
_OPS_OF = {kind: ops for names, ops in _TARGETS.items() for kind in named(Decoration, names)}
_STORAGE_OF = {
    kind: named(StorageClass, classes)
    for names, classes in _STORAGE.items()
    for kind in named(Decoration, names)
}
_NOT_ON_MEMBERS = named(Decoration, "Uniform UniformId NoContraction NonUniform")
_ONLY_ON_VALUES = named(Decoration, "Uniform UniformId")
_TAKE_CONSTANTS = named(Decoration, "UniformId ArrayStrideIdEXT OffsetIdEXT")
_NOT_IN_BUFFERS = named(Decoration, "Component Invariant BuiltIn")
_ACCESS = named(Decoration, "NonReadable NonWritable")
_MAY_REPEAT = named(Decoration, "UserSemantic UserTypeGOOGLE FuncParamAttr")
_RIVALS = {
    Decoration.Block: Decoration.BufferBlock,
    Decoration.RowMajor: Decoration.ColMajor,
    Decoration.Restrict: Decoration.Aliased,
    Decoration.Location: Decoration.BuiltIn,
    Decoration.Component: Decoration.BuiltIn,
}
_IMPLIED_BY_VULKAN_MEMORY = named(Decoration, "Coherent Volatile")


def faults(subject: Subject) -> Faults:
    module = subject.module
    inner = [each for f in module.functions for each in (f, *f.parameters, *f.blocks)]
    for target in (*module.imports, *module.debug, *module.globals, *inner, *subject.body):
        if target.decorations or target.member_names:
            yield from _target_faults(target, subject)
    buffers = [variable for variable in subject.variables if storage_of(variable) in BUFFERS]
    for block in dict.fromkeys(map(memory.resource_type, buffers)):
        if any(found.kind in _NOT_IN_BUFFERS for found in block.decorations):
            yield block, "is a buffer's, and is decorated as only an input or an output can be"
    for note in module.debug:
        if any(file.op != Op.String for file in note.references()):
            yield note, "names a file by what is not an OpString"


def _target_faults(target: Instruction, subject: Subject) -> Faults:
    count = len(target.operands) if target.op == Op.TypeStruct else 0
    members = [m for m, _ in target.member_names] + [d.member for d in target.decorations]
    if any(member is not None and member >= count for member in members):
        yield target, "has a name or a decoration for a member that it lacks"
    seen = set()
    for kind, operands, member in target.decorations:
        name = enum_name("Decoration", kind)
        if not _can_have(target, kind, member, subject):
            yield target, f"cannot be decorated {name}"
        if kind not in _MAY_REPEAT and (kind, member) in seen:
            yield target, f"is decorated {name} twice"
        if kind in _RIVALS and target.is_decorated(_RIVALS[kind], member):
            yield target, f"is decorated both {name} and {enum_name('Decoration', _RIVALS[kind])}"
        ids = [operand for operand in operands if isinstance(operand, Instruction)]
        if kind in _TAKE_CONSTANTS and not all((CONSTANT & INT).holds(each, ()) for each in ids):
            yield target, f"is decorated {name} with what is no constant integer"
        if kind == Decoration.Component and operands[0] > 3:
            yield target, "has a Component past the fourth"
        seen.add((kind, member))


def _is_only_sampled(variable: Instruction) -> bool:
    type = memory.resource_type(variable)
    return type.op == Op.TypeSampler or bool((image := image_of(type)) and image.sampled == 1)


def _can_have(target: Instruction, kind: int, member: int | None, subject: Subject) -> bool:
    if kind in _IMPLIED_BY_VULKAN_MEMORY and subject.has("VulkanMemoryModel"):
        return False
    if member is not None:
        return kind not in _NOT_ON_MEMBERS and _OPS_OF.get(kind, _MEMBER) >= _MEMBER
    if kind in _ONLY_ON_VALUES:
        return target.type is not NO_TYPE and target.type.op != Op.TypeVoid
    if kind == Decoration.RelaxedPrecision:
        return target.op not in TYPES
    if target.op not in _OPS_OF.get(kind, {target.op}):
        return False
    if target.op in _VARIABLES and kind in _STORAGE_OF:
        if kind == Decoration.NonWritable and storage_of(target) in UNSHARED:
            return subject.module.version >= (1, 4)
        if kind in _ACCESS and target.op == Op.Variable and _is_only_sampled(target):
            return False
        return storage_of(target) in _STORAGE_OF[kind]
    is_parameter = target.op == Op.FunctionParameter and kind in _OPS_OF
    return not is_parameter or target.type.op in (Op.TypePointer, Op.TypeUntypedPointerKHR)
