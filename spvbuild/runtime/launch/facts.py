"""Evaluates a manifest's expressions for one launch, and no value or comparison twice."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

from spvbuild.artifact.conditions import OPERATORS, PART_KINDS, Unknown, Value, conjuncts

Rule = Callable[["Facts"], int]
"""Gives a value at a launch, or raises `Unknown`."""


class Rules:
    """Compiles expressions to closures, which take a third of the time of a walk over the tree."""

    def __init__(self, reader: Callable[[Value], Rule]) -> None:
        self._reader = reader
        self._by_identity: dict[int, tuple[Rule, Any]] = {}
        """Each with its expression, which must stay alive for its id to mean it."""
        self._remembered: dict[Any, Rule] = {}

    def of(self, expression: Any) -> Rule:
        if (found := self._by_identity.get(id(expression))) is None:
            found = self._by_identity[id(expression)] = self._rule(expression), expression
        return found[0]

    def _rule(self, expression: Any) -> Rule:
        if type(expression) is int:
            return lambda _: expression
        if type(expression) is Value or expression[0] in ("<", "<=", "=="):
            if expression not in self._remembered:
                compute = self._reader if type(expression) is Value else self._comparison
                self._remembered[expression] = itemgetter(compute(expression))
            return self._remembered[expression]
        name, parts = expression[0], list(map(self._rule, expression[1:]))
        if name in ("and", "or"):
            join = all if name == "and" else any
            return lambda facts: join(part(facts) for part in parts)
        operator = OPERATORS[name]
        if len(parts) != 2:
            return lambda facts: operator(*[part(facts) for part in parts])
        left, right = parts
        return lambda facts: operator(left(facts), right(facts))

    def _comparison(self, expression: Any) -> Rule:
        operator, (left, right) = OPERATORS[expression[0]], map(self._rule, expression[1:])

        def compare(facts: Facts) -> int:
            try:
                return operator(left(facts), right(facts))
            except Unknown:
                return False

        return compare


class Facts(dict[Rule, int]):
    """One launch's values and comparisons, each found when it is first asked for."""

    __slots__ = ("_rules", "constants", "key", "part")

    def __init__(self, rules: Rules, key: Any) -> None:
        self._rules, self.key = rules, key
        self.constants: Mapping[int, int] = {}
        """The specialization constants that a schedule sets."""
        self.part: Mapping[str, Sequence[int]] = {}
        """Where one part of a split dispatch lies, by `PART_KINDS`."""

    def __missing__(self, rule: Rule) -> int:
        found = self[rule] = rule(self)
        return found

    def number(self, expression: Any) -> int:
        return expression if type(expression) is int else self._rules.of(expression)(self)

    def holds(self, condition: Any) -> bool:
        try:
            return bool(self.number(condition))
        except Unknown:
            return False

    def unmet(self, condition: Any) -> list[Any]:
        """The parts of a condition that do not hold."""
        return [part for part in conjuncts(condition) if not self.holds(part)]

    def with_constants(self, constants: Mapping[int, int]) -> Facts:
        facts = Facts(self._rules, self.key)
        facts.constants = constants
        return facts

    def for_part(
        self, first: Sequence[int], size: Sequence[int], whole: Sequence[int], group: Sequence[int]
    ) -> Facts:
        """The facts for the `size` workgroups from `first` on, in a grid of `whole`."""
        facts = self.with_constants(self.constants)
        invocations = [at * count for at, count in zip(first, group, strict=True)]
        others = [total - count for total, count in zip(whole, size, strict=True)]
        facts.part = dict(zip(PART_KINDS, (invocations, first, others), strict=True))
        return facts
