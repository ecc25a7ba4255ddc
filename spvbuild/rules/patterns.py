"""A rule, and the patterns that it is made of."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from spvbuild.errors import BuildError
from spvbuild.ir import Op
from spvbuild.ir import operations as ext

_LOGIC = frozenset(
    {Op.LogicalAnd, Op.LogicalOr, Op.LogicalNot, Op.LogicalEqual, Op.LogicalNotEqual}
)
_COSTS = {Op.IMul: 5, Op.UDiv: 24, Op.UMod: 24, Op.SDiv: 28, Op.SRem: 28, Op.SMod: 28}
_COSTS |= {Op.ISub: 3, Op.Select: 3, ext.UCLAMP: 3, ext.SCLAMP: 3}


def cost_of(operation: int) -> int:
    """The relative cost of an operation. Every rule must lower the total."""
    return _COSTS.get(operation, 2)


@dataclass(frozen=True)
class Pattern:
    """An operation on patterns, a variable or a literal. Its integers all have one width."""

    operation: int | None = None
    operands: tuple[Pattern, ...] = ()
    name: str | None = None
    literal: int | None = None
    is_bool: bool = False
    is_constant: bool = False
    """Whether the pattern is a compile-time constant, which costs nothing."""

    def walk(self) -> Iterator[Pattern]:
        """Yield this pattern and all its subpatterns."""
        yield self
        for operand in self.operands:
            yield from operand.walk()

    @cached_property
    def cost(self) -> int:
        """The total cost of the operations that are not constant."""
        costly = (p.operation for p in self.walk() if not p.is_constant)
        return sum(cost_of(operation) for operation in costly if operation is not None)

    def variables(self) -> list[Pattern]:
        """Each occurrence of a variable in the pattern."""
        return [pattern for pattern in self.walk() if pattern.name]

    def __add__(self, other: Like) -> Pattern:
        return apply(Op.IAdd, self, other)

    def __sub__(self, other: Like) -> Pattern:
        return apply(Op.ISub, self, other)

    def __rsub__(self, other: Like) -> Pattern:
        return apply(Op.ISub, other, self)

    def __mul__(self, other: Like) -> Pattern:
        return apply(Op.IMul, self, other)

    def __lshift__(self, other: Like) -> Pattern:
        return apply(Op.ShiftLeftLogical, self, other)

    def __rlshift__(self, other: Like) -> Pattern:
        return apply(Op.ShiftLeftLogical, other, self)

    def __neg__(self) -> Pattern:
        return apply(Op.SNegate, self)

    def __and__(self, other: Like) -> Pattern:
        return apply(Op.LogicalAnd if self.is_bool else Op.BitwiseAnd, self, other)

    def __or__(self, other: Like) -> Pattern:
        return apply(Op.LogicalOr if self.is_bool else Op.BitwiseOr, self, other)

    def __xor__(self, other: Like) -> Pattern:
        return apply(Op.LogicalNotEqual if self.is_bool else Op.BitwiseXor, self, other)

    def __invert__(self) -> Pattern:
        return apply(Op.LogicalNot if self.is_bool else Op.Not, self)

    def __str__(self) -> str:
        if self.operation is None:
            return self.name or str(bool(self.literal) if self.is_bool else self.literal)
        return f"{ext.operation_name(self.operation)}({', '.join(map(str, self.operands))})"


Like = Pattern | int


def _pattern_of(value: Like) -> Pattern:
    """The pattern for an integer or boolean literal. A pattern is returned as it is."""
    if isinstance(value, Pattern):
        return value
    return Pattern(literal=int(value), is_bool=isinstance(value, bool), is_constant=True)


def apply(operation: int, *operands: Like) -> Pattern:
    """The pattern of an operation on operands. `a > b` is stored as `b < a`."""
    parts = tuple(map(_pattern_of, operands))
    if operation in ext.MIRRORED:
        operation, parts = ext.MIRRORED[operation], parts[::-1]
    chooses_bools = operation == Op.Select and parts[1].is_bool
    is_bool = operation in ext.COMPARISONS or operation in _LOGIC or chooses_bools
    return Pattern(operation, parts, is_bool=is_bool, is_constant=all(p.is_constant for p in parts))


@dataclass(frozen=True, eq=False)
class Rule:
    """A rewrite of `before` to `after` where `guard` holds. `place` is where it was written."""

    before: Pattern
    after: Pattern
    guard: Pattern | None
    is_hard: bool
    place: str

    def __str__(self) -> str:
        return f"{self.before} -> {self.after}{f' when {self.guard}' if self.guard else ''}"


def rule(before: Pattern, after: Like, when: Pattern | None = None, hard: bool = False) -> Rule:
    """Make a rule that rewrites `before` to `after`, where constants or ranges prove `when`.

    `hard` says that z3 cannot prove it at every width: see `prove`.
    """
    caller = sys._getframe(1)
    place = f"{caller.f_code.co_filename}:{caller.f_lineno}"
    made = Rule(before, _pattern_of(after), when, hard, place)
    if problem := _problem(made):
        raise BuildError(f"{place}: the rule {made} {problem}")
    return made


def _problem(made: Rule) -> str | None:
    before, after = made.before, made.after
    matched, used = Counter(before.variables()), Counter(after.variables())
    if not {*used, *(made.guard.variables() if made.guard else ())} <= set(matched):
        return "uses a variable that its left side does not match"
    if after.is_bool != before.is_bool or (made.guard and not made.guard.is_bool):
        return "mixes booleans and integers"
    # With no value used more often than before, the cost of the whole expression falls.
    repeats = any(count > matched[v] for v, count in used.items() if not v.is_constant)
    if after.cost >= before.cost or repeats:
        return "does not lower the cost, so rewriting might never end"
    return None
