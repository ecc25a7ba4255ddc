"""The layout that a module's decorations give to a type."""

from __future__ import annotations

from spvbuild.artifact.layout import Layout, Member, Record, Repeat, Scalar
from spvbuild.ir import Decoration, Instruction, Op
from spvbuild.ir.types import SEQUENCES, length_of, width_of

MAX_DEPTH = 64


class NoLayout(Exception):
    """The type holds something that an array cannot; the message says what."""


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
    names = dict(struct.member_names)
    members = []
    for index, type in enumerate(struct.operands):
        layout = _layout(type, struct, index, depth + 1)
        members.append(
            Member(names.get(index, ""), _number(struct, Decoration.Offset, index), layout)
        )
    return Record(tuple(members))


def _layout(type: Instruction, owner: Instruction, member: int, depth: int) -> Layout:
    """`owner` and `member` say where a matrix's decorations are."""
    if depth > MAX_DEPTH:
        raise NoLayout(f"types nested more than {MAX_DEPTH} deep")
    if type.op == Op.TypeStruct:
        return record_of(type, depth)
    if type.op not in SEQUENCES:
        return Scalar(dtype_of(type))
    element, length = _layout(type.operands[0], owner, member, depth + 1), length_of(type)
    if type.op == Op.TypeVector:
        return Repeat(element, length, width_of(type) // 8)
    if type.op != Op.TypeMatrix:
        return Repeat(element, length, _number(type, Decoration.ArrayStride))
    assert isinstance(element, Repeat)
    stride = _number(owner, Decoration.MatrixStride, member)
    if owner.is_decorated(Decoration.RowMajor, member):
        return Repeat(element._replace(length=length), element.length, stride)
    return Repeat(element, length, stride)


def _number(type: Instruction, decoration: int, member: int | None = None) -> int:
    found = type.decoration(decoration, member)
    if found is None:
        raise NoLayout("a block with no explicit layout")
    return int(found[0])
