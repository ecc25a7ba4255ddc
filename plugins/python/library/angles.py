"""The circular functions and their inverses."""

from __future__ import annotations

import math
from typing import Any

from spvbuild.lang import clamp, fma, select
from spvbuild_plugins.python.library import constants, series, turns
from spvbuild_plugins.python.library.division import sqrt
from spvbuild_plugins.python.library.floats import (
    copysign,
    isfinite,
    isinf,
    isnan,
    signbit,
    special,
)
from spvbuild_plugins.python.library.primitives import is_fast, marked, spirv

_STEEP = 1e9
"""A tangent past it is that of a quarter turn, as far as an `f32` can tell."""


@marked
def sin(x: Any) -> Any:
    if series.takes_own("sin", x):
        return spirv.Sin(x)
    quadrant, rest = turns.reduced(abs(x))
    return _odd(x, _sine(quadrant, rest))


@marked
def cos(x: Any) -> Any:
    if series.takes_own("cos", x):
        return spirv.Cos(x)
    quadrant, rest = turns.reduced(abs(x))
    return select(isfinite(x), _sine(quadrant + 1, rest), math.nan)


@marked
def tan(x: Any) -> Any:
    if series.takes_own("tan", x):
        return spirv.Tan(x)
    quadrant, rest = turns.reduced(abs(x))
    found = series.odd_series(rest, constants.TAN)
    return _odd(x, -1 / found if quadrant & 1 else found)


def _sine(quadrant: Any, rest: Any) -> Any:
    cosine = fma(series.polynomial(rest * rest, constants.COS), rest * rest, 1)
    found = select(quadrant & 1, cosine, series.odd_series(rest, constants.SIN))
    return select(quadrant & 2, -found, found)


def _odd(x: Any, of_size: Any) -> Any:
    found = select(x == 0, x, select(x < 0, -of_size, of_size))
    return select(isfinite(x), found, math.nan)


@marked
def atan(x: Any) -> Any:
    if is_fast():
        return spirv.Atan(clamp(x, -_STEEP, _STEEP))
    is_steep = abs(x) > 1
    angle = series.odd_series(1 / abs(x) if is_steep else abs(x), constants.ATAN)
    return copysign(select(is_steep, _quarter_turns_less(1, angle), angle), x)


@marked
def atan2(y: Any, x: Any) -> Any:
    is_steep = abs(y) > abs(x)
    smaller, larger = select(is_steep, abs(x), abs(y)), select(is_steep, abs(y), abs(x))
    slope = special(isinf(smaller), 1, smaller / select(larger == 0, 1, larger))
    angle = spirv.Atan(slope) if is_fast() else series.odd_series(slope, constants.ATAN)
    steep = _quarter_turns_less(1, select(signbit(x), -angle, angle))
    found = select(is_steep, steep, select(signbit(x), _quarter_turns_less(2, angle), angle))
    return special(isnan(x) | isnan(y), math.nan, copysign(found, y))


@marked
def asin(x: Any) -> Any:
    angle = _small_asin(abs(x))
    return copysign(select(abs(x) > 0.5, _quarter_turns_less(1, 2 * angle), angle), x)


@marked
def acos(x: Any) -> Any:
    angle = _small_asin(abs(x))
    far = select(x > 0, 2 * angle, _quarter_turns_less(2, 2 * angle))
    return select(abs(x) > 0.5, far, _quarter_turns_less(1, copysign(angle, x)))


def _small_asin(size: Any) -> Any:
    """The arcsine up to 0.5, and half the arccosine past it."""
    return series.odd_series(select(size > 0.5, sqrt((1 - size) * 0.5), size), constants.ASIN)


def _quarter_turns_less(count: int, angle: Any) -> Any:
    high, low = constants.HALF_PI[angle.itemsize]
    return count * high - (angle - count * low)


def degrees(x: Any) -> Any:
    return x * (180 / math.pi)


def radians(x: Any) -> Any:
    return x * (math.pi / 180)
