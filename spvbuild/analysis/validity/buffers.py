"""Each buffer has a sound layout."""

from __future__ import annotations

from functools import cache

from spvbuild.analysis import memory
from spvbuild.analysis.layouts import NoLayout, Place
from spvbuild.analysis.validity.subject import Faults, Subject
from spvbuild.analysis.validity.types import is_block
from spvbuild.analysis.validity.variables import BUFFERS
from spvbuild.ir import Decoration, Instruction, Op, StorageClass
from spvbuild.ir.types import NUMBERS, SEQUENCES, length_of, storage_of, width_of

_ARRAYS = (Op.TypeArray, Op.TypeRuntimeArray)


def faults(subject: Subject) -> Faults:
    holds_block: set[Instruction] = set()
    for type in subject.types:
        if type.op == Op.TypeStruct or type.op in _ARRAYS:
            if not holds_block.isdisjoint(type.references()):
                holds_block.add(type)
                if is_block(type):
                    yield type, "is a block within a block"
            elif is_block(type):
                holds_block.add(type)
    measure = _Measure()
    for variable in subject.variables:
        storage, type = storage_of(variable), memory.resource_type(variable)
        is_shared_block = storage == StorageClass.Workgroup and is_block(type)
        if is_shared_block:
            yield from subject.require(variable, "WorkgroupMemoryExplicitLayoutKHR")
        if storage in BUFFERS or is_shared_block:
            try:
                measure.extent(Place(type))
            except NoLayout as reason:
                yield variable, f"has {reason}"


class _Measure:
    def __init__(self) -> None:
        self.extent = cache(self._extent)

    def _extent(self, place: Place) -> tuple[int, int]:
        """Its bytes and its alignment, by the loosest rules that Vulkan has: the scalar ones."""
        type = place.type
        if type.op in NUMBERS:
            return width_of(type) // 8, width_of(type) // 8
        if type.op in SEQUENCES:
            size, alignment = self.extent(place.part(0)._replace(offset=0))
            interleaves = type.op == Op.TypeMatrix and place.is_row_major
            if place.stride % alignment or place.stride < (1 if interleaves else max(size, 1)):
                raise NoLayout("an array or a matrix whose stride does not suit its elements")
            return ((length_of(type) or 1) - 1) * place.stride + size, alignment
        if type.op == Op.TypeStruct:
            return self._struct_extent(place)
        if type.op == Op.TypeBool:
            raise NoLayout("a bool, which has no layout")
        return (8, 8) if type.op == Op.TypePointer else (1, 1)

    def _struct_extent(self, place: Place) -> tuple[int, int]:
        struct, end, strictest = place.type, 0, 1
        members = [place.part(index) for index in range(len(struct.operands))]
        for index, member in enumerate(members):
            orders = (
                struct.is_decorated(k, index) for k in (Decoration.RowMajor, Decoration.ColMajor)
            )
            if member.matrix_stride and not any(orders):
                raise NoLayout("a matrix that is neither RowMajor nor ColMajor")
        for member in sorted(members, key=lambda each: each.offset):
            size, alignment = self.extent(member._replace(offset=0))
            if member.offset < end or member.offset % alignment:
                raise NoLayout("members that overlap, or are not aligned")
            end, strictest = member.offset + size, max(strictest, alignment)
            if member.type.op == Op.TypeRuntimeArray:
                end = 1 << 32
        return end, strictest
