"""The trigonometric functions, their inverses, and range reduction for angles of any size."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from spvbuild.lang import Vec2, bitcast, clamp, fma, i32, select, u32
from spvbuild.lang.maths import wide_product
from spvbuild_plugins.python.library import constants, pairs, series
from spvbuild_plugins.python.library.division import sqrt
from spvbuild_plugins.python.library.floats import (
    copysign,
    exponent_of,
    isfinite,
    isinf,
    isnan,
    signbit,
    special,
)
from spvbuild_plugins.python.library.primitives import deferred, is_fast, spirv

_STEEP = 1e9
"""A tangent past it is that of a quarter turn, as far as an `f32` can tell."""
Words = tuple[Any, ...]
"""A long integer, as `u32` words with the highest first."""
_WINDOW = {4: 3, 8: 6}
"""Words of 2/pi. They leave every bit of the float that is nearest to a quarter turn."""
_STRIDES = {4: (2, 1), 8: (16, 8, 4, 2, 1)}


@deferred
def sin(x: Any) -> Any:
    """The sine of `x` radians."""
    if series.takes_own("sin", x):
        return spirv.Sin(x)
    quadrant, rest = reduced(abs(x))
    return _odd(x, _sine(quadrant, rest))


@deferred
def cos(x: Any) -> Any:
    """The cosine of `x` radians."""
    if series.takes_own("cos", x):
        return spirv.Cos(x)
    quadrant, rest = reduced(abs(x))
    return select(isfinite(x), _sine(quadrant + 1, rest), math.nan)


@deferred
def tan(x: Any) -> Any:
    """The tangent of `x` radians."""
    if series.takes_own("tan", x):
        return spirv.Tan(x)
    quadrant, rest = reduced(abs(x))
    found = series.odd_series(rest, constants.TAN)
    return _odd(x, -1 / found if quadrant & 1 else found)


def _sine(quadrant: Any, rest: Any) -> Any:
    cosine = fma(series.polynomial(rest * rest, constants.COS), rest * rest, 1)
    found = select(quadrant & 1, cosine, series.odd_series(rest, constants.SIN))
    return select(quadrant & 2, -found, found)


def _odd(x: Any, of_size: Any) -> Any:
    found = select(x == 0, x, select(x < 0, -of_size, of_size))
    return select(isfinite(x), found, math.nan)


@deferred
def atan(x: Any) -> Any:
    """The inverse tangent, in radians."""
    if is_fast():
        return spirv.Atan(clamp(x, -_STEEP, _STEEP))
    is_steep = abs(x) > 1
    angle = series.odd_series(1 / abs(x) if is_steep else abs(x), constants.ATAN)
    return copysign(select(is_steep, _quarter_turns_less(1, angle), angle), x)


@deferred
def atan2(y: Any, x: Any) -> Any:
    """The angle of the point `(x, y)`, from -pi to pi."""
    is_steep = abs(y) > abs(x)
    smaller, larger = select(is_steep, abs(x), abs(y)), select(is_steep, abs(y), abs(x))
    slope = special(isinf(smaller), 1, smaller / select(larger == 0, 1, larger))
    angle = spirv.Atan(slope) if is_fast() else series.odd_series(slope, constants.ATAN)
    steep = _quarter_turns_less(1, select(signbit(x), -angle, angle))
    found = select(is_steep, steep, select(signbit(x), _quarter_turns_less(2, angle), angle))
    return special(isnan(x) | isnan(y), math.nan, copysign(found, y))


@deferred
def asin(x: Any) -> Any:
    """The inverse sine, in radians."""
    angle = _small_asin(abs(x))
    return copysign(select(abs(x) > 0.5, _quarter_turns_less(1, 2 * angle), angle), x)


@deferred
def acos(x: Any) -> Any:
    """The inverse cosine, in radians."""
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
    """Converts radians to degrees."""
    return x * (180 / math.pi)


def radians(x: Any) -> Any:
    """Converts degrees to radians."""
    return x * (math.pi / 180)


def reduced(size: Any) -> tuple[Any, Any]:
    """The nearest count of quarter turns, right in its last two bits, and the angle left over."""
    if size < 2.0 ** constants.LARGE_ANGLE_EXPONENT[size.itemsize]:
        whole = series.nearest_whole(size, 2 / np.pi)
        for piece in constants.QUARTER_TURN[size.itemsize]:  # Cody and Waite's reduction.
            size = fma(whole, -piece, size)
        return series.as_integer(whole), size
    return _large_reduced(size)


def _large_reduced(size: Any) -> tuple[Any, Any]:
    """Payne and Hanek's reduction: a product with 2/pi, without the bits that add whole turns.

    The product is in fixed point, with two bits before the point.
    """
    window, places = _window(size), np.finfo(size.dtype).nmant % 32
    if size.itemsize == 4:
        top, second, _ = _times(window, bitcast(size, u32) & (1 << places) - 1 | 1 << places)
        digits: Words = (i32(top << 2) >> 16, top << 2 & 0xFFFF | second >> 30)
        digits = (*digits, second >> 14 & 0xFFFF, second << 2 & 0xFFFF)
        base, unit = 2.0**16, 2.0**-64
    else:
        low, high = bitcast(size, Vec2[u32])
        upper = _times(window[1:], high & (1 << places) - 1 | 1 << places)
        top, *others = _sum(_times(window, low), (*upper, u32(0)))
        digits, base, unit = (i32(top << 2) >> 2, *others[:3]), 2.0**32, 2.0**-126
    head, tail = pairs.ordered_sum(size.dtype.type(digits[0]) * base, size.dtype.type(digits[1]))
    for digit in digits[2:]:
        head, lost = pairs.ordered_sum(head * base, size.dtype.type(digit))
        tail = fma(tail, base, lost)
    high, low = constants.HALF_PI[size.itemsize]
    head, tail = pairs.multiply((head, tail), (size.dtype.type(high), low))
    return i32(top + (1 << 29) >> 30), (head + tail) * unit


def _window(size: Any) -> Words:
    """The words of 2/pi that matter at this exponent. Selects cost less than a table would."""
    start = u32(exponent_of(size) - constants.LARGE_ANGLE_EXPONENT[size.itemsize])
    words: Words = constants.TWO_OVER_PI[size.itemsize]
    for stride in _STRIDES[size.itemsize]:
        count, is_far = _WINDOW[size.itemsize] + stride, start & 32 * stride != 0
        chosen: Words = ()
        for near, far in zip(words[:count], words[stride:], strict=True):
            chosen = (*chosen, select(is_far, u32(far), u32(near)))
        words = chosen
    window: Words = ()
    for high, low in zip(words[:-1], words[1:], strict=True):  # noqa: RUF007
        carried = spirv.ShiftRightLogical(low >> 1, ~start & 31)
        window = (*window, spirv.ShiftLeftLogical(high, start & 31) | carried)
    return window


def _times(words: Words, factor: Any) -> Words:
    """The product's low words, as many as were given."""
    low, carry = wide_product(words[-1], factor)
    found: Words = (low,)
    for word in words[-2::-1]:
        low, high = wide_product(word, factor)
        found, carry = (low + carry, *found), high + u32(low + carry < low)
    return found


def _sum(a: Words, b: Words) -> Words:
    found: Words = ()
    carry = u32(0)
    for x, y in zip(a[::-1], b[::-1], strict=True):
        total = x + y + carry
        found, carry = (total, *found), u32((x + y < x) | (total < carry))
    return found
