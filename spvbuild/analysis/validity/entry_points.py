"""Entry points: their modes, their interfaces, and what a compute shader cannot have."""

from __future__ import annotations

from collections import Counter
from functools import cache

from spvbuild.analysis import memory
from spvbuild.analysis.validity import built_ins
from spvbuild.analysis.validity.signatures.wants import CONSTANT, INT
from spvbuild.analysis.validity.subject import Faults, Subject, named
from spvbuild.analysis.validity.variables import INTERFACE
from spvbuild.ir import (
    OUTSIDE,
    BuiltIn,
    ExecutionMode,
    ExecutionModel,
    Function,
    Glsl,
    Instruction,
    Op,
    StorageClass,
)
from spvbuild.ir.cfg import postorder
from spvbuild.ir.grammar import FORMS, enum_name, opcodes_in
from spvbuild.ir.operations import glsl, operation_of
from spvbuild.ir.types import bits_of, storage_of
from spvbuild.ir.verifier import callees

MOST_ENTRY_POINTS = 1024
"""Each is checked with all that it calls."""
_VARIABLES = (Op.Variable, Op.UntypedVariableKHR)
_IN_WORKGROUPS = named(ExecutionModel, "GLCompute TaskNV MeshNV TaskEXT MeshEXT")
_SIZES = named(ExecutionMode, "LocalSize LocalSizeId")
_SIZING = _SIZES | {ExecutionMode.TileShadingRateQCOM}
_FOR_EACH_WIDTH = {*range(ExecutionMode.DenormPreserve, ExecutionMode.RoundingModeRTZ + 1)}
_FOR_EACH_WIDTH |= {ExecutionMode.FPFastMathDefault}
_DERIVATIVE_GROUPS = named(ExecutionMode, "DerivativeGroupQuadsKHR DerivativeGroupLinearKHR")
_COMPUTE_MODES = _SIZING | _FOR_EACH_WIDTH | _DERIVATIVE_GROUPS
_COMPUTE_MODES |= named(ExecutionMode, "SubgroupUniformControlFlowKHR MaximallyReconvergesKHR")
_COMPUTE_MODES |= named(ExecutionMode, "Shader64BitIndexingEXT QuadDerivativesKHR")
_COMPUTE_STORAGE = named(StorageClass, "UniformConstant Input Uniform Workgroup Private")
_COMPUTE_STORAGE |= named(StorageClass, "PushConstant StorageBuffer TileAttachmentQCOM")
_COMPUTE_STORAGE |= named(StorageClass, "NodePayloadAMDX")
_DERIVATIVES = {op for op, form in FORMS.items() if form.name.endswith("ImplicitLod")}
_DERIVATIVES |= opcodes_in("Derivative") | {Op.ImageQueryLod}
_NOT_IN_COMPUTE = opcodes_in("Primitive") | named(Op, "Kill TerminateInvocation")
_NOT_IN_COMPUTE |= named(Op, "DemoteToHelperInvocation IsHelperInvocationEXT")
_NOT_IN_COMPUTE |= {*range(glsl(Glsl.InterpolateAtCentroid), glsl(Glsl.InterpolateAtOffset) + 1)}


