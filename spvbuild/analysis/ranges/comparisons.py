"""Decides a comparison of two integers, from their intervals and the relations between them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from spvbuild.analysis.ranges.facts import SIDE_DEPTH, Relation, Scope, ordering
from spvbuild.analysis.ranges.intervals import FALSE, TRUE, Interval
from spvbuild.analysis.ranges.sums import Bounder
from spvbuild.analysis.ranges.terms import Term
from spvbuild.ir import Op
from spvbuild.ir.types import width_of

if TYPE_CHECKING:
    from spvbuild.analysis.ranges.engine import Ranges


def compare(
    ranges: Ranges, operation: int, a: Term, b: Term, scope: Scope, depth: int
) -> Interval | None:
    """`TRUE` or `FALSE`, if it is known."""
    if operation in (Op.IEqual, Op.INotEqual):
        equal = _are_equal(ranges, a, b, scope, depth)
        return None if equal is None else TRUE if equal == (operation == Op.IEqual) else FALSE
    claim = ordering(operation, a, b)
    if _holds(ranges, claim, scope, depth):
        return TRUE
    return FALSE if _holds(ranges, claim.negated(), scope, depth) else None


def _are_equal(ranges: Ranges, a: Term, b: Term, scope: Scope, depth: int) -> bool | None:
    turn = 1 << width_of(a[0].type)
    lo, hi = ranges.interval(a, scope, depth).plus(ranges.interval(b, scope, depth).scaled(-1))
    if hi // turn * turn < lo:
        return False
    if lo == hi:
        return True
    about = scope.about.get(a, ())
    differ = any(r.kind in ("<", "!=") and {r.left, r.right} == {a, b} for r in about)
    return False if differ and a != b else None


def _holds(ranges: Ranges, claim: Relation, scope: Scope, depth: int) -> bool:
    a, kind, b, signed = claim
    if claim in scope.facts or claim._replace(kind="<") in scope.facts:
        return True
    width = width_of(a[0].type)
    x, y = (ranges.numbers.read(ranges.interval(t, scope, depth), width, signed) for t in (a, b))
    if x.hi + (kind == "<") <= y.lo:
        return True
    return (
        depth > SIDE_DEPTH
        and ranges.undefined.isdisjoint((a[0], b[0]))
        and ranges.sums.are_related(a, b, scope)
        and Bounder(ranges, scope, SIDE_DEPTH).proves(ranges.sums.inequality(claim))
    )
