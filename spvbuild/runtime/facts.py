"""Tests the conditions of a kernel's modules on one launch, and works out no part of them twice."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from spvbuild.artifact.conditions import OPERATORS, Unknown, Value, conjuncts

_Rule = Callable[["Facts"], int]


class Facts(dict[int, int]):
    """A launch's values, and whether each part of a condition holds. Each is found when asked."""

    __slots__ = ("_rules", "situation")

    def __init__(self, rules: Sequence[_Rule], situation: Any) -> None:
        self._rules, self.situation = rules, situation

    def __missing__(self, number: int) -> int:
        found = self[number] = self._rules[number](self)
        return found


class Conditions:
    """Turns each into closures, which take a third of the time of a walk over its tree."""

    def __init__(self, conditions: Sequence[Any], reader: Callable[[Value], _Rule]) -> None:
        """`reader` gives the rule for a value, which may raise `Unknown`."""
        self._conditions, self._reader = conditions, reader
        self._rules: list[_Rule] = []
        self._numbers: dict[Any, int] = {}
        self._parts = [list(map(self._number, conjuncts(each))) for each in conditions]

    def first_that_holds(self, situation: Any) -> int:
        holds = Facts(self._rules, situation).__getitem__
        for at, parts in enumerate(self._parts[:-1]):
            if all(map(holds, parts)):
                return at
        return len(self._parts) - 1

    def unmet(self, at: int, situation: Any) -> list[Any]:
        """The parts of one condition that do not hold."""
        facts = Facts(self._rules, situation)
        parts = zip(conjuncts(self._conditions[at]), self._parts[at], strict=True)
        return [part for part, number in parts if not facts[number]]

    def _number(self, fact: Any) -> int:
        if fact not in self._numbers:
            self._rules.append(self._reader(fact) if type(fact) is Value else self._rule(fact))
            self._numbers[fact] = len(self._rules) - 1
        return self._numbers[fact]

    def _rule(self, expression: Any) -> _Rule:
        if type(expression) is int:
            return lambda _: expression
        if type(expression) is Value:
            return itemgetter(self._number(expression))
        name, parts = expression[0], list(map(self._rule, expression[1:]))
        if name in ("and", "or"):
            join = all if name == "and" else any
            return lambda facts: join(part(facts) for part in parts)
        operator = OPERATORS[name]
        if len(parts) != 2:
            return lambda facts: operator(*[part(facts) for part in parts])
        left, right = parts
        if name not in ("<", "<=", "=="):
            return lambda facts: operator(left(facts), right(facts))

        def compare(facts: Facts) -> int:
            try:
                return operator(left(facts), right(facts))
            except Unknown:
                return False

        return compare
