"""The polynomials and range reductions that exponentials and logarithms are built from.

`fma` stands wherever the result is good enough whether or not the device fuses it.
"""

from __future__ import annotations

import math
from typing import Any

from spvbuild.lang import fma, i32, select
from spvbuild_plugins.python.library import constants, pairs
from spvbuild_plugins.python.library.division import residual, rough_quotient
from spvbuild_plugins.python.library.floats import scaled, split
from spvbuild_plugins.python.library.pairs import Pair
from spvbuild_plugins.python.library.primitives import is_accurate, is_fast, spirv

BySize = dict[int, tuple[float, ...]]
_EXP_LIMIT = {4: 160.0, 8: 1100.0}
"""Past it, a power of two is 0 or infinite, and so is a power of e."""


def takes_own(function: str, x: Any) -> Any:
    """Whether the device's own function is to be used. Vulkan has none for `f64`."""
    return x.itemsize == 4 and (is_fast() or is_accurate(function, x))


def polynomial(x: Any, by_size: BySize) -> Any:
    """Evaluates at `x` the polynomial whose coefficients `by_size` has for its type."""
    coefficients = by_size[x.itemsize]
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = fma(total, x, coefficient)
    return total


def odd_series(x: Any, by_size: BySize) -> Any:
    """`x + x**3 * P(x**2)`."""
    square = x * x
    return fma(polynomial(square, by_size) * square, x, x)


def nearest_whole(x: Any, factor: float) -> Any:
    """The whole number nearest to `x * factor`, or either neighbour near a tie."""
    return spirv.Floor(fma(x, factor, 0.5))


def as_integer(whole: Any) -> Any:
    """Converts a float that holds a whole number to `i32`."""
    return spirv.ConvertFToS(whole, type=i32)


def limited(exponent: Any) -> Any:
    """Clamps an exponent so that it converts to an integer. NaN gives some number."""
    limit = _EXP_LIMIT[exponent.itemsize]
    return spirv.NMin(spirv.NMax(exponent, -limit), limit)


def small_expm1(x: Any) -> Any:
    """`exp(x) - 1`, for a magnitude of at most half of log(2)."""
    return fma(polynomial(x, constants.EXP), x * x, x)


def split_exp(x: Any) -> tuple[Any, Any]:
    """`exp(x)` as the logarithm of a factor near 1, and a power of two."""
    x, (high, low) = limited(x), constants.LOG_OF_2[x.itemsize]
    twos = nearest_whole(x, 1 / math.log(2))
    return fma(twos, -low, fma(twos, -high, x)), as_integer(twos)


def exp_of_pair(exponent: Pair, lift: Any = 0) -> Any:
    """`exp(x) * 2**lift`, exact wherever the result is a float. NaN gives some number."""
    x = limited(exponent[0])
    high, low = constants.LOG_OF_2[x.itemsize]
    twos, tail = nearest_whole(x, 1 / math.log(2)), select(x == exponent[0], exponent[1], 0)
    rest, tail = pairs.exact_sum(fma(twos, -high, x), fma(twos, -low, tail))
    head, lost = pairs.ordered_sum(1, rest)
    tail = fma(polynomial(rest, constants.EXP), rest * rest, fma(tail, head, lost))
    return scaled(head + tail, as_integer(twos) + lift)


def split_log(x: Any) -> tuple[Any, Any]:
    """A positive `x` as `(1 + small) * 2**twos`: both as floats."""
    near_one, twos = split(x, math.sqrt(0.5))
    return near_one - 1, x.dtype.type(twos)


def log1p_shortfall(x: Any) -> Any:
    """`x - log1p(x)`, from -0.3 to 0.42. The logarithm is `2 * atanh(x / (2 + x))`."""
    ratio = rough_quotient(x, 2 + x)
    square = ratio * ratio
    return ratio * fma(polynomial(square, constants.ATANH), square * -2, x)


def joined_log(small: Any, twos: Any, tail: Any) -> Any:
    """The logarithm of what `split_log` took apart. `tail` is a small term to add."""
    high, low = constants.LOG_OF_2[small.itemsize]
    return fma(twos, high, small + (fma(twos, low, tail) - log1p_shortfall(small)))


def log_as_pair(x: Any) -> Pair:
    """The logarithm of a positive, finite float, with about eleven extra bits."""
    small, twos = split_log(x)
    below, below_tail = pairs.ordered_sum(2, small)
    inverse = rough_quotient(1.0, below)
    near = small * inverse
    ratio = pairs.ordered_sum(near, fma(near, -below_tail, residual(small, near, below)) * inverse)
    square, third = pairs.multiply(ratio, ratio), constants.THIRD[x.itemsize]
    factor = fma(polynomial(square[0], constants.LONG_ATANH), square[0], third[1])
    cubic = pairs.multiply(pairs.multiply(square, ratio), pairs.ordered_sum(third[0], factor))
    half, half_tail = pairs.ordered_sum(ratio[0], cubic[0])
    high, low = constants.LOG_OF_2[x.itemsize]
    head, tail = pairs.ordered_sum(twos * high, 2 * half)
    return pairs.ordered_sum(head, tail + fma(twos, low, 2 * (half_tail + ratio[1] + cubic[1])))


def log_of_pair(x: Pair) -> Pair:
    """The logarithm of a pair, as a pair."""
    high, low = log_as_pair(x[0])
    return high, low + rough_quotient(x[1], min(x[0], 2.0**100))
