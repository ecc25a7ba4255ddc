"""The error and gamma functions. Each is an exponential, whose exponent needs twice the digits."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from spvbuild.lang import fma, select
from spvbuild_plugins.python.library import constants, pairs, series
from spvbuild_plugins.python.library.division import rough_quotient
from spvbuild_plugins.python.library.floats import copysign, isinf, isnan, special
from spvbuild_plugins.python.library.pairs import Pair
from spvbuild_plugins.python.library.powers import log
from spvbuild_plugins.python.library.primitives import deferred, spirv

_STIRLING_FROM = 8


@deferred
def erf(x: Any) -> Any:
    """The error function."""
    return copysign(1 - _far_erfc(abs(x)) if abs(x) >= 1 else _near_erf(x), x)


@deferred
def erfc(x: Any) -> Any:
    """The complementary error function, `1 - erf(x)`."""
    if abs(x) >= 0.5:
        tail = _far_erfc(abs(x))
        return select(x < 0, 2 - tail, tail)
    return 1 - _near_erf(x)


def _near_erf(x: Any) -> Any:
    # Beside the least normal numbers, the smaller term would be subnormal.
    factor = series.polynomial(x * x, constants.ERF)
    return select(abs(x) < 2.0**-64, x * (2 / math.sqrt(math.pi)), fma(factor, x, x))


@deferred
def _far_erfc(x: Any) -> Any:
    x = min(x, constants.LAST_ERFC[x.itemsize])
    below, lost = pairs.ordered_sum(2 * x, 1)
    small = series.polynomial(rough_quotient(x - 2, x + 2), constants.ERFC)
    exponent = pairs.plus(pairs.exact_product(-x, x), small - rough_quotient(lost, below))
    return series.exp_of_pair(exponent) / below


@deferred
def lgamma(x: Any) -> Any:
    """The logarithm of the gamma function's absolute value."""
    size = abs(x)
    logarithm, per_unit = _log_gamma(x)
    found = select(_is_tiny(x), -log(size), select(x > _vast(x), x * per_unit, logarithm[0]))
    # Beside its zeros at 1 and 2, even twice the digits would leave too few.
    near_1 = (x - 1) * series.polynomial(x - 1, constants.LGAMMA_NEAR_1)
    near_2 = (x - 2) * series.polynomial(x - 2, constants.LGAMMA_NEAR_2)
    found = select(abs(x - 1) <= 0.25, near_1, select(abs(x - 2) <= 0.25, near_2, found))
    return select(x == 1, 0, special(isinf(x) | _is_pole(x), math.inf, special(isnan(x), x, found)))


@deferred
def gamma(x: Any) -> Any:
    """The gamma function."""
    found = series.exp_of_pair(_log_gamma(x)[0])
    is_negative = (x < 0) & (spirv.Floor(x * 0.5) * 2 != spirv.Floor(x))
    found = select(_is_tiny(x), 1 / x, select(is_negative, -found, found))
    return special(_is_pole(x) | isnan(x), math.nan, select(x > _vast(x), math.inf, found))


def _vast(like: Any) -> Any:
    """Past this size, and below its inverse, a first term is all that matters."""
    return 2.0 ** (np.finfo(like.dtype).nmant + 8)


def _is_tiny(x: Any) -> Any:
    return abs(x) < 1 / _vast(x)


def _is_pole(x: Any) -> Any:
    return (x < 0) & (spirv.Floor(x) == x)


def _log_gamma(x: Any) -> tuple[Pair, Any]:
    """`lgamma(x)` for an `x` that is neither tiny nor vast, and `log(x) - 1` for a vast one."""
    size = abs(x)
    is_small = size < _STIRLING_FROM
    found, per_unit = _stirling(pairs.exact_sum(size, x.dtype.type(is_small) * _STIRLING_FROM))
    if is_small:
        found = pairs.subtract(found, series.log_of_pair(_rising_product(size)))
    if x < 0:
        # The reflection formula, with sin(pi * r) as pi * r * sinc(r).
        rest = min(size - spirv.Floor(size), spirv.Ceil(size) - size)
        sinc = pairs.times(
            pairs.exact_product(rest, rest), series.polynomial(rest * rest, constants.LOG_SINC)
        )
        found = pairs.add(
            found, pairs.add(series.log_of_pair(pairs.exact_product(size, rest)), sinc)
        )
        found = pairs.negated(found)
    return found, per_unit


def _stirling(x: Pair) -> tuple[Pair, Any]:
    per_unit = pairs.plus(series.log_of_pair(x), -1)
    inverse = 1 / x[0]
    high, low = constants.STIRLING_OFFSET[inverse.itemsize]
    small = fma(series.polynomial(inverse * inverse, constants.STIRLING), inverse, low)
    leading = pairs.multiply(pairs.plus(x, -0.5), per_unit)
    return pairs.add(leading, pairs.ordered_sum(high, small)), per_unit[0]


def _rising_product(x: Any) -> Pair:
    """`x * (x + 1) * ... * (x + 7)`, whose factors pair up as `x * (x + 7)` and a constant."""
    found = ends = pairs.times(pairs.exact_sum(x, 7), x)
    for constant in (6, 10, 12):
        found = pairs.multiply(found, pairs.plus(ends, constant))
    return found
