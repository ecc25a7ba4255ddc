"""What comparisons with 0 give at ordinary launches. Division that rounds down is made of them."""

from __future__ import annotations

import operator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from spvbuild.analysis.ranges.facts import Scope
from spvbuild.analysis.ranges.terms import Term, constant_of
from spvbuild.ir import Function, Op
from spvbuild.ir.types import width_of

if TYPE_CHECKING:
    from spvbuild.analysis.ranges.engine import Ranges

_TESTS = {
    Op.IEqual: operator.eq,
    Op.INotEqual: operator.ne,
    Op.SLessThan: operator.lt,
    Op.SLessThanEqual: operator.le,
    Op.SGreaterThan: operator.gt,
    Op.SGreaterThanEqual: operator.ge,
}
_MOST_JOINS = 5
"""How deep `and`, `or` and selects of such tests are followed."""


class Outcome(NamedTuple):
    holds: bool
    margins: list[Any]
    """It rests on none of these being negative."""


class Signs:
    def __init__(self, ranges: Ranges, function: Function) -> None:
        self._ranges, self._function = ranges, function

    def of(self, test: Term, scope: Scope, depth: int, joins: int = _MOST_JOINS) -> Outcome | None:
        if (bit := constant_of(test)) is not None:
            return Outcome(bool(bit), [])
        operation, parts = self._ranges.terms.parts(test)
        if operation in _TESTS and 0 in map(constant_of, parts):
            return self._against_zero(operation, parts, scope, depth)
        if operation not in (Op.Select, Op.LogicalAnd, Op.LogicalOr) or not joins:
            return None
        first = self.of(parts[0], scope, depth, joins - 1)
        if not first or operation == (Op.LogicalOr if first.holds else Op.LogicalAnd):
            return first
        second = self.of(parts[1 if first.holds else -1], scope, depth, joins - 1)
        return second and Outcome(second.holds, first.margins + second.margins)

    def _against_zero(
        self, operation: int, sides: list[Term], scope: Scope, depth: int
    ) -> Outcome | None:
        """A divisor is taken to be positive. Anything else must be known not to be negative."""
        numbers, value = self._ranges.numbers, sides[constant_of(sides[0]) == 0]
        interval = self._ranges.interval(value, scope, depth)
        span = numbers.read(interval, width_of(value[0].type), True, "likely")
        at_zero, above = (_TESTS[operation](*(n * (s == value) for s in sides)) for n in (0, 1))
        margin = numbers.tied(span).lo - (at_zero != above)
        is_met = numbers.likely if value in self._divisors else numbers.surely
        return Outcome(above, [margin]) if is_met(span, margin) else None

    @cached_property
    def _divisors(self) -> set[Term]:
        """With what they were chosen from."""
        terms = self._ranges.terms
        divisions = (i for i in self._function.instructions() if i.op in (Op.UDiv, Op.UMod))
        pending, found = [terms.of(division.operands[1]) for division in divisions], set()
        for term in pending:
            if term not in found and term[0].op == Op.Select:
                pending += terms.parts(term)[1][1:]
            found.add(term)
        return found
