"""The legality check: rejects a kernel whose invocations cooperate, or may not be reordered."""

from __future__ import annotations

from spvbuild.analysis import memory
from spvbuild.analysis.effects import is_pure, is_volatile
from spvbuild.ir import BuiltIn, Decoration, ExecutionModel, Instruction, Module, Op, StorageClass
from spvbuild.ir.grammar import FORMS, enum_name
from spvbuild.ir.model import ACCESS_CHAINS, ATOMICS, BRANCHES, MERGES
from spvbuild.ir.types import SCALARS, bits_of, pointee_of, storage_of

CONTROL = BRANCHES | MERGES | {Op.Return, Op.Unreachable}
ACCESSES = ATOMICS | {Op.Load, Op.Store}
POSITIONS = (
    BuiltIn.GlobalInvocationId,
    BuiltIn.LocalInvocationId,
    BuiltIn.WorkgroupId,
    BuiltIn.NumWorkgroups,
)
MAX_INSTRUCTIONS, MAX_LOOPS = 2500, 32
_MAX_TYPE_PARTS = 200
_HARMLESS_MODES = ("LocalSize", "Denorm", "SignedZero", "RoundingMode", "FPFastMath")
_PLAIN_TYPES = SCALARS | {Op.TypeVector, Op.TypeMatrix, Op.TypeArray, Op.TypeStruct}
_WITHOUT_A_VALUE = CONTROL | ACCESS_CHAINS | ACCESSES - {Op.Load} | {Op.Variable, Op.ArrayLength}


class Unschedulable(Exception):
    """The reason that a kernel gets only the plain schedule, and the instruction at fault."""

    def __init__(self, reason: str, at: Instruction | None = None) -> None:
        self.reason, self.at = reason, at


def require_independent_invocations(module: Module) -> None:
    """Raises `Unschedulable` unless a schedule may rearrange the module's invocations."""
    if [point.operands[0] for point in module.entry_points] != [ExecutionModel.GLCompute]:
        raise Unschedulable("it does not have exactly one entry point, a compute shader")
    for mode in (enum_name("ExecutionMode", each.operands[1]) for each in module.execution_modes):
        if not mode.startswith(_HARMLESS_MODES):
            raise Unschedulable(f"it has the execution mode {mode}")
    for variable in module.variables():
        if storage_of(variable) == StorageClass.Workgroup:
            raise Unschedulable("it uses shared memory")
        if storage_of(variable) == StorageClass.UniformConstant:
            raise Unschedulable("it has images or samplers")
        is_array = memory.resource_type(variable) is not pointee_of(variable)
        if is_array and memory.binding_of(variable):
            raise Unschedulable("it has an array of resources")
    body = module.entry_points[0].operands[1].instructions()
    if len(body) > MAX_INSTRUCTIONS:
        raise Unschedulable(f"it has more than {MAX_INSTRUCTIONS:,} instructions")
    if sum(each.op == Op.LoopMerge for each in body) > MAX_LOOPS:
        raise Unschedulable(f"it has more than {MAX_LOOPS} loops")
    parts: dict[Instruction, int] = {}
    for type in (each for each in module.globals if each.op in _PLAIN_TYPES):
        parts[type] = 1 + sum(parts.get(part, 0) for part in type.references())
    for instruction in body:
        if parts.get(_type_held(instruction), 0) > _MAX_TYPE_PARTS:
            raise Unschedulable(f"it has a type of over {_MAX_TYPE_PARTS} parts", instruction)
        if instruction.op in ACCESSES:
            _check_access(instruction)
        if instruction.op not in _WITHOUT_A_VALUE:
            _check_value(instruction)


def _type_held(instruction: Instruction) -> Instruction:
    if instruction.op in ACCESSES:
        return pointee_of(instruction.operands[0])
    return pointee_of(instruction) if instruction.op == Op.Variable else instruction.type


def _check_value(instruction: Instruction) -> None:
    if instruction.op not in (Op.Load, Op.Phi, Op.Undef) and not is_pure(instruction):
        raise Unschedulable(f"it uses Op{FORMS[instruction.op].name}", instruction)
    if instruction.type.op not in _PLAIN_TYPES:
        raise Unschedulable(
            f"it has a value of type Op{FORMS[instruction.type.op].name}", instruction
        )


def _check_access(access: Instruction) -> None:
    root = memory.root_of(access.operands[0])
    if root.op != Op.Variable or storage_of(root) == StorageClass.PhysicalStorageBuffer:
        raise Unschedulable("it accesses memory through a computed pointer", access)
    if _orders_memory(access, root):
        raise Unschedulable("its invocations communicate through memory", access)
    (built_in,) = root.decoration(Decoration.BuiltIn) or (None,)
    if storage_of(root) == StorageClass.Input and built_in not in POSITIONS:
        raise Unschedulable(f"it reads {enum_name('BuiltIn', built_in or 0)}", access)
    if storage_of(root) == StorageClass.Private and access.op != Op.Load:
        raise Unschedulable("it changes a private global variable", access)


def _orders_memory(access: Instruction, root: Instruction) -> bool:
    """Whether atomic semantics, a decoration or a memory operand orders the access."""
    if access.op in ATOMICS:
        return bits_of(access.operands[2]) != 0
    found = (*root.decorations, *memory.resource_type(root).decorations)
    scopes = access.references()[1 if access.op == Op.Load else 2 :]
    return is_volatile(access) or bool(scopes) or any(d.kind == Decoration.Coherent for d in found)
