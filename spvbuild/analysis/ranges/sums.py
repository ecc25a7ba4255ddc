"""Bounds on sums and differences, from relations between their terms: `i - j` under `j <= i`."""

from __future__ import annotations

from typing import Any, NamedTuple

from spvbuild.analysis.ranges.facts import Relation, Scope
from spvbuild.analysis.ranges.induction import Induction
from spvbuild.analysis.ranges.intervals import Interval, full_range
from spvbuild.analysis.ranges.solver import Solver
from spvbuild.analysis.ranges.terms import Term, Terms, constant_of
from spvbuild.ir import Op
from spvbuild.ir.types import to_signed, width_of

_MAX_TERMS = 6
_EXPANSION_DEPTH = 5
_FACTS_TRIED = 4


class Sum(NamedTuple):
    """A linear combination of terms that has a value's bits, however each term is read."""

    factors: dict[Term, int]
    constant: int = 0

    def plus(self, other: Sum, times: int = 1) -> Sum:
        """The sum `self + times * other`."""
        factors = dict(self.factors)
        for term, factor in other.factors.items():
            factors[term] = factors.get(term, 0) + times * factor
            if not factors[term]:
                del factors[term]
        return Sum(factors, self.constant + times * other.constant)


ZERO = Sum({})


class Inequality(NamedTuple):
    """The fact `excess <= 0`, which holds if neither side wraps around."""

    left: Sum
    right: Sum
    excess: Sum
    limits: Interval
    basis: Any = 0


class Sums:
    """Expands terms into sums, and relations into inequalities between sums."""

    def __init__(self, terms: Terms, induction: Induction) -> None:
        self._terms, self._induction = terms, induction
        self._sums: dict[Term, Sum] = {}
        self._inequalities: dict[Relation, Inequality] = {}
        self._indexes: dict[Scope, dict[Term, list[Inequality]]] = {}

    def of(self, term: Term, depth: int = _EXPANSION_DEPTH) -> Sum:
        """The term as a sum, expanded `depth` operands deep."""
        found = self._sums.get(term)
        if found is None:
            found = self._expand(term, depth) if depth else None
            if found is None or len(found.factors) > _MAX_TERMS:
                found = Sum({term: 1})
            self._sums[term] = found
        return found

    def about(self, term: Term, scope: Scope) -> list[Inequality]:
        """The nearest inequalities that `term` is in."""
        found = self._index(scope).get(term, [])[:_FACTS_TRIED]
        counter = self._induction.counters.get(term)
        if counter and constant_of(counter.first) is None:
            low, high = (counter.first, term)[:: counter.direction]
            since_start = self.inequality(Relation(low, "<=", high, counter.signed))
            found.append(since_start._replace(basis=counter.basis))
        return found

    def _index(self, scope: Scope) -> dict[Term, list[Inequality]]:
        index = self._indexes.get(scope)
        if index is None:
            index = self._indexes[scope] = {}
            for relation in reversed(scope.facts):
                if relation.kind in ("<", "<="):
                    inequality = self.inequality(relation)
                    for term in inequality.excess.factors:
                        index.setdefault(term, []).append(inequality)
        return index

    def may_tighten(self, term: Term, scope: Scope) -> bool:
        """Whether a relation says more about `term` than the intervals of its parts have."""
        total = self.of(term)
        for part in total.factors:
            for left, right, excess, *_ in self.about(part, scope):
                side = left if part in left.factors else right
                is_bare = side.factors == {part: 1} and not side.constant
                if side != total and (
                    not is_bare or len(excess.factors.keys() & total.factors) > 1
                ):
                    return True
        return False

    def are_related(self, a: Term, b: Term, scope: Scope) -> bool:
        """Whether two terms are worth comparing as sums."""
        left, right = self.of(a).factors, self.of(b).factors
        return bool(left.keys() & right) or all(
            any(self.about(term, scope) for term in side) for side in (left, right)
        )

    def _expand(self, term: Term, depth: int) -> Sum | None:
        value = term.value
        if (bits := constant_of(term)) is not None:
            return Sum({}, to_signed(bits, width_of(value.type)))
        operation, parts = self._terms.parts(term)
        if operation not in (Op.IAdd, Op.ISub, Op.IMul):
            return None
        a, b = (self.of(part, depth - 1) for part in parts)
        if operation != Op.IMul:
            return a.plus(b, 1 if operation == Op.IAdd else -1)
        if a.factors and b.factors:
            return None
        return ZERO.plus(a, b.constant) if a.factors else ZERO.plus(b, a.constant)

    def inequality(self, relation: Relation) -> Inequality:
        """A `<` or `<=` relation as an inequality between sums."""
        if relation not in self._inequalities:
            left, right = self.of(relation.left), self.of(relation.right)
            excess = left.plus(right, -1).plus(Sum({}, relation.kind == "<"))
            limits = full_range(width_of(relation.left.value.type), relation.signed)
            self._inequalities[relation] = Inequality(left, right, excess, limits)
        return self._inequalities[relation]


class SumBounds:
    """Bounds sums in one scope. Each term stands for the same integer throughout."""

    def __init__(self, solver: Solver, sums: Sums, scope: Scope, depth: int) -> None:
        self._solver, self._sums, self._scope, self._depth = solver, sums, scope, depth
        self._intervals: dict[Term, Interval] = {}

    def interval(self, total: Sum) -> Interval:
        """The interval of a sum."""
        return Interval(-self.upper_bound(ZERO.plus(total, -1)), self.upper_bound(total))

    def proves(self, claim: Inequality) -> bool:
        """Whether the claim holds, with its left side not wrapping below nor its right above."""
        left, right, excess, limits, _ = claim
        return bool(
            self.upper_bound(excess) <= 0
            and self.upper_bound(ZERO.plus(left, -1)) <= -limits.lo
            and self.upper_bound(right) <= limits.hi
        )

    def upper_bound(self, total: Sum, steps: int = 2) -> Any:
        """An upper bound, after subtracting up to `steps` inequalities that cancel a term."""
        numbers = self._solver.numbers
        best = total.constant
        for term, factor in total.factors.items():
            best = best + factor * self._interval(term)[factor > 0]
        for (left, right, excess, limits, basis), times in self._useful(total) if steps else ():
            bound = self.upper_bound(total.plus(excess, -times), steps - 1) + basis
            if numbers.better_hi(best, bound) != best:
                left_room = limits.hi - self.upper_bound(left, steps - 1)
                right_room = -self.upper_bound(ZERO.plus(right, -1), steps - 1) - limits.lo
                if found := numbers.assume_if_likely(Interval(bound, bound), left_room, right_room):
                    best = numbers.better_hi(best, found.hi)
        return best

    def _useful(self, total: Sum) -> list[tuple[Inequality, int]]:
        found = {}
        for term, factor in total.factors.items():
            for inequality in self._sums.about(term, self._scope):
                times, rest = divmod(factor, inequality.excess.factors[term])
                if times > 0 and not rest:
                    found[id(inequality.excess), times] = (inequality, times)
        return list(found.values())[:_FACTS_TRIED]

    def _interval(self, term: Term) -> Interval:
        if term not in self._intervals:
            found = self._solver.interval(term, self._scope, self._depth)
            # Either end, taken alone, must carry the assumptions of both.
            self._intervals[term] = self._solver.numbers.with_shared_assumptions(found)
        return self._intervals[term]
