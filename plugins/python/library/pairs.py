"""Double-word arithmetic. A pair is a float, and a far smaller one to add to it."""

from __future__ import annotations

from typing import Any

from spvbuild.lang import fma
from spvbuild_plugins.python.library.division import residual

Pair = tuple[Any, Any]


def exact_sum(a: Any, b: Any) -> Pair:
    """The sum of two floats as a pair, by Knuth's TwoSum."""
    high = a + b
    from_b = high - a
    return high, (a - (high - from_b)) + (b - from_b)


def ordered_sum(larger: Any, smaller: Any) -> Pair:
    """Dekker's Fast2Sum: `exact_sum` in half the steps. `larger` may also be 0."""
    high = larger + smaller
    return high, smaller - (high - larger)


def exact_product(a: Any, b: Any) -> Pair:
    """The product of two floats as a pair."""
    high = a * b
    return high, -residual(high, a, b)


def add(a: Pair, b: Pair) -> Pair:
    """The sum of two pairs."""
    high, low = exact_sum(a[0], b[0])
    return ordered_sum(high, low + (a[1] + b[1]))


def subtract(a: Pair, b: Pair) -> Pair:
    """The difference of two pairs."""
    return add(a, negated(b))


def negated(a: Pair) -> Pair:
    """The negative of a pair."""
    return -a[0], -a[1]


def plus(a: Pair, b: Any) -> Pair:
    """The sum of a pair and a float."""
    high, low = exact_sum(a[0], b)
    return ordered_sum(high, low + a[1])


def multiply(a: Pair, b: Pair) -> Pair:
    """The product of two pairs."""
    high, low = exact_product(a[0], b[0])
    return high, fma(a[0], b[1], fma(a[1], b[0], low))


def times(a: Pair, b: Any) -> Pair:
    """The product of a pair and a float."""
    high, low = exact_product(a[0], b)
    return high, fma(a[1], b, low)
