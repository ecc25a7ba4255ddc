"""Each buffer has a sound layout, by the loosest rules that Vulkan has: the scalar ones."""

from __future__ import annotations

from typing import NamedTuple

from spvbuild.analysis import memory
from spvbuild.analysis.layouts import NoLayout, Place
from spvbuild.analysis.validity.subject import Faults, Subject
from spvbuild.analysis.validity.types import is_block
from spvbuild.analysis.validity.variables import BUFFERS
from spvbuild.ir import Decoration, Instruction, Op, StorageClass
from spvbuild.ir.types import NUMBERS, SEQUENCES, length_of, storage_of, width_of

_AGGREGATES = (Op.TypeStruct, Op.TypeArray, Op.TypeRuntimeArray)
_ORDERS = (Decoration.RowMajor, Decoration.ColMajor)
_ENDLESS = 1 << 32


class _Extent(NamedTuple):
    size: int
    alignment: int


def faults(subject: Subject) -> Faults:
    laid_out = set()
    for variable in subject.variables:
        storage, type = storage_of(variable), memory.resource_type(variable)
        if storage == StorageClass.Workgroup and is_block(type):
            yield from subject.require(variable, "WorkgroupMemoryExplicitLayoutKHR")
            laid_out.add(type)
        elif storage in BUFFERS:
            laid_out.add(type)
    aggregates = [type for type in subject.types if type.op in _AGGREGATES]
    for type in reversed(aggregates):
        if type in laid_out:
            laid_out.update(type.references())
    hold_blocks: set[Instruction] = set()
    structs: dict[Instruction, _Extent] = {}
    for type in aggregates:  # Each comes after its parts.
        holds_block = not hold_blocks.isdisjoint(type.references())
        if holds_block and is_block(type):
            yield type, "is a block within a block"
        if holds_block or is_block(type):
            hold_blocks.add(type)
        if type.op == Op.TypeStruct and type in laid_out:
            try:
                structs[type] = _struct_extent(type, structs)
            except NoLayout as reason:
                yield type, f"is in a buffer, and has {reason}"


def _struct_extent(struct: Instruction, structs: dict[Instruction, _Extent]) -> _Extent:
    members = [Place(struct).part(index) for index in range(len(struct.operands))]
    for index, member in enumerate(members):
        if member.offset == _ENDLESS - 1:
            raise NoLayout("a member whose offset is -1")
        if member.matrix_stride and not any(struct.is_decorated(way, index) for way in _ORDERS):
            raise NoLayout("a matrix that is neither RowMajor nor ColMajor")
    end, free, strictest = 0, 0, 1
    for member in sorted(members, key=lambda each: each.offset):
        size, alignment = _extent(member, structs)
        if member.offset < free or member.offset % alignment:
            raise NoLayout("members that overlap, or are not aligned")
        end = free = _ENDLESS if member.type.op == Op.TypeRuntimeArray else member.offset + size
        if member.type.op == Op.TypeMatrix and not member.is_row_major:
            # No sibling may use its last column's padding, though what follows their struct may.
            free = member.offset + member.type.operands[1] * member.stride
        strictest = max(strictest, alignment)
    return _Extent(end, strictest)


def _extent(place: Place, structs: dict[Instruction, _Extent]) -> _Extent:
    type = place.type
    if type.op == Op.TypeBool:
        raise NoLayout("a bool, which has no layout")
    if type.op in NUMBERS:
        return _Extent(width_of(type) // 8, width_of(type) // 8)
    if type.op not in SEQUENCES:
        return structs.get(type, _Extent(8, 8) if type.op == Op.TypePointer else _Extent(1, 1))
    size, alignment = _extent(place.part(0), structs)
    interleaves = type.op == Op.TypeMatrix and place.is_row_major
    if place.stride % alignment or place.stride < (1 if interleaves else max(size, 1)):
        raise NoLayout("an array or a matrix whose stride does not suit its elements")
    return _Extent(((length_of(type) or 1) - 1) * place.stride + size, alignment)
