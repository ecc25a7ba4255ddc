"""The circular and hyperbolic functions."""

from __future__ import annotations

import math
from typing import Any

from spvbuild.lang import clamp, select
from spvbuild_plugins.python.library import series
from spvbuild_plugins.python.library.floats import (
    copysign,
    isfinite,
    isinf,
    isnan,
    signbit,
    special,
)
from spvbuild_plugins.python.library.powers import exp, expm1, log, log1p, sqrt
from spvbuild_plugins.python.library.primitives import spirv

_HUGE = 1e9
"""Past it, adding 1 to a square changes nothing."""


def sin(x: Any) -> Any:
    return _odd(x, series.sin(x) if x.itemsize == 8 else spirv.Sin(x))


def cos(x: Any) -> Any:
    return special(~isfinite(x), math.nan, series.cos(x) if x.itemsize == 8 else spirv.Cos(x))


def tan(x: Any) -> Any:
    return _odd(x, series.tan(x) if x.itemsize == 8 else spirv.Tan(x))


def _odd(x: Any, result: Any) -> Any:
    return special(~isfinite(x), math.nan, special(x == 0, x, result))


def atan(x: Any) -> Any:
    found = series.atan(x) if x.itemsize == 8 else spirv.Atan(clamp(x, -_HUGE, _HUGE))
    # A tiny number is its own answer, and the series would pass through subnormal ones.
    found = select(abs(x) < 1 / _HUGE, x, found) if x.itemsize == 8 else found
    return special(isnan(x) | (x == 0), x, found)


def atan2(y: Any, x: Any) -> Any:
    is_steep = abs(y) > abs(x)
    smaller, larger = select(is_steep, abs(x), abs(y)), select(is_steep, abs(y), abs(x))
    angle = atan(special(isinf(smaller), 1, smaller / select(larger == 0, 1, larger)))
    angle = select(is_steep, math.pi / 2 - angle, angle)
    found = copysign(select(signbit(x), math.pi - angle, angle), y)
    return special(isnan(x) | isnan(y), math.nan, found)


def asin(x: Any) -> Any:
    return atan2(x, sqrt((1 - x) * (1 + x)))


def acos(x: Any) -> Any:
    return atan2(sqrt((1 - x) * (1 + x)), x)


def sinh(x: Any) -> Any:
    grown, root = expm1(abs(x)), exp(abs(x) * 0.5)
    return copysign(select(abs(x) < 20, (grown + grown / (grown + 1)) * 0.5, root * 0.5 * root), x)


def cosh(x: Any) -> Any:
    root = exp(abs(x) * 0.5)
    return root * 0.5 * root + 0.5 / (root * root)


def tanh(x: Any) -> Any:
    grown = expm1(2 * min(abs(x), 20))
    return copysign(select(abs(x) >= 20, 1, grown / (grown + 2)), x)


def asinh(x: Any) -> Any:
    size = abs(x)
    found = log1p(size + size * size / (1 + sqrt(1 + size * size)))
    return copysign(select(size > _HUGE, log(size) + math.log(2), found), x)


def acosh(x: Any) -> Any:
    found = select(x > _HUGE, log(x) + math.log(2), log1p(x - 1 + sqrt((x - 1) * (x + 1))))
    return special(x < 1, math.nan, found)


def atanh(x: Any) -> Any:
    return copysign(0.5 * log1p(2 * abs(x) / (1 - abs(x))), x)


def degrees(x: Any) -> Any:
    return x * (180 / math.pi)


def radians(x: Any) -> Any:
    return x * (math.pi / 180)
