"""One name for each scalar, however it was packed into vectors, unpacked or recast."""

from __future__ import annotations

from typing import Any

from spvbuild.analysis.components import gathered_component
from spvbuild.analysis.effects import is_pure
from spvbuild.analysis.memory import path_of
from spvbuild.ir import Block, Instruction, Op
from spvbuild.ir.operations import operation_of
from spvbuild.ir.types import bits_of, lanes_of, scalar_of

Term = tuple[Instruction, int]
"""A value, and one of its lanes."""
Origin = tuple[Instruction, tuple[int, ...]]
"""A variable that never changes, and the indices of one scalar in it."""

_MOST_STEPS = 32


def is_tracked(type: Instruction) -> bool:
    return scalar_of(type).op in (Op.TypeInt, Op.TypeBool)


class Terms:
    def __init__(self, are_steps_positive: bool = False) -> None:
        self.steps: dict[Instruction, Block] | None = {} if are_steps_positive else None
        """Those taken to be so, in `i < stop if step > 0 else i > stop`, and where."""
        self._terms: dict[Term, Term] = {}
        self._parts: dict[Term, tuple[int, list[Term]]] = {}
        self._first_read: dict[Any, Term] = {}
        self.origins: dict[Term, Origin] = {}
        """For each term that is fixed for the whole invocation; an array's length ends in -1."""

    def of(self, value: Instruction, lane: int = 0) -> Term:
        """A scalar stands for any lane, as it does in a select or a bit field's count."""
        key = term = (value, lane if lane < lanes_of(value.type) else 0)
        if found := self._terms.get(key):
            return found
        for _ in range(_MOST_STEPS):
            if (source := _source(*term) or self._when_rising(term[0])) is None:
                break
            term = source
        if origin := _origin(*term):
            term = self._first_read.setdefault(origin, term)
            self.origins[term] = origin
        self._terms[key] = term
        return term

    def _when_rising(self, test: Instruction) -> Term | None:
        if self.steps is None or test.op != Op.Select or test.type.op != Op.TypeBool:
            return None
        sign, rising, falling = test.operands
        are_opposite = {rising.op, falling.op} == {Op.SLessThan, Op.SGreaterThan}
        if not are_opposite or rising.operands != falling.operands:
            return None
        if sign.op != Op.SGreaterThan or bits_of(sign.operands[1]) != 0:
            return None
        self.steps[sign.operands[0]] = sign.block
        return rising, 0

    def parts(self, term: Term) -> tuple[int, list[Term]]:
        """The term's operation, and the same lane of each operand that is a value."""
        found = self._parts.get(term)
        if found is None:
            found = operation, parts = self._plain_parts(term)
            if operation == Op.ISub:
                found = self._as_remainder(*parts) or found
            self._parts[term] = found
        return found

    def _plain_parts(self, term: Term) -> tuple[int, list[Term]]:
        operation, operands = operation_of(term[0])
        return operation, [self.of(o, term[1]) for o in operands if isinstance(o, Instruction)]

    def _as_remainder(self, dividend: Term, multiple: Term) -> tuple[int, list[Term]] | None:
        """`x - x / d * d`."""
        operation, factors = self._plain_parts(multiple)
        for quotient, divisor in (factors, factors[::-1]) if operation == Op.IMul else ():
            division, operands = self._plain_parts(quotient)
            if division in (Op.UDiv, Op.SDiv) and operands == [dividend, divisor]:
                return Op.UMod if division == Op.UDiv else Op.SRem, operands
        return None


def constant_of(term: Term) -> int | None:
    return 0 if term[0].op == Op.ConstantNull else bits_of(term[0])


def _source(value: Instruction, lane: int) -> Term | None:
    operation, operands = operation_of(value)
    if operation == Op.CompositeExtract:
        return (operands[0], operands[1]) if operands[0].type.op == Op.TypeVector else None
    if operation in (Op.Bitcast, Op.CopyObject):
        before = operands[0].type
        is_same = is_tracked(before) and lanes_of(before) == lanes_of(value.type)
        return (operands[0], lane) if is_same and is_tracked(value.type) else None
    if value.type.op != Op.TypeVector:
        return None
    if operation == Op.CompositeInsert:
        return (operands[0], 0) if operands[2] == lane else (operands[1], lane)
    return gathered_component(value, lane)


def _origin(value: Instruction, lane: int) -> Origin | None:
    if value.op == Op.ArrayLength:
        path = [value.operands[1], -1]
    elif value.op == Op.Load and is_pure(value):
        path = [lane] if value.type.op == Op.TypeVector else []
    else:
        return None
    variable, indices = path_of(value.operands[0])
    path[:0] = map(bits_of, indices)
    return (variable, tuple(path)) if variable.op == Op.Variable and None not in path else None