def faults(subject: Subject) -> Faults:
    module = subject.module
    for point in module.entry_points[MOST_ENTRY_POINTS:]:
        yield point, f"is past the limit of {MOST_ENTRY_POINTS} entry points"
    modes: dict[Function, list[Instruction]] = {p.operands[1]: [] for p in module.entry_points}
    for mode in module.execution_modes:
        if mode.operands[0] not in modes:
            yield mode, "is not for an entry point"
        modes[mode.operands[0]].append(mode)
    names = Counter((point.operands[0], point.operands[2]) for point in module.entry_points)
    is_sized = bool(memory.built_ins(module, BuiltIn.WorkgroupSize))
    callees_of, globals_of, unusual_in = cache(callees), cache(_globals), cache(_unusual)
    for point in module.entry_points:
        model, function, name, *_ = point.operands
        if names[model, name] > 1:
            yield point, "has the name of another"
        if function.type.op != Op.TypeVoid:
            yield point, "returns a value"
        if any(user.op == Op.FunctionCall for user in function.users):
            yield point, "is also called"
        called = postorder(function, callees_of)
        used = dict.fromkeys(variable for each in called for variable in globals_of(each))
        kinds = {mode.operands[1] for mode in modes[function]}
        yield from _mode_faults(point, modes[function])
        yield from _interface_faults(point, used, subject)
        if model == ExecutionModel.Fragment and ExecutionMode.OriginUpperLeft not in kinds:
            yield point, "lacks the mode OriginUpperLeft"
        if model == ExecutionModel.GLCompute:
            if not is_sized and not kinds & _SIZING:
                yield point, "has no workgroup size"
            for found in (found for each in called for found in unusual_in(each)):
                if found.op not in _DERIVATIVES or not kinds & _DERIVATIVE_GROUPS:
                    yield found, "cannot be in a compute shader"


def _globals(function: Function) -> list[Instruction]:
    used = {o: None for i in function.instructions() for o in i.references() if o.block is OUTSIDE}
    return [found for found in used if found.op in _VARIABLES]


def _unusual(function: Function) -> list[Instruction]:
    ops = _DERIVATIVES | _NOT_IN_COMPUTE
    return [found for found in function.instructions() if operation_of(found)[0] in ops]


def _mode_faults(point: Instruction, modes: list[Instruction]) -> Faults:
    model, seen = point.operands[0], set()
    for mode in modes:
        _, kind, *operands = mode.operands
        name = enum_name("ExecutionMode", kind)
        if (model == ExecutionModel.GLCompute and kind not in _COMPUTE_MODES) or (
            model not in _IN_WORKGROUPS and kind in _SIZES
        ):
            yield mode, f"gives {name} to a stage that cannot have it"
        if (mode.op == Op.ExecutionModeId) != bool(mode.references()[1:]):
            yield mode, f"is the wrong one of OpExecutionMode and OpExecutionModeId for {name}"
        if (key := (kind, *operands[: kind in _FOR_EACH_WIDTH])) in seen:
            yield mode, f"repeats {name}"
        seen.add(key)
        if kind == ExecutionMode.LocalSizeId:
            if not all((CONSTANT & INT).holds(size, ()) for size in operands):
                yield mode, "has a size that is no constant integer"
            operands = list(map(bits_of, operands))
        if kind in _SIZES and not built_ins.is_workgroup_size(operands):
            yield mode, "gives a workgroup no invocation, or billions"


def _has_storage(model: int, storage: int) -> bool:
    if model == ExecutionModel.GLCompute:
        return storage in _COMPUTE_STORAGE
    return storage != StorageClass.Workgroup or model in _IN_WORKGROUPS


def _interface_faults(
    point: Instruction, used: dict[Instruction, None], subject: Subject
) -> Faults:
    model, listed = point.operands[0], Counter(point.operands[3:])
    lists_all = subject.module.version >= (1, 4)
    if any(each.op not in _VARIABLES for each in listed):
        yield point, "lists what is not a variable"
    for variable in {**listed, **used}:
        storage = storage_of(variable)
        must_be_listed = lists_all or storage in INTERFACE
        if variable in listed and not must_be_listed:
            yield point, f"lists {variable}, which is no input or output"
        if must_be_listed and variable not in listed:
            yield point, f"does not list {variable}"
        if listed[variable] > 1 and lists_all:
            yield point, f"lists {variable} twice"
        if variable in used and not _has_storage(model, storage):
            name = enum_name("StorageClass", storage)
            yield point, f"uses the storage class {name}, which its stage lacks"
    pushed = [variable for variable in used if storage_of(variable) == StorageClass.PushConstant]
    if pushed[1:] and not subject.has("PushConstantBanksNV"):
        yield point, "uses two blocks of push constants"
    yield from built_ins.stage_faults(point, [*listed, *used], model in _IN_WORKGROUPS)
