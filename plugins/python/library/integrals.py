"""The error and gamma functions."""

from __future__ import annotations

import math
from typing import Any

from spvbuild.lang import select
from spvbuild_plugins.python.library.angles import sin
from spvbuild_plugins.python.library.floats import copysign, floor, isinf, rint, special
from spvbuild_plugins.python.library.powers import exp, log
from spvbuild_plugins.python.library.series import polynomial

_FAR = 1.5
# For each size of float: the series of erf(x) * exp(x * x) in 2 * x * x, and the fraction's depth.
_NEAR = {
    size: tuple(1 / math.prod(range(1, 2 * n + 2, 2)) for n in range(terms, -1, -1))
    for size, terms in ((4, 14), (8, 26))
}
_DEPTH = {4: 24, 8: 100}
_STIRLING = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)


def erf(x: Any) -> Any:
    return _near_erf(x) if abs(x) < _FAR else copysign(1 - _far_erfc(abs(x)), x)


def erfc(x: Any) -> Any:
    if abs(x) < _FAR:
        return 1 - _near_erf(x)
    tail = _far_erfc(abs(x))
    return select(x < 0, 2 - tail, tail)


def _near_erf(x: Any) -> Any:
    return x * polynomial(2 * x * x, _NEAR[x.itemsize]) * exp(-x * x) * (2 / math.sqrt(math.pi))


def _far_erfc(x: Any) -> Any:
    """By Laplace's continued fraction."""
    below = x
    for depth in range(_DEPTH[x.itemsize], 0, -1):
        below = x + x.dtype.type(depth) * 0.5 / below
    return exp(-x * x) / (below * math.sqrt(math.pi))


def lgamma(x: Any) -> Any:
    logarithm, factors = _stirling(select(x > 0, x, 1 - x))
    found = logarithm - log(factors)
    found = select(x > 0, found, math.log(math.pi) - log(abs(_sine_of_half_turns(x))) - found)
    return select((x == 1) | (x == 2), 0, special(isinf(x), math.inf, found))


def gamma(x: Any) -> Any:
    logarithm, factors = _stirling(select(x > 0, x, 1 - x))
    # In two halves, as gamma(1 - x) overflows before gamma(x) underflows.
    root = exp(select(x > 0, logarithm, -logarithm) * 0.5)
    reflected = math.pi * root / _sine_of_half_turns(x) * (factors * root)
    found = select(x > 0, root * root / factors, reflected)
    found = special((x < 0) & (floor(x) == x), math.nan, found)
    return special(x == 0, 1 / x, special(x == math.inf, x, found))


def _stirling(x: Any) -> tuple[Any, Any]:
    """For a positive `x`: gamma is the exponential of the first over the second."""
    factors = x.dtype.type(1)
    for _ in range(x.itemsize + 2):
        factors, x = (
            select(x < x.itemsize + 2, factors * x, factors),
            select(x < x.itemsize + 2, x + 1, x),
        )
    correction = polynomial(1 / (x * x), _STIRLING) / x
    return (x - 0.5) * log(x) - x + 0.5 * math.log(math.tau) + correction, factors


def _sine_of_half_turns(x: Any) -> Any:
    found = sin((x - rint(x)) * math.pi)
    return select(floor(rint(x) * 0.5) * 2 == rint(x), found, -found)
