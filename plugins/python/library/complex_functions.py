"""Functions of complex numbers. Each takes and gives the real and imaginary parts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from spvbuild.lang import select
from spvbuild_plugins.python.library.floats import special

_Pair = tuple[Any, Any]
_LARGE = {4: 2.0**60, 8: 2.0**500}
"""The squares of numbers between this and its inverse are normal."""
_SATURATED = {4: 10, 8: 20}
"""Past this, `tanh` rounds to 1."""


def divide(a: Any, b: Any, c: Any, d: Any) -> _Pair:
    """`(a + bj) / (c + dj)` by Smith's method, which squares nothing."""
    is_flat = abs(c) >= abs(d)
    large, small = select(is_flat, c, d), select(is_flat, d, c)
    first, second = select(is_flat, a, b), select(is_flat, b, a)
    ratio = special(large == 0, 0, small / large)
    size = special(large == 0, 0, large + small * ratio)
    real, imag = first + second * ratio, second - first * ratio
    return real / size, select(is_flat, imag, -imag) / size


def reciprocal(x: Any, y: Any) -> _Pair:
    """`1 / z`."""
    return divide(x.dtype.type(1), x.dtype.type(0), x, y)


def power(x: Any, y: Any, c: Any, d: Any) -> _Pair:
    """`(x + yj) ** (c + dj)`."""
    size, angle = log(x, y)
    real, imag = exp(c * size - d * angle, d * size + c * angle)
    is_one, is_zero = (c == 0) & (d == 0), (x == 0) & (y == 0) & (c > 0)
    return select(is_one, 1, select(is_zero, 0, real)), select(is_one | is_zero, 0, imag)


def sign(x: Any, y: Any) -> _Pair:
    """`z / abs(z)`, or 0."""
    size = np.hypot(x, y)
    return select(size == 0, 0, x / size), select(size == 0, 0, y / size)


def sqrt(x: Any, y: Any) -> _Pair:
    """The root whose real part is not negative."""
    size, large, one = max(abs(x), abs(y)), _LARGE[x.itemsize], x.dtype.type(1)
    there = select(size > large, 0.25, select(size < 1 / large, large, one))
    back = select(size > large, 2, select(size < 1 / large, large**-0.5, one))
    major = np.sqrt((abs(x * there) + np.hypot(x * there, y * there)) * 0.5) * back
    minor = select(major == 0, 0, abs(y) / (major + major))
    major, minor = special(np.isinf(y), abs(y), major), special(np.isinf(y), abs(y), minor)
    return select(x < 0, minor, major), np.copysign(select(x < 0, major, minor), y)


def exp(x: Any, y: Any) -> _Pair:
    """The exponential. A large one is taken in two factors, as it alone may overflow."""
    is_large = x > 64
    first = np.exp(select(is_large, x * 0.5, x))
    second, y = select(is_large, first, 1), special((x == -math.inf) & ~np.isfinite(y), 0, y)
    return first * np.cos(y) * second, special(y == 0, y, first * np.sin(y) * second)


def exp2(x: Any, y: Any) -> _Pair:
    """`2 ** z`."""
    size, angle = np.exp2(x), y * math.log(2)
    return size * np.cos(angle), special(y == 0, y, size * np.sin(angle))


def expm1(x: Any, y: Any) -> _Pair:
    """`exp(z) - 1`, without cancellation near 0."""
    return np.expm1(x) * np.cos(y) - 2 * np.sin(y * 0.5) ** 2, exp(x, y)[1]


def log(x: Any, y: Any) -> _Pair:
    """The logarithm whose imaginary part is from -pi to pi."""
    large, small = np.maximum(abs(x), abs(y)), np.minimum(abs(x), abs(y))
    is_near_one = (large > 0.5) & (large < 2)
    ratio = select(small == large, x.dtype.type(large > 0), small / large)
    excess = select(is_near_one, (large - 1) * (large + 1) + small * small, ratio * ratio)
    size = np.log(select(is_near_one, 1, large)) + np.log1p(excess) * 0.5
    return special(np.isinf(x) | np.isinf(y), math.inf, size), np.arctan2(y, x)


