"""Exact integers that depend on a launch: polynomials in its values, minima, maxima and quotients.

Each carries its assumptions, which are polynomials that must not be negative for it to mean
anything. Arithmetic gathers them, so that none is ever lost.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from spvbuild.artifact.conditions import Expression

Monomial = tuple["Atom", ...]
_NOTHING: frozenset[Polynomial] = frozenset()
_PROOF_DEPTH = 3


class Atom:
    """A launch value, or an operation that does not distribute."""

    def __init__(self, operator: str | None, operands: tuple[Any, ...], lo: int, hi: int) -> None:
        self.operator, self.operands, self.lo, self.hi = operator, operands, lo, hi
        self.tree: Any = (operator, *map(to_expression, operands)) if operator else operands[0]
        self.size = 1 + sum(map(size_of, operands)) if operator else 1
        self.order = f"{self.tree!r} {lo} {hi}"
        self.hash = hash(self.order)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self.order == other.order

    def __hash__(self) -> int:
        return self.hash

    def __lt__(self, other: Atom) -> bool:
        return self.order < other.order


class Polynomial:
    """A polynomial in atoms, with the assumptions under which it is valid."""

    __slots__ = ("_hash", "_limits", "assumed", "terms")

    def __init__(self, terms: dict[Monomial, int], assumed: frozenset[Polynomial]) -> None:
        self.terms, self.assumed = terms, assumed
        self._hash: int | None = None
        self._limits: tuple[int, int] | None = None

    def __eq__(self, other: object) -> bool:
        """Compare the terms, and ignore the assumptions."""
        return isinstance(other, int | Polynomial) and self.terms == _terms(other)

    def __hash__(self) -> int:
        if self._hash is None:
            is_constant = len(self.terms) == (() in self.terms)
            self._hash = hash(
                self.terms.get((), 0) if is_constant else frozenset(self.terms.items())
            )
        return self._hash

    def __add__(self, other: Number, sign: int = 1) -> Number:
        terms = dict(self.terms)
        for monomial, factor in _terms(other).items():
            if total := terms.pop(monomial, 0) + sign * factor:
                terms[monomial] = total
        return _number(terms, assumptions(self, other))

    def __mul__(self, other: Number) -> Number:
        if isinstance(other, int):
            return _number({m: f * other for m, f in self.terms.items() if other}, self.assumed)
        terms: dict[Monomial, int] = {}
        for theirs, b in _terms(other).items():
            for mine, a in self.terms.items():
                monomial = tuple(sorted(mine + theirs)) if theirs else mine
                terms[monomial] = terms.get(monomial, 0) + a * b
        return _number({m: f for m, f in terms.items() if f}, assumptions(self, other))

    def __neg__(self) -> Number:
        return self * -1

    def __sub__(self, other: Number) -> Number:
        return self.__add__(other, -1)

    def __rsub__(self, other: Number) -> Number:
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__

    @property
    def limits(self) -> tuple[int, int]:
        """A lower and an upper bound that hold at every launch."""
        if self._limits is not None:
            return self._limits
        low = high = 0
        for monomial, factor in self.terms.items():
            lo = hi = factor
            for atom in monomial:
                corners = (lo * atom.lo, lo * atom.hi, hi * atom.lo, hi * atom.hi)
                lo, hi = min(corners), max(corners)
            low, high = low + lo, high + hi
        self._limits = (low, high)
        return self._limits


Number = int | Polynomial


def _terms(number: Number) -> dict[Monomial, int]:
    return number.terms if isinstance(number, Polynomial) else {(): number} if number else {}


def _number(terms: dict[Monomial, int], assumed: frozenset[Polynomial]) -> Number:
    if assumed or len(terms) > (() in terms):
        return Polynomial(terms, assumed)
    return terms.get((), 0)


def assumptions(*numbers: Number) -> frozenset[Polynomial]:
    """The union of the numbers' assumptions."""
    found = _NOTHING
    for number in numbers:
        if isinstance(number, Polynomial) and number.assumed:
            found = number.assumed if found <= number.assumed else found | number.assumed
    return found


def assuming(number: Number, assumed: frozenset[Polynomial]) -> Number:
    """The number, with more assumptions."""
    own = assumptions(number)
    return number if assumed <= own else _with_assumptions(number, own | assumed)


def unconditional(number: Number) -> Number:
    """The number without its assumptions."""
    return _with_assumptions(number, _NOTHING) if assumptions(number) else number


def _with_assumptions(number: Number, assumed: frozenset[Polynomial]) -> Number:
    made = _number(_terms(number), assumed)
    if isinstance(made, Polynomial) and isinstance(number, Polynomial):
        made._hash, made._limits = number._hash, number._limits
    return made


def limits_of(number: Number) -> tuple[int, int]:
    """A lower and an upper bound of the number that hold at every launch."""
    return number.limits if isinstance(number, Polynomial) else (number, number)


def size_of(number: Number) -> int:
    """The number of nodes in the number's expression."""
    return sum(1 + sum(atom.size for atom in monomial) for monomial in _terms(number))


