"""Turns what a proof assumed into a short condition on the launch."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from spvbuild.analysis.launch.polynomials import (
    Number,
    Polynomial,
    is_never_negative,
    sides_of,
    to_expression,
)
from spvbuild.artifact.conditions import Expression, all_of

_MAX_COMPARED = 60


class Assumptions:
    """A set of polynomials that are assumed not to be negative."""

    def __init__(self, assumed: Iterable[Polynomial] = ()) -> None:
        self._strongest: dict[Any, Polynomial] = {}
        self.update(assumed)

    def __len__(self) -> int:
        return len(self._strongest)

    def update(self, assumed: Iterable[Polynomial]) -> None:
        """Add assumptions. Of two that differ only by a constant, the stronger is kept."""
        for number in assumed:
            varying = frozenset(term for term in number.terms.items() if term[0])
            rival = self._strongest.setdefault(varying, number)
            if number.terms.get((), 0) < rival.terms.get((), 0):
                self._strongest[varying] = number

    def condition(self) -> Expression:
        """The launch condition under which every assumption holds."""
        return _condition(frozenset(self._strongest.values()))


@lru_cache(maxsize=256)
def _condition(assumed: frozenset[Polynomial]) -> Expression:
    """The conjunction of the assumptions, without those that another one implies."""
    kept = sorted(assumed, key=lambda number: repr(to_expression(number)))
    for number in kept[:] if len(kept) <= _MAX_COMPARED else ():
        rivals = (
            o for o in kept if o is not number and _negative_terms(o) & _negative_terms(number)
        )
        if any(is_never_negative(number - other) for other in rivals):
            kept.remove(number)
    return all_of(*map(_comparison, kept))


def _negative_terms(number: Polynomial) -> set[Any]:
    return {monomial for monomial, factor in number.terms.items() if monomial and factor < 0}


def _comparison(number: Number) -> Expression:
    is_strict = isinstance(number, Polynomial) and number.terms.get(()) == -1
    larger, smaller = sides_of(number + is_strict)
    return ("<" if is_strict else "<=", smaller, larger)
