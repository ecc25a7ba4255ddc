"""The words that signatures are written in.

A signature is a `Want` for an instruction's result, and then one for each operand.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from spvbuild.ir import Instruction, Op
from spvbuild.ir.grammar import opcodes_in
from spvbuild.ir.model import NO_TYPE
from spvbuild.ir.type_rules import TYPES
from spvbuild.ir.types import NUMBERS, SCALARS, scalar_of

Row = Sequence[Any]
"""An instruction, and then its operands."""
ANY_CONSTANTS = opcodes_in("Constant-Creation")
_HAVE_PARTS = (Op.TypeVector, Op.TypeMatrix, Op.TypeStruct, Op.TypeCooperativeMatrixKHR)


@dataclass(frozen=True)
class Want:
    """A test of a value or a type, with words for it that can follow "must be"."""

    words: str
    holds: Callable[[Any, Row], bool]

    def __and__(self, other: Want) -> Want:
        words = f"{self.words}, {other.words}"
        return Want(words, lambda x, row: self.holds(x, row) and other.holds(x, row))

    def __or__(self, other: Want) -> Want:
        words = f"{self.words} or {other.words}"
        return Want(words, lambda x, row: self.holds(x, row) or other.holds(x, row))


Signatures = dict[str, tuple[Want, ...]]
"""Each key is the names of the instructions that share a signature."""


class Other(NamedTuple):
    """Another type in the same instruction, to compare with."""

    words: str
    type_in: Callable[[Row], Instruction]

    @property
    def part(self) -> Other:
        return Other(f"a part of {self.words}", lambda row: _first_part(self.type_in(row)))


RESULT = Other("its result", lambda row: row[0].type)
FIRST = Other("its first operand", lambda row: row[1].type)
SECOND = Other("its second operand", lambda row: row[2].type)
POINTEE = Other("what its pointer points to", lambda row: _pointee(row[1].type))


def unmet(wants: Sequence[Want], subjects: Row, row: Row) -> tuple[int, Want] | None:
    """The first want that does not hold, with its position."""
    pairs = enumerate(zip(wants, subjects, strict=False))
    return next(((at, want) for at, (want, each) in pairs if not want.holds(each, row)), None)


def type_of(subject: Instruction) -> Instruction:
    return subject if subject.op in TYPES else subject.type


def count_of(type: Instruction) -> int:
    """A vector's lanes or a matrix's columns, and otherwise one."""
    return int(type.operands[1]) if type.op in (Op.TypeVector, Op.TypeMatrix) else 1


def _first_part(type: Instruction) -> Instruction:
    return type.operands[0] if type.op in _HAVE_PARTS and type.operands else NO_TYPE


def _pointee(type: Instruction) -> Instruction:
    return type.operands[1] if type.op == Op.TypePointer else NO_TYPE


def component_of(type: Instruction) -> Instruction:
    """The scalar in a vector or in either kind of matrix; any other type itself."""
    is_matrix = type.op in (Op.TypeMatrix, Op.TypeCooperativeMatrixKHR)
    return scalar_of(type.operands[0] if is_matrix else type)


def _width(type: Instruction) -> int:
    component = component_of(type)
    return int(component.operands[0]) if component.op in NUMBERS else 0


def typed(words: str, holds: Callable[[Instruction], bool]) -> Want:
    return Want(words, lambda subject, _: holds(type_of(subject)))


def a(words: str, *ops: int) -> Want:
    return typed(words, lambda type: type.op in ops)


def bits(*widths: int) -> Want:
    return typed(f"of {' or '.join(map(str, widths))} bits", lambda type: _width(type) in widths)


def lanes(count: int) -> Want:
    return typed(f"of {count} lanes", lambda type: count_of(type) == count)


def pointer_to(want: Want) -> Want:
    return Want(f"a pointer to {want.words}", lambda x, row: want.holds(_pointee(type_of(x)), row))


def pair(first: Want, second: Want) -> Want:
    def holds(subject: Instruction, row: Row) -> bool:
        type = type_of(subject)
        if type.op != Op.TypeStruct or len(type.operands) != 2:
            return False
        return first.holds(type.operands[0], row) and second.holds(type.operands[1], row)

    return Want(f"a struct of ({first.words}) and ({second.words})", holds)


def comparison(words: str, aspect: Callable[[Instruction], Any]) -> Callable[[Other], Want]:
    return lambda other: Want(
        f"{words} {other.words}", lambda x, row: aspect(type_of(x)) == aspect(other.type_in(row))
    )


same = comparison("of the same type as", lambda type: type)
as_long_as = comparison("of the same length as", count_of)
as_wide_as = comparison("of the same width as", _width)
as_large_as = comparison("of the same size as", lambda type: count_of(type) * _width(type))
same_parts = comparison("of the same parts as", _first_part)
same_components = comparison("of the same components as", component_of)


def not_as_wide_as(other: Other) -> Want:
    holds = as_wide_as(other).holds
    return Want(f"of another width than {other.words}", lambda x, row: not holds(x, row))


ANY = Want("anything", lambda subject, _: True)
CONSTANT = Want("constant", lambda value, _: value.op in ANY_CONSTANTS)
SAME = same(RESULT)

INT, FLOAT = a("an integer", Op.TypeInt), a("a float", Op.TypeFloat)
BOOL, SCALAR = a("a bool", Op.TypeBool), a("a scalar", *SCALARS)
VECTOR, MATRIX = a("a vector", Op.TypeVector), a("a matrix", Op.TypeMatrix)
POINTER = a("a pointer", Op.TypePointer)

# A plural is a scalar or a vector.
INTS = typed("integers", lambda type: scalar_of(type).op == Op.TypeInt)
FLOATS = typed("floats", lambda type: scalar_of(type).op == Op.TypeFloat)
BOOLS = typed("bools", lambda type: scalar_of(type).op == Op.TypeBool)
NUMERIC = INTS | FLOATS

UNSIGNED = typed("unsigned", lambda type: component_of(type).operands[1:] == [0])
WORD = INT & bits(32)
