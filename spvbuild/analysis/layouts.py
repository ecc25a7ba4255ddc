"""The layout that a module's decorations give to a type."""

from __future__ import annotations

from typing import NamedTuple

from spvbuild.analysis.specialized import by_default, expression_of
from spvbuild.artifact.layout import Layout, Member, Record, Repeat, Scalar
from spvbuild.ir import Decoration, Instruction, Op
from spvbuild.ir.types import SEQUENCES, length_of, part_of, width_of

MAX_DEPTH = 64


class NoLayout(Exception):
    """The type holds something that an array cannot; the message says what."""


class Place(NamedTuple):
    """A value somewhere in a block."""

    type: Instruction
    offset: int = 0
    matrix_stride: int = 0
    is_row_major: bool = False
    """These two come down from the struct member that holds a matrix."""

    @property
    def stride(self) -> int:
        """From one element, column or lane to the next."""
        type = self.type
        if type.op == Op.TypeVector:
            return self.matrix_stride if self.is_row_major else width_of(type) // 8
        if type.op == Op.TypeMatrix:
            return width_of(type.operands[0]) // 8 if self.is_row_major else self.matrix_stride
        return _number(type, Decoration.ArrayStride)

    def part(self, index: int) -> Place:
        type, part = self.type, part_of(self.type, index)
        if type.op != Op.TypeStruct:
            return self._replace(type=part, offset=self.offset + index * self.stride)
        (matrix_stride,) = type.decoration(Decoration.MatrixStride, index) or (0,)
        is_row_major = bool(matrix_stride) and type.is_decorated(Decoration.RowMajor, index)
        offset = self.offset + _number(type, Decoration.Offset, index)
        return Place(part, offset, matrix_stride, is_row_major)


def dtype_of(type: Instruction) -> str:
    if type.op == Op.TypeBool:
        return "b1"
    if type.op == Op.TypeInt:
        return f"{'i' if type.operands[1] else 'u'}{width_of(type) // 8}"
    if type.op == Op.TypeFloat:
        is_ieee = len(type.operands) == 1
        return f"{'f' if is_ieee else 'u'}{width_of(type) // 8}"  # NumPy has only their bits.
    raise NoLayout("a buffer address" if type.op == Op.TypePointer else "a type with no layout")


def record_of(struct: Instruction, depth: int = 0) -> Record:
    if struct.op != Op.TypeStruct:
        raise NoLayout("a block that is not a struct")
    names, places = dict(struct.member_names), map(Place(struct).part, range(len(struct.operands)))
    members = [
        Member(names.get(index, ""), place.offset, _layout(place, depth + 1))
        for index, place in enumerate(places)
    ]
    return Record(tuple(members))


def _layout(place: Place, depth: int) -> Layout:
    type = place.type
    if depth > MAX_DEPTH:
        raise NoLayout(f"types nested more than {MAX_DEPTH} deep")
    if type.op == Op.TypeStruct:
        return record_of(type, depth)
    if type.op not in SEQUENCES:
        return Scalar(dtype_of(type))
    element = _layout(place.part(0), depth + 1)
    if type.op == Op.TypeMatrix and place.is_row_major and isinstance(element, Repeat):
        # Arrays give a matrix in the order of its memory.
        return Repeat(Repeat(element.element, length_of(type), place.stride), *element[1:3])
    if type.op == Op.TypeArray and length_of(type) is None:
        if (length := expression_of(type.operands[1])) is None:
            raise NoLayout("an array whose length is not plain arithmetic on constants")
        return Repeat(element, by_default(length), place.stride, length)
    return Repeat(element, length_of(type), place.stride)


def _number(type: Instruction, decoration: int, member: int | None = None) -> int:
    found = type.decoration(decoration, member)
    if found is None:
        raise NoLayout("a block with no explicit layout")
    return int(found[0])
