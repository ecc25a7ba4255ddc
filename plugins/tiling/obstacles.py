"""Refuses the kernels whose items cannot take their steps side by side, or might notice."""

from __future__ import annotations

from typing import Any

from spvbuild.analysis import memory
from spvbuild.analysis.effects import is_pure, is_volatile
from spvbuild.analysis.features import lacking_capability
from spvbuild.ir import (
    OUTSIDE,
    BuiltIn,
    Decoration,
    ExecutionModel,
    Function,
    Instruction,
    Module,
    Op,
    StorageClass,
)
from spvbuild.ir.grammar import FORMS, enum_name
from spvbuild.ir.model import ACCESS_CHAINS, BRANCHES, MERGES
from spvbuild.ir.types import (
    CONSTANTS,
    NUMBERS,
    SCALARS,
    bits_of,
    pointee_of,
    storage_of,
)

CONTROL = BRANCHES | MERGES | {Op.Return, Op.Unreachable}
POSITIONS = (BuiltIn.GlobalInvocationId, BuiltIn.WorkgroupId, BuiltIn.NumWorkgroups)
_PLAIN_TYPES = SCALARS | {Op.TypeVector, Op.TypeMatrix, Op.TypeArray, Op.TypeStruct}
_MOST_INSTRUCTIONS = 600


class Obstacle(Exception):
    """Why a kernel is not tiled, in words, and where."""

    def __init__(self, why: str, at: Instruction | None = None) -> None:
        self.why, self.at = why, at


def kernel_of(module: Module) -> Function:
    """The function to tile."""
    if [point.operands[0] for point in module.entry_points] != [ExecutionModel.GLCompute]:
        raise Obstacle("it is not a lone compute shader")
    resources = filter(memory.binding_of, module.variables())
    if any(memory.resource_type(each) is not pointee_of(each) for each in resources):
        raise Obstacle("it has an array of resources")
    if any(lacking_capability(type, module) for type in module.globals if type.op in NUMBERS):
        raise Obstacle("it has a narrow type that it may only load, store and convert")
    function: Function = module.entry_points[0].operands[1]
    body = function.instructions()
    if len(body) > _MOST_INSTRUCTIONS:
        raise Obstacle(f"it has more than {_MOST_INSTRUCTIONS} instructions")
    for instruction in body:
        _check_operation(instruction)
    accesses = [i for i in body if i.op in (Op.Load, Op.Store)]
    stores = [access for access in accesses if access.op == Op.Store]
    numbers: dict[Any, int] = {}
    for instruction in body:  # In order, so that a long sum takes no deep recursion.
        _number(instruction, numbers)
    for access in accesses:
        _check_access(access, stores, numbers)
    return function


def table_in(variable: Instruction) -> Instruction | None:
    """The constant that a local variable holds, if it never holds anything else."""
    stores = [user for user, _ in memory.final_uses(variable) if user.op == Op.Store]
    values = {*variable.operands[1:], *(store.operands[1] for store in stores)}
    if len(values) != 1 or any(store.operands[0] is not variable for store in stores):
        return None
    value: Instruction = values.pop()
    return value if value.op in CONSTANTS else None


def is_changed(variable: Instruction, module: Module) -> bool:
    """Whether the kernel stores to that buffer, through any view of it."""
    binding = memory.binding_of(variable)
    views = (v for v in module.variables() if binding and memory.binding_of(v) == binding)
    return any(map(memory.is_written, views))


def _check_operation(instruction: Instruction) -> None:
    op = instruction.op
    if op in CONTROL or op in ACCESS_CHAINS or op in (Op.Store, Op.Variable):
        return
    if not (op in (Op.Load, Op.Phi, Op.Undef) or is_pure(instruction)):
        raise Obstacle(f"it uses Op{FORMS[op].name}", instruction)
    if instruction.type.op not in _PLAIN_TYPES:
        raise Obstacle(f"it has a value of Op{FORMS[instruction.type.op].name}", instruction)


def _check_access(access: Instruction, stores: list[Instruction], numbers: dict[Any, int]) -> None:
    pointer = access.operands[0]
    root = memory.root_of(pointer)
    storage = storage_of(root)
    if root.op != Op.Variable or is_volatile(access) or _is_coherent(access, root):
        raise Obstacle("it shares memory with other invocations", access)
    if storage == StorageClass.Input:
        (built_in,) = root.decoration(Decoration.BuiltIn) or (None,)
        if built_in not in POSITIONS:
            raise Obstacle(f"it reads {enum_name('BuiltIn', built_in or 0)}", access)
    elif storage == StorageClass.Workgroup:
        raise Obstacle("it uses shared memory", access)
    elif root.block is not OUTSIDE or storage == StorageClass.Private:
        if table_in(root) is None or (root.block is OUTSIDE and access.op == Op.Store):
            raise Obstacle("it changes a local array", access)
    elif access.op == Op.Load and (binding := memory.binding_of(root)):
        for store in stores:
            target = store.operands[0]
            is_same_buffer = memory.binding_of(memory.root_of(target)) == binding
            if is_same_buffer and not _is_same_or_apart(pointer, target, numbers):
                raise Obstacle("an item may read what another writes", access)


def _is_coherent(access: Instruction, root: Instruction) -> bool:
    """By a decoration, or by an operand of Vulkan's memory model, which has a scope."""
    found = (*root.decorations, *memory.resource_type(root).decorations)
    operands = access.references()[1 if access.op == Op.Load else 2 :]
    return bool(operands) or any(each.kind == Decoration.Coherent for each in found)


def _is_same_or_apart(a: Instruction, b: Instruction, numbers: dict[Any, int]) -> bool:
    """Whether they are one element, as in `c[i] += x`, or different members or lanes."""
    (root, path), (other_root, other_path) = memory.path_of(a), memory.path_of(b)
    pairs = zip(path, other_path, strict=False)
    unequal = [(i, j) for i, j in pairs if _number(i, numbers) != _number(j, numbers)]
    are_apart = any(None not in (bits_of(i), bits_of(j)) for i, j in unequal)
    return root is other_root and (are_apart or not unequal)


def _number(value: Any, numbers: dict[Any, int]) -> int:
    """The same for values that are computed alike, even in different branches."""
    if value not in numbers:
        key = value
        if isinstance(value, Instruction) and value.block is not OUTSIDE and is_pure(value):
            key = (value.op, value.type, *(_number(each, numbers) for each in value.operands))
        elif isinstance(value, Instruction) and (bits := bits_of(value)) is not None:
            key = bits
        numbers[value] = numbers.setdefault(key, len(numbers))
    return numbers[value]
