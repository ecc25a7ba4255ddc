"""Puts an item's own ids in place of the built-ins, and finds how many items do anything."""

from __future__ import annotations

from spvbuild.analysis import memory
from spvbuild.analysis.affine import AffineForms
from spvbuild.analysis.components import gathered_component
from spvbuild.analysis.effects import is_removable
from spvbuild.analysis.launch.inputs import GRID, GROUPS
from spvbuild.analysis.predicates import Literal, literals_of, order_of
from spvbuild.analysis.reflection import workgroup_size
from spvbuild.artifact.conditions import PART_KINDS, Value
from spvbuild.artifact.launch import MAX_ELEMENTS
from spvbuild.ir import Block, BuiltIn, Decoration, Instruction, Op, StorageClass
from spvbuild.ir.cfg import reachable_blocks
from spvbuild.ir.model import MERGES
from spvbuild.ir.operations import COMPARISONS, SCLAMP, SMAX, SMIN, UCLAMP, UMAX, UMIN, operation_of
from spvbuild.ir.types import bits_of, lanes_of, pointee_of, scalar_of, storage_of, width_of
from spvbuild_plugins.tiling.form.legality import Unschedulable
from spvbuild_plugins.tiling.form.scratch import DIVISIONS, Scratch, uncast

_BY_COMPONENT = {Op.Bitcast, Op.IAdd, Op.ISub, Op.IMul, Op.UConvert, Op.SConvert, *DIVISIONS}
_BY_COMPONENT |= {Op.ConvertUToF, Op.ConvertSToF, SMIN, SMAX, SCLAMP, UMIN, UMAX, UCLAMP}
_BY_COMPONENT |= COMPARISONS
_MAX_COMPONENTS = 200


def replace_built_ins(scratch: Scratch) -> None:
    """Also replaces the words that `bounds` pushes: a schedule splits its grid for itself."""
    ids = [scratch.new_id(extent) for extent in GRID]
    pushed = dict(scratch.unit.launch.pushed)
    for load in scratch.function.instructions():
        variable, path = memory.path_of(load.operands[0]) if load.op == Op.Load else (None, [])
        if variable and storage_of(variable) == StorageClass.Input:
            scratch.edit.replace(load, _built_in(load, ids, scratch))
        elif variable and path and storage_of(variable) == StorageClass.PushConstant:
            member = bits_of(path[0])
            (offset,) = pointee_of(variable).decoration(Decoration.Offset, member) or (-1,)
            if (word := pushed.get(offset)) is not None:
                is_of_part = isinstance(word, Value) and word.kind in PART_KINDS
                known = scratch.edit.constant(scratch.u32, 0) if is_of_part else scratch.word(word)
                scratch.edit.replace(load, known)
    _Components(scratch).separate()


def recognise_global_ids(scratch: Scratch) -> None:
    """`gl_WorkGroupID * gl_WorkGroupSize + gl_LocalInvocationID` is the global id."""
    if any(user.op == Op.ISub for id in scratch.extents for user in id.users):
        forms = AffineForms()
        sums = [each for each in scratch.function.instructions() if each.op == Op.IAdd]
        found = [(s, id) for s in sums for id in scratch.extents if forms.of(s) == forms.of(id)]
        for total, id in found:
            if width_of(total.type) == 32:
                scratch.edit.replace(total, scratch.as_type(id, total.type, total))
        scratch.tidy()


def drop_unused_axes(scratch: Scratch) -> None:
    """Invocations that differ only in an id which they never read all do the same."""
    for id, extent in list(scratch.extents.items())[1:]:
        if not id.users:
            del scratch.extents[id]
            scratch.conditions.append(("==", extent, 1))
    for extent in scratch.extents.values():
        scratch.conditions.append(("<=", extent, MAX_ELEMENTS - (1 << 20)))  # No tile wraps.


def absorb_guards(scratch: Scratch) -> bool:
    """Takes each opening test such as `if (x >= w) return;` into the extent of its axis."""
    block, has_changed = scratch.function.entry, False
    while _does_nothing(block) and not block.is_loop_header:
        following = [each for each in block.successors() if not _only_returns(each)]
        if len(following) != 1:
            break
        if (branch := block.terminator).op == Op.BranchConditional and block.successors()[1:]:
            for literal in literals_of(branch.operands[0], following[0] is branch.operands[1]):
                has_changed |= not literal[0].erased and _absorb(literal, scratch)
        block = following[0]
    return has_changed