def atom(operator: str | None, operands: Iterable[Any], lo: int, hi: int) -> Number:
    """A number from `lo` to `hi`: an operator on operands, or with no operator a launch value."""
    return lo if lo == hi else Polynomial({(Atom(operator, tuple(operands), lo, hi),): 1}, _NOTHING)


def extreme(operator: str, numbers: Iterable[Number]) -> Number:
    """The minimum or maximum of the numbers, for the operator `"min"` or `"max"`."""
    given = tuple(numbers)
    return assuming(_unconditional_extreme(operator, given), assumptions(*given))


@lru_cache(maxsize=4096)
def _unconditional_extreme(operator: str, given: tuple[Number, ...]) -> Number:
    sign = 1 if operator == "max" else -1
    kept: list[Number] = []
    for number in (part for each in given for part in _operands_of(operator, unconditional(each))):
        if not any(is_never_negative((other - number) * sign) for other in kept):
            kept = [other for other in kept if not is_never_negative((number - other) * sign)]
            kept.append(number)
    if len(kept) > 1:
        # What all share stays outside, where it can cancel: min(a - 1, b - 1) is min(a, b) - 1.
        constants = [_terms(number).get((), 0) for number in kept if isinstance(number, Polynomial)]
        shared = min(constants)
        kept = sorted(
            (number - shared for number in kept), key=lambda number: repr(to_expression(number))
        )
        pick = max if operator == "max" else min
        lows, highs = zip(*map(limits_of, kept), strict=True)
        kept = [atom(operator, kept, pick(lows), pick(highs)) + shared]
    return kept[0]


def _operands_of(operator: str, number: Number) -> list[Number]:
    terms = _terms(number)
    varying = [(monomial, factor) for monomial, factor in terms.items() if monomial]
    if len(varying) == 1 and varying[0][1] == len(varying[0][0]) == 1:
        (inner,) = varying[0][0]
        if inner.operator == operator:
            return [operand + terms.get((), 0) for operand in inner.operands]
    return [number]


def quotient(dividend: Number, divisor: Number) -> Number:
    """The quotient, rounded down. A divisor below 1 counts as 1."""
    a, b, assumed = unconditional(dividend), unconditional(divisor), assumptions(dividend, divisor)
    b = max(b, 1) if isinstance(b, int) else b
    if isinstance(b, int) and all(factor % b == 0 for m, factor in _terms(a).items() if m):
        return _number({m: f // b for m, f in _terms(a).items() if f // b}, assumed)
    corners = [x // max(y, 1) for x in limits_of(a) for y in limits_of(b)]
    return assuming(atom("//", (a, b), min(corners), max(corners)), assumed)


@lru_cache(maxsize=4096)
def is_at_least(a: Number, b: Number) -> bool:
    """Whether `a >= b` can be proved for every launch."""
    return is_never_negative(a - b)


def is_never_negative(number: Number, depth: int = _PROOF_DEPTH) -> bool:
    """Whether `number >= 0` can be proved, by replacing up to `depth` atoms with their bounds."""
    low, high = limits_of(number)
    if low >= 0 or high < 0 or not depth:
        return low >= 0
    return _is_never_negative_by_cases(unconditional(number), depth)


@lru_cache(maxsize=4096)
def _is_never_negative_by_cases(number: Number, depth: int) -> bool:
    # Sorted, as the first case decides, and equal numbers must get one answer whichever came first.
    for monomial, factor in sorted(_terms(number).items()):
        for at, inner in enumerate(monomial):
            others = monomial[:at] + monomial[at + 1 :]
            if inner.operator is None or any(other.lo < 0 for other in others):
                continue
            rest = number - Polynomial({monomial: factor}, _NOTHING)
            if inner.operator == "//":
                dividend, divisor = inner.operands
                if not isinstance(divisor, int) or factor % divisor:
                    continue
                bounds, factor = [dividend - (divisor - 1) * (factor > 0)], factor // divisor
            else:
                bounds = list(inner.operands) if inner.operator in ("min", "max") else []
            scale = Polynomial({others: factor}, _NOTHING)
            holds = (is_never_negative(rest + scale * bound, depth - 1) for bound in bounds)
            # A maximum is at least any one of its operands, and is exactly one of them.
            needs_all = inner.operator == ("min" if factor > 0 else "max")
            return all(holds) if needs_all else any(holds)
    return False


@lru_cache(maxsize=4096)
def to_expression(number: Number) -> Expression:
    """The number as an expression that the host can evaluate."""
    added, taken = sides_of(number)
    return added if taken == 0 else ("-", added, taken)


def sides_of(number: Number) -> tuple[Expression, Expression]:
    """Two sums with positive factors: the number is the first less the second."""
    sides: tuple[list[Any], list[Any]] = ([], [])
    for monomial, factor in sorted(_terms(number).items(), key=lambda t: (not t[0], t[0])):
        parts = [abs(factor)] * (abs(factor) != 1 or not monomial) + [a.tree for a in monomial]
        sides[factor < 0].append(("*", *parts) if parts[1:] else parts[0])
    added, taken = (("+", *side) if side[1:] else side[0] if side else 0 for side in sides)
    return added, taken
