"""Every enumerant is known and is Vulkan's, with the capability, version or extension it needs."""

from __future__ import annotations

from collections.abc import Iterator

from spvbuild.analysis.validity.subject import Faults, Subject, needs_of
from spvbuild.ir import BuiltIn, Instruction, Op
from spvbuild.ir.grammar import (
    ENUM_NAMES,
    ENUM_VALUES,
    FORMS,
    MASKS,
    OPCODES,
    operand_kinds,
    set_bits,
)
from spvbuild.ir.sections import flatten

# Compilers declare these for every vertex shader, and the specification asks only for their use.
_EXEMPT = {("BuiltIn", BuiltIn.ClipDistance), ("BuiltIn", BuiltIn.CullDistance)}
_EXEMPT |= {("BuiltIn", BuiltIn.PointSize)}
_EXEMPT |= {("GroupOperation", way) for way in range(3)}  # AMD's extensions use these without.
_NOT_IN_VULKAN = {
    "Capability": "AtomicStorage AtomicStorageOps ImageRect SampledRect UniformDecoration",
    "Decoration": "GLSLShared GLSLPacked",
    "ExecutionMode": "OriginLowerLeft PixelCenterInteger",
    "StorageClass": "CrossWorkgroup",
    "BuiltIn": "VertexId",
    "Op": "ImageSparseSampleProjImplicitLod ImageSparseSampleProjExplicitLod"
    " ImageSparseSampleProjDrefImplicitLod ImageSparseSampleProjDrefExplicitLod",
}
_REFUSED = {
    (kind, (OPCODES if kind == "Op" else ENUM_VALUES[kind])[name])
    for kind, names in _NOT_IN_VULKAN.items()
    for name in names.split()
}
_EXTENSIONS_SINCE = {
    "SPV_KHR_vulkan_memory_model": (1, 3),
    "SPV_KHR_workgroup_memory_explicit_layout": (1, 4),
    "SPV_EXT_mesh_shader": (1, 4),
}
_EXCLUSIVE = {
    "SelectionControl": [("Flatten", "DontFlatten")],
    "LoopControl": [("DontUnroll", other) for other in ("Unroll", "PeelCount", "PartialCount")],
    "ImageOperands": [("Lod", "Grad"), ("ConstOffset", "Offset"), ("SignExtend", "ZeroExtend")],
}


def faults(subject: Subject) -> Faults:
    module = subject.module
    yield from _header_faults(subject)
    seen = set(_EXEMPT)
    for instruction in flatten(module):
        for enumerant in _enumerants(instruction):
            if enumerant not in seen:
                seen.add(enumerant)
                problems = (_lack(*each, subject) for each in _bits(*enumerant))
                if problem := next(filter(None, problems), None) or _clash(*enumerant):
                    yield instruction, problem


def _header_faults(subject: Subject) -> Faults:
    module = subject.module
    model, *others = (i for i in module.memory_model if i.op == Op.MemoryModel)
    if others:
        yield model, "is given twice"
    if not subject.has("Shader") or subject.has("Kernel Addresses Linkage"):
        yield model, "is not for Vulkan, which needs the capability Shader alone"
    if (
        subject.has("VulkanMemoryModel")
        and model.operands[1] != ENUM_VALUES["MemoryModel"]["Vulkan"]
    ):
        yield model, "must be Vulkan, since the module has that capability"
    if subject.has("Groups") and "SPV_AMD_shader_ballot" not in module.extensions:
        yield model, "is not for Vulkan, which has the capability Groups only from AMD"
    for extension, since in _EXTENSIONS_SINCE.items():
        if extension in module.extensions and module.version < since:
            yield model, "is too old: {} needs SPIR-V {}.{}".format(extension, *since)
    may_have_notes = module.version >= (1, 6) or "SPV_KHR_non_semantic_info" in module.extensions
    for imported in module.imports:
        if imported.operands[0].startswith("NonSemantic.") and not may_have_notes:
            yield imported, "needs SPV_KHR_non_semantic_info"


def _enumerants(instruction: Instruction) -> Iterator[tuple[str, int]]:
    op, operands = instruction.op, instruction.operands
    yield "Op", op
    if not FORMS[op].id_counts:
        for value, (kind, _) in zip(operands, operand_kinds(op, operands), strict=False):
            if kind in ENUM_NAMES:
                yield kind, value
    if op == Op.SpecConstantOp:
        yield "Op", operands[0]


def _bits(kind: str, value: int) -> list[tuple[str, int]]:
    return [(kind, each) for each in (set_bits(value) if kind in MASKS else [value])]


def _clash(kind: str, mask: int) -> str | None:
    for first, second in _EXCLUSIVE.get(kind, ()):
        if mask & ENUM_VALUES[kind][first] and mask & ENUM_VALUES[kind][second]:
            return f"has both {first} and {second}"
    return None


def _lack(kind: str, value: int, subject: Subject) -> str | None:
    if kind != "Op" and value not in ENUM_NAMES[kind]:
        return f"has {value}, which is no {kind}"
    name = FORMS[value].name if kind == "Op" else ENUM_NAMES[kind][value]
    needs, version = needs_of(kind, value), "{}.{}".format(*subject.module.version)
    if (kind, value) in _REFUSED:
        return f"has {name}, which Vulkan does not"
    if version > needs.last_version:
        return f"has {name}, which SPIR-V lost after {needs.last_version}"
    if needs.capabilities and kind != "Capability":
        if not subject.has(" ".join(needs.capabilities)):
            return f"needs the capability {' or '.join(needs.capabilities)} for {name}"
        if kind == "Op":
            return None
    is_in_core = needs.first_version != "None" and needs.first_version <= version
    if is_in_core or set(needs.extensions).intersection(subject.module.extensions):
        return None
    if needs.extensions or needs.first_version != "None":
        return (
            f"needs {' or '.join(needs.extensions) or f'SPIR-V {needs.first_version}'} for {name}"
        )
    return None
