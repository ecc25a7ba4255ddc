"""A quick test for whether a scope has new facts about a value, to save evaluating it again."""

from __future__ import annotations

from collections import defaultdict

from spvbuild.analysis.ranges.facts import Relation, Scope
from spvbuild.analysis.ranges.induction import Induction
from spvbuild.analysis.ranges.solver import Solver
from spvbuild.analysis.ranges.sums import Sums
from spvbuild.analysis.ranges.terms import Term, constant_of, is_tracked
from spvbuild.ir import Op
from spvbuild.ir.types import lanes_of

_BITS = 509


class Relevance:
    """A bit set of the relations that bear on each term. A collision is never unsound."""

    def __init__(self, solver: Solver, sums: Sums, induction: Induction) -> None:
        self._solver, self._induction = solver, induction
        self._bits: dict[Relation, int] = {}
        self._of_term: dict[Term, int] = defaultdict(int)
        self._of_scope: dict[Scope, int] = {}
        for block in solver.cfg.order:
            for select in block.instructions():
                if select.op == Op.Select and is_tracked(select.type):
                    for component in range(lanes_of(select.type)):
                        condition = solver.terms.of(select.operands[0], component)
                        solver.scopes.relations(condition, True)
                        solver.scopes.relations(condition, False)
        for relations in solver.scopes.implied.values():
            for relation in relations:
                bit = self._bits.setdefault(relation, 1 << len(self._bits) % _BITS)
                for side in (relation.left, relation.right):
                    if constant_of(side) is None:
                        for term in (side, *sums.of(side).factors):
                            self._of_term[term] |= bit

    def add(self, term: Term) -> None:
        """Record a term. Its operands must have been added before it."""
        terms, value = self._solver.terms, term.value
        if value.op == Op.Phi:
            parts = self._induction.primaries_of(term)
        elif value.op in (Op.Any, Op.All):
            parts = terms.all_of(value.operands[0])
        else:
            parts = terms.parts(term)[1]
        for part in parts:
            self._of_term[term] |= self._of_term.get(part, 0)

    def has_new_facts(self, term: Term, scope: Scope) -> bool:
        """Whether the scope has a fact about the term that does not hold at its definition."""
        home = self._solver.scopes.of[term.value.block]
        return bool(self._of_term.get(term, 0) & self._mask(scope) & ~self._mask(home))

    def _mask(self, scope: Scope) -> int:
        if scope not in self._of_scope:
            self._of_scope[scope] = sum({self._bits.get(relation, 0) for relation in scope.facts})
        return self._of_scope[scope]