def log2(x: Any, y: Any) -> _Pair:
    """The logarithm to base 2."""
    real, imag = log(x, y)
    return real * math.log2(math.e), imag * math.log2(math.e)


def log10(x: Any, y: Any) -> _Pair:
    """The logarithm to base 10."""
    real, imag = log(x, y)
    return real * math.log10(math.e), imag * math.log10(math.e)


def log1p(x: Any, y: Any) -> _Pair:
    """`log(1 + z)`, without cancellation near 0."""
    real, imag = log(1 + x, y)
    return select(abs(x) + abs(y) < 0.5, np.log1p(x * (2 + x) + y * y) * 0.5, real), imag


def sinh(x: Any, y: Any) -> _Pair:
    """The hyperbolic sine."""
    return np.sinh(x) * np.cos(y), special(y == 0, y, np.cosh(x) * np.sin(y))


def cosh(x: Any, y: Any) -> _Pair:
    """The hyperbolic cosine."""
    return np.cosh(x) * np.cos(y), special(y == 0, y * np.sign(x), np.sinh(x) * np.sin(y))


def tanh(x: Any, y: Any) -> _Pair:
    """The hyperbolic tangent, by Kahan's formula."""
    tangent, sine = np.tan(y), np.sinh(x)
    secant = 1 + tangent * tangent
    size, is_far = 1 + secant * sine * sine, abs(x) > _SATURATED[x.itemsize]
    real = select(is_far, np.sign(x), secant * np.sqrt(1 + sine * sine) * sine / size)
    return real, select(is_far, 4 * tangent / secant * np.exp(-2 * abs(x)), tangent / size)


def arcsin(x: Any, y: Any) -> _Pair:
    """The inverse sine. Kahan's products of roots put the branch cuts in their places."""
    (a, b), (c, d) = sqrt(1 - x, -y), sqrt(1 + x, y)
    return np.arctan2(x, a * c - b * d), np.arcsinh(a * d - b * c)


def arccos(x: Any, y: Any) -> _Pair:
    """The inverse cosine."""
    (a, b), (c, d) = sqrt(1 - x, -y), sqrt(1 + x, y)
    return 2 * np.arctan2(a, c), np.arcsinh(c * b - d * a)


def arccosh(x: Any, y: Any) -> _Pair:
    """The inverse hyperbolic cosine."""
    (a, b), (c, d) = sqrt(x - 1, y), sqrt(x + 1, y)
    return np.arcsinh(a * c + b * d), 2 * np.arctan2(b, c)


def arctanh(x: Any, y: Any) -> _Pair:
    """The inverse hyperbolic tangent."""
    distance = np.hypot(1 - abs(x), y)
    real = np.log1p(abs(x) / distance * 4 / distance) * 0.25
    return np.copysign(real, x), (np.arctan2(y, 1 + x) + np.arctan2(y, 1 - x)) * 0.5


def sin(x: Any, y: Any) -> _Pair:
    """The sine."""
    return _turned(sinh, x, y)


def cos(x: Any, y: Any) -> _Pair:
    """The cosine."""
    return cosh(-y, x)


def tan(x: Any, y: Any) -> _Pair:
    """The tangent."""
    return _turned(tanh, x, y)


def arcsinh(x: Any, y: Any) -> _Pair:
    """The inverse hyperbolic sine."""
    return _turned(arcsin, x, y)


def arctan(x: Any, y: Any) -> _Pair:
    """The inverse tangent."""
    return _turned(arctanh, x, y)


def _turned(function: Any, x: Any, y: Any) -> _Pair:
    """`function(1j * z) / 1j`."""
    real, imag = function(-y, x)
    return imag, -real
