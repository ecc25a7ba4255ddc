"""Each decoration is on what can have it, and each buffer has a binding and a sound layout."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any

from spvbuild.analysis import memory
from spvbuild.analysis.layouts import NoLayout, Place
from spvbuild.ir import BuiltIn, Decoration, Instruction, Module, Op, StorageClass
from spvbuild.ir.grammar import enum_name, opcodes_in
from spvbuild.ir.types import (
    NUMBERS,
    SEQUENCES,
    lanes_of,
    length_of,
    pointee_of,
    scalar_of,
    storage_of,
    width_of,
)

_VARIABLES = {Op.Variable, Op.UntypedVariableKHR}
_POINTERS = {Op.FunctionParameter, Op.RawAccessChainNV, Op.BufferPointerEXT}
_MEMBER = -1
_PLACES = {
    "SpecId": {Op.SpecConstant, Op.SpecConstantTrue, Op.SpecConstantFalse},
    "ArrayStride": {Op.TypeArray, Op.TypeRuntimeArray, Op.TypePointer, Op.TypeUntypedPointerKHR},
    "BuiltIn": {*_VARIABLES, _MEMBER, *opcodes_in("Constant-Creation")},
    "Block BufferBlock GLSLShared GLSLPacked": {Op.TypeStruct},
    "Binding DescriptorSet InputAttachmentIndex Index": _VARIABLES,
    "RowMajor ColMajor MatrixStride": {_MEMBER},
    "Offset Location Component Flat NoPerspective Centroid Invariant": {*_VARIABLES, _MEMBER},
    "NonWritable NonReadable Coherent Volatile Restrict Aliased": {
        *_VARIABLES,
        _MEMBER,
        *_POINTERS,
    },
}
_TARGETS = {getattr(Decoration, n): ops for names, ops in _PLACES.items() for n in names.split()}
_BLOCKS = (StorageClass.Uniform, StorageClass.StorageBuffer, StorageClass.PushConstant)
_BOUND = (StorageClass.Uniform, StorageClass.StorageBuffer, StorageClass.UniformConstant)
_STAGED = (StorageClass.Input, StorageClass.Output)
_BETWEEN_STAGES = (Decoration.Flat, Decoration.NoPerspective, Decoration.Centroid)
_LANES = dict.fromkeys(range(BuiltIn.NumWorkgroups, BuiltIn.GlobalInvocationId + 1), 3)
_LANES |= dict.fromkeys(
    [BuiltIn.LocalInvocationIndex, BuiltIn.SubgroupSize, BuiltIn.NumSubgroups], 1
)
_LANES |= dict.fromkeys([BuiltIn.SubgroupId, BuiltIn.SubgroupLocalInvocationId], 1)


def faults(module: Module) -> Iterator[tuple[Instruction, str]]:
    inner = [i for f in module.functions for i in (f, *f.parameters, *f.blocks, *f.instructions())]
    for target in [*module.imports, *module.debug, *module.globals, *inner]:
        count = len(target.operands) if target.op == Op.TypeStruct else 0
        members = [m for m, _ in target.member_names] + [d.member for d in target.decorations]
        if any(member is not None and member >= count for member in members):
            yield target, "has a name or a decoration for a member that it lacks"
        for kind, operands, member in target.decorations:
            what = target.op if member is None else _MEMBER
            if what not in _TARGETS.get(kind, [what]):
                yield target, f"cannot be decorated {enum_name('Decoration', kind)}"
            if kind == Decoration.BuiltIn and member is None and not _suits(target, operands[0]):
                yield target, f"has the wrong type for {enum_name('BuiltIn', operands[0])}"
    extent = cache(lambda place: _extent(place, extent))
    for variable in module.variables():
        storage, block = storage_of(variable), memory.resource_type(variable)
        is_bound = variable.is_decorated(Decoration.Binding)
        is_from_heap = variable.is_decorated(Decoration.BuiltIn)
        if is_bound != variable.is_decorated(Decoration.DescriptorSet) or (
            storage in _BOUND and not is_bound and not is_from_heap and variable.users
        ):
            yield variable, "needs both a descriptor set and a binding"
        if storage not in _STAGED and any(map(variable.is_decorated, _BETWEEN_STAGES)):
            yield variable, "is decorated as only an input or an output can be"
        if storage in _BLOCKS:
            is_block, is_old = map(block.is_decorated, (Decoration.Block, Decoration.BufferBlock))
            if is_block == is_old or (is_old and storage != StorageClass.Uniform):
                yield variable, "is a buffer whose type is not decorated Block"
            try:
                extent(Place(block))
            except NoLayout as reason:
                yield variable, f"has {reason}"


def _suits(target: Instruction, built_in: int) -> bool:
    is_variable = target.op == Op.Variable
    if built_in not in _LANES or target.op == Op.UntypedVariableKHR:
        return target.op in _VARIABLES
    type = pointee_of(target) if is_variable else target.type
    is_input = is_variable and storage_of(target) == StorageClass.Input
    is_word = scalar_of(type).op == Op.TypeInt and width_of(type) == 32
    is_placed = not is_variable if built_in == BuiltIn.WorkgroupSize else is_input
    return is_placed and is_word and lanes_of(type) == _LANES[built_in]


def _extent(place: Place, extent: Any) -> tuple[int, int]:
    """Its bytes and its alignment, by the loosest rules that Vulkan has: the scalar ones."""
    type = place.type
    if type.op in NUMBERS:
        return width_of(type) // 8, width_of(type) // 8
    if type.op in SEQUENCES:
        size, alignment = extent(place.part(0)._replace(offset=0))
        interleaves = type.op == Op.TypeMatrix and place.is_row_major
        if place.stride % alignment or place.stride < (1 if interleaves else size):
            raise NoLayout("an array or a matrix whose stride does not suit its elements")
        return ((length_of(type) or 1) - 1) * place.stride + size, alignment
    if type.op != Op.TypeStruct:
        if type.op == Op.TypeBool:
            raise NoLayout("a bool, which has no layout")
        return 1, 1
    end, strictest = 0, 1
    for member in sorted(map(place.part, range(len(type.operands))), key=lambda each: each.offset):
        size, alignment = extent(member._replace(offset=0))
        if member.offset < end or member.offset % alignment:
            raise NoLayout("members that overlap, or are not aligned")
        end, strictest = member.offset + size, max(strictest, alignment)
    return end, strictest