def _absorb(literal: Literal, scratch: Scratch) -> bool:
    order = order_of(literal)
    if not order or (id := uncast(order.low)) not in scratch.extents:
        return False
    if (limit := scratch.launch.of(order.high, order.is_signed)) is None:
        return False
    count = scratch.exact(limit + order.may_be_equal)
    scratch.extents[id] = (
        "min",
        scratch.extents[id],
        ("max", count, 0) if order.is_signed else count,
    )
    scratch.edit.replace(literal[0], scratch.truth(literal[1]))
    return True


def _does_nothing(block: Block) -> bool:
    return all(is_removable(each) or each.op in MERGES for each in block.instructions()[:-1])


def _only_returns(block: Block) -> bool:
    while _does_nothing(block) and block.terminator.op == Op.Branch and not block.merge:
        (block,) = block.successors()
    return _does_nothing(block) and block.terminator.op == Op.Return


def _built_in(load: Instruction, ids: list[Instruction], scratch: Scratch) -> Instruction:
    variable, path = memory.path_of(load.operands[0])
    (kind,) = variable.decoration(Decoration.BuiltIn) or ()
    sizes = workgroup_size(scratch.module, scratch.module.entry_points[0])

    def along(axis: int) -> Instruction:
        value, size = ids[axis], sizes[axis]
        if kind == BuiltIn.NumWorkgroups:
            value = scratch.word(GROUPS[axis])
        elif kind == BuiltIn.LocalInvocationId and size == 1:
            value = scratch.edit.constant(scratch.u32, 0)
        elif kind != BuiltIn.GlobalInvocationId and size != 1:
            size = size if isinstance(size, int) else scratch.as_type(size, scratch.u32, load)
            value = scratch.new(load, Op.UDiv, value, size)
            if kind == BuiltIn.LocalInvocationId:  # No remainder, so that an affine form shows it.
                value = scratch.new(
                    load, Op.ISub, ids[axis], scratch.new(load, Op.IMul, value, size)
                )
        return scratch.as_type(value, scalar_of(load.type), load)

    if not path:
        return scratch.new(load, Op.CompositeConstruct, *map(along, range(3)), type=load.type)
    if (axis := bits_of(path[0])) is None or axis > 2:
        raise Unschedulable("it computes which axis of a built-in to read", load)
    return along(axis)


class _Components:
    """Computes each component of a vector of ids by itself, so that it varies along one axis."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch, self._edit = scratch, scratch.edit
        self._found: dict[tuple[Instruction, int], Instruction | None] = {}

    def separate(self) -> None:
        blocks = reachable_blocks(self._scratch.function)
        for value in (each for block in blocks for each in block.instructions()):
            if value.op == Op.CompositeExtract and value.operands[0].type.op == Op.TypeVector:
                if found := self._component(*value.operands):
                    self._edit.replace(value, found)
            elif value.op in (Op.Any, Op.All) and self._component(value.operands[0], 0):
                vector = value.operands[0]
                op = Op.LogicalOr if value.op == Op.Any else Op.LogicalAnd
                joined, *rest = (
                    self._taken(vector, at, value) for at in range(lanes_of(vector.type))
                )
                for each in rest:
                    joined = self._edit.insert(value, op, value.type, joined, each)
                self._edit.replace(value, joined)

    def _component(self, vector: Instruction, at: int) -> Instruction | None:
        if (vector, at) not in self._found and len(self._found) < _MAX_COMPONENTS:
            self._found[vector, at] = None
            self._found[vector, at] = self._new_component(vector, at)
        found = self._found.get((vector, at))
        return None if found is None or found.erased else found

    def _new_component(self, vector: Instruction, at: int) -> Instruction | None:
        if part := gathered_component(vector, at):
            return self._component(*part) if part[0].type.op == Op.TypeVector else part[0]
        (operation, inputs), count = operation_of(vector), lanes_of(vector.type)
        if operation not in _BY_COMPONENT or vector.op == Op.SpecConstantOp:
            return None
        if {lanes_of(each.type) for each in inputs} != {count}:
            return None
        parts = [self._taken(each, at, vector) for each in inputs]
        return self._edit.operation(vector, operation, scalar_of(vector.type), *parts)

    def _taken(self, vector: Instruction, at: int, before: Instruction) -> Instruction:
        type = scalar_of(vector.type)
        return self._component(vector, at) or self._edit.insert(
            before, Op.CompositeExtract, type, vector, at
        )
