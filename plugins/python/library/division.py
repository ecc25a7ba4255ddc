"""Correctly rounded quotients and square roots, from a device's estimates.

Each estimate gets one correction, which is taken a little too short and a little too long. That
gives the right float twice, or the two floats beside a near-tie, and an exact residual decides.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from spvbuild.lang import fma, select
from spvbuild_plugins.python.library.floats import (
    exponent_of,
    is_ordinary,
    scaled_far,
    split,
    two_to,
)
from spvbuild_plugins.python.library.primitives import (
    deferred,
    device_quotient,
    is_accurate,
    is_fast,
    spirv,
)

_MODERATE = 2.0**40
"""Between this and its inverse, nothing on the way to a quotient overflows or is subnormal."""
_MARGIN = {4: 2.0**-16, 8: 2.0**-32}
"""More than the relative error of a correction."""


@deferred
def residual(a: Any, b: Any, c: Any) -> Any:
    """`a - b * c` with one rounding, where the product is close to `a`."""
    if is_fast() or is_accurate("fma", a):
        return fma(-b, c, a)
    # Dekker's product: halves of the digits multiply exactly.
    product, (b_high, b_low), (c_high, c_low) = b * c, _halves(b), _halves(c)
    lost = b_high * c_high - product + b_high * c_low + b_low * c_high + b_low * c_low
    return a - product - lost


def _halves(x: Any) -> tuple[Any, Any]:
    spread = x * (2.0 ** (np.finfo(x.dtype).nmant // 2 + 1) + 1)
    high = spread - (spread - x)
    return high, x - high


@deferred
def divide(a: Any, b: Any, own: Any) -> Any:
    """The correctly rounded `a / b`. `own` is the device's quotient."""
    if is_accurate("division", a):
        return own
    if _is_moderate(a) & _is_moderate(b):
        return _moderate_quotient(a, b)
    (top, high), (bottom, low) = split(a), split(b)
    found = scaled_far(_moderate_quotient(top, bottom), high - low)
    # Vulkan promises nothing for a huge divisor, so even 0 and infinity get a small one.
    unusual = device_quotient(select(is_ordinary(a), top, a), select(is_ordinary(b), bottom, b))
    return select(is_ordinary(a) & is_ordinary(b), found, unusual)


def _is_moderate(x: Any) -> Any:
    return (abs(x) > 1 / _MODERATE) & (abs(x) < _MODERATE)


@deferred
def _moderate_quotient(a: Any, b: Any) -> Any:
    inverse = device_quotient(1.0, b)
    if a.itemsize == 8:  # Vulkan promises an f64 only the accuracy of an f32.
        inverse = fma(fma(-b, inverse, 1), inverse, inverse)
    near = a * inverse
    short, long = _corrected(near, residual(a, near, b) * inverse)
    return select(abs(residual(a, short, b)) > abs((long - short) * b * 0.5), long, short)


def _corrected(near: Any, step: Any) -> tuple[Any, Any]:
    margin = _MARGIN[near.itemsize]
    return fma(step, 1 - margin, near), fma(step, 1 + margin, near)


def rough_quotient(a: Any, b: Any) -> Any:
    """`a / b` within 2.5 ULP, if `b` is neither tiny nor huge."""
    return device_quotient(a, b) if b.itemsize == 4 else a / b


@deferred
def sqrt(x: Any) -> Any:
    """The square root."""
    if is_fast():
        return spirv.Sqrt(abs(x))
    if is_accurate("sqrt", x):
        return select(x < 0, math.nan, select(x > 0, spirv.Sqrt(abs(x)), x))
    power = exponent_of(x) >> 1
    square = select(is_ordinary(x), abs(x) * two_to(-power, x) * two_to(-power, x), 1)
    inverse = spirv.InverseSqrt(square)
    if x.itemsize == 8:
        inverse = fma(fma(-square * inverse, inverse, 1), inverse * 0.5, inverse)
    near = square * inverse
    short, long = _corrected(near, residual(square, near, near) * (inverse * 0.5))
    # Tuckerman's test: the square is past the midpoint's just if it is past their product.
    root = select((residual(square, short, long) > 0) == (long > short), long, short)
    return select(x < 0, math.nan, select(is_ordinary(x), root * two_to(power, x), x))
