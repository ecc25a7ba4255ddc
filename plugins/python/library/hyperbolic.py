"""The hyperbolic functions and their inverses."""

from __future__ import annotations

import math
from typing import Any

from spvbuild.lang import fma, select
from spvbuild_plugins.python.library import constants, series
from spvbuild_plugins.python.library.division import rough_quotient, sqrt
from spvbuild_plugins.python.library.floats import copysign, isnan, scaled, special
from spvbuild_plugins.python.library.powers import exp, log1p
from spvbuild_plugins.python.library.primitives import deferred, is_accurate, is_fast, spirv

_HUGE = 2.0**60
"""Past it, adding 1 changes nothing, and a square does not yet overflow."""


@deferred
def sinh(x: Any) -> Any:
    """The hyperbolic sine."""
    half = _half_exp(abs(x))
    far = half - rough_quotient(0.25, min(half, _HUGE))
    return copysign(select(abs(x) >= 1, far, series.odd_series(x, constants.SINH)), x)


@deferred
def cosh(x: Any) -> Any:
    """The hyperbolic cosine."""
    half = _half_exp(abs(x))
    return special(isnan(x), x, half + 0.25 / min(half, _HUGE))


def _half_exp(x: Any) -> Any:
    """`exp(x) / 2`, which overflows later than `exp` does."""
    if is_fast():
        root = exp(x * 0.5)
        return root * 0.5 * root
    rest, twos = series.split_exp(x)
    return scaled(1 + series.small_expm1(rest), twos - 1)


@deferred
def tanh(x: Any) -> Any:
    """The hyperbolic tangent."""
    if x.itemsize == 4 and is_accurate("tanh", x):  # Not for fastmath: some overflow on the way.
        return spirv.Tanh(x)
    far = 1 - rough_quotient(2.0, exp(2 * min(abs(x), 20)) + 1)
    return copysign(select(abs(x) >= 0.625, far, series.odd_series(x, constants.TANH)), x)


@deferred
def asinh(x: Any) -> Any:
    """The inverse hyperbolic sine."""
    size = min(abs(x), _HUGE)
    return copysign(_log_of_sum(abs(x), fma(size, size / (1 + sqrt(fma(size, size, 1))), size)), x)


@deferred
def acosh(x: Any) -> Any:
    """The inverse hyperbolic cosine."""
    past = min(x, _HUGE) - 1
    return special(x < 1, math.nan, _log_of_sum(x, past + sqrt(fma(past, past, 2 * past))))


def _log_of_sum(size: Any, excess: Any) -> Any:
    """`log1p(excess)`, where the excess is twice a huge `size`."""
    found = log1p(select(size > _HUGE, size, excess))
    return select(size > _HUGE, found + math.log(2), found)


@deferred
def atanh(x: Any) -> Any:
    """The inverse hyperbolic tangent."""
    size = abs(x)
    twice, ratio = 2 * size, size / (1 - size)
    return copysign(0.5 * log1p(select(size < 0.5, fma(twice, ratio, twice), 2 * ratio)), x)
