"""A quick guess at whether a place knows anything new about a value, to spare working it out."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from spvbuild.analysis.ranges.facts import Relation, Scope
from spvbuild.analysis.ranges.terms import Term, constant_of, is_tracked
from spvbuild.ir import Op
from spvbuild.ir.types import lanes_of

if TYPE_CHECKING:
    from spvbuild.analysis.ranges.engine import Ranges

_BITS = 509


class Relevance:
    """Each relation has a bit. A clash of bits can cost precision, but never soundness."""

    def __init__(self, ranges: Ranges) -> None:
        self._ranges = ranges
        self._bits: dict[Relation, int] = {}
        self._of_term: dict[Term, int] = defaultdict(int)
        self._of_scope: dict[Scope, int] = {}
        for block in ranges.cfg.order:
            for select in block.instructions():
                if select.op == Op.Select and is_tracked(select.type):
                    for lane in range(lanes_of(select.type)):
                        condition = ranges.terms.of(select.operands[0], lane)
                        ranges.scopes.relations(condition, True)
                        ranges.scopes.relations(condition, False)
        for relations in ranges.scopes.implied.values():
            for relation in relations:
                bit = self._bits.setdefault(relation, 1 << len(self._bits) % _BITS)
                for side in (relation.left, relation.right):
                    if constant_of(side) is None:
                        for term in (side, *ranges.sums.of(side).factors):
                            self._of_term[term] |= bit

    def add(self, term: Term) -> None:
        """Call it for each term after its operands."""
        ranges, value = self._ranges, term[0]
        if value.op == Op.Phi:
            parts = ranges.induction.leaders(term)
        elif value.op in (Op.Any, Op.All):
            vector = value.operands[0]
            parts = [ranges.terms.of(vector, lane) for lane in range(lanes_of(vector.type))]
        else:
            parts = ranges.terms.parts(term)[1]
        for part in parts:
            self._of_term[term] |= self._of_term.get(part, 0)

    def has_news(self, term: Term, scope: Scope) -> bool:
        home = self._ranges.scopes.of[term[0].block]
        return bool(self._of_term.get(term, 0) & self._mask(scope) & ~self._mask(home))

    def _mask(self, scope: Scope) -> int:
        if scope not in self._of_scope:
            self._of_scope[scope] = sum({self._bits.get(relation, 0) for relation in scope.facts})
        return self._of_scope[scope]
