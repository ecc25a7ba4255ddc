"""Types, constants, variables and entry points."""

from __future__ import annotations

from collections.abc import Iterator

from spvbuild.analysis import memory
from spvbuild.analysis.validity.requirements import capabilities_of
from spvbuild.ir import Capability, ExecutionMode, Instruction, Module, Op, StorageClass
from spvbuild.ir.grammar import opcodes_in
from spvbuild.ir.model import NO_TYPE
from spvbuild.ir.type_rules import TYPES
from spvbuild.ir.types import NUMBERS, pointee_of, storage_of

DEEPEST_TYPE = 255
"""The specification's own limit."""
_CONSTANTS = opcodes_in("Constant-Creation") | {Op.Undef}
_COMPOSITES = (Op.ConstantComposite, Op.SpecConstantComposite)
_WIDE = {(Op.TypeInt, 64): Capability.Int64, (Op.TypeFloat, 64): Capability.Float64}
_MAY_REPEAT = {Op.TypeStruct, Op.TypeArray, Op.TypeRuntimeArray, Op.TypePointer}
_MAY_REPEAT |= {Op.TypeUntypedPointerKHR, Op.TypeForwardPointer}
_HOLD_NO_DATA = (Op.TypeVoid, Op.TypeFunction)
_INTERFACE = (StorageClass.Input, StorageClass.Output)
_INITIALIZED = (
    StorageClass.Output,
    StorageClass.Private,
    StorageClass.Function,
    StorageClass.Workgroup,
)


def faults(module: Module) -> Iterator[tuple[Instruction, str]]:
    capabilities, depths, unique = capabilities_of(module), {NO_TYPE: 0}, set()
    for found in module.globals:
        if found.op in TYPES:
            depths[found] = 1 + max((depths.get(o, 0) for o in found.references()), default=0)
            key = (found.op, *found.operands)
            if depths[found] > DEEPEST_TYPE:
                yield found, f"is nested more than {DEEPEST_TYPE} deep"
            if key in unique and found.op not in _MAY_REPEAT:
                yield found, "is declared twice"
            unique.add(key)
            if not _is_sound_type(found, capabilities):
                yield found, "is not a type that Vulkan has, with these capabilities"
        elif found.op in _COMPOSITES and any(o.op not in _CONSTANTS for o in found.operands):
            yield found, "is made of what is not a constant"
        elif found.op == Op.Variable and storage_of(found) == StorageClass.Function:
            yield found, "is a function's, but is outside any"
    for variable in [*module.variables(), *(v for f in module.bodies() for v in f.variables())]:
        initial = variable.operands[1:]
        if pointee_of(variable).op in _HOLD_NO_DATA and variable.users:
            yield variable, "has a type that holds no data"
        if initial and (
            storage_of(variable) not in _INITIALIZED or initial[0] not in module.globals
        ):
            yield variable, "cannot have that initializer"
        if variable not in module.globals and storage_of(variable) != StorageClass.Function:
            yield variable, "is in a function, but has another storage class"
    yield from _entry_faults(module)


def _is_sound_type(type: Instruction, capabilities: set[int]) -> bool:
    op, operands = type.op, type.operands
    if op in NUMBERS:
        is_allowed = _WIDE.get((op, operands[0]), Capability.Shader) in capabilities
        return is_allowed and (op == Op.TypeFloat or operands[1] in (0, 1))
    if op == Op.TypeVector:
        return 2 <= operands[1] <= 4 or Capability.LongVectorEXT in capabilities
    if op == Op.TypeMatrix:
        return bool(operands[0].operands[0].op == Op.TypeFloat)
    if op == Op.TypeImage:
        texel, _, depth, is_arrayed, is_multisampled, sampled, *_ = operands
        return (
            texel.op in NUMBERS
            and depth <= 2
            and is_arrayed | is_multisampled <= 1
            and sampled in (1, 2)
        )
    if op == Op.TypeSampledImage:
        return bool(operands[0].op == Op.TypeImage)
    if op == Op.TypeArray and operands[1].op not in _CONSTANTS:
        return False
    if op in (Op.TypeArray, Op.TypeRuntimeArray, Op.TypeStruct):
        parts = operands if op == Op.TypeStruct else operands[:1]
        is_open = any(
            part.op == Op.TypeRuntimeArray
            for part in (parts[:-1] if op == Op.TypeStruct else parts)
        )
        return not is_open and not any(part.op in _HOLD_NO_DATA for part in parts)
    return True


def _entry_faults(module: Module) -> Iterator[tuple[Instruction, str]]:
    functions = {point.operands[1] for point in module.entry_points}
    for mode in module.execution_modes:
        if mode.operands[0] not in functions:
            yield mode, "is not for an entry point"
        if mode.operands[1] == ExecutionMode.LocalSize and 0 in mode.operands[2:]:
            yield mode, "gives a workgroup no invocation"
    for point in module.entry_points:
        called, listed = memory.functions_of(point), set(point.operands[3:])
        if point.operands[1].type.op != Op.TypeVoid:
            yield point, "returns a value"
        for variable in module.variables():
            must_be_listed = module.version >= (1, 4) or storage_of(variable) in _INTERFACE
            if variable in listed and not must_be_listed:
                yield point, f"lists {variable}, which is no input or output"
            if must_be_listed and variable not in listed and memory.is_used_in(variable, called):
                yield point, f"does not list {variable}"
        if any(each.op not in (Op.Variable, Op.UntypedVariableKHR) for each in listed):
            yield point, "lists what is not a variable"
