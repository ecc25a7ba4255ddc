"""Roots, powers and logarithms. No operand reaches an instruction that is undefined for it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from spvbuild.lang import fma, i32, select
from spvbuild_plugins.python.library import constants, pairs, series
from spvbuild_plugins.python.library.division import rough_quotient, sqrt
from spvbuild_plugins.python.library.floats import (
    copysign,
    exponent_of,
    is_ordinary,
    isinf,
    isnan,
    scaled,
    scaled_far,
    special,
    split,
    two_to,
)
from spvbuild_plugins.python.library.primitives import deferred, is_fast, spirv

MAX_CONSTANT_POWER = 16


@deferred
def cbrt(x: Any) -> Any:
    """The cube root."""
    size = select(is_ordinary(x), abs(x), 1)
    near = exp2(log2(size) * (1 / 3))
    return select(is_ordinary(x), copysign(fma(size / (near * near) - near, 1 / 3, near), x), x)


@deferred
def hypot(x: Any, y: Any) -> Any:
    """`sqrt(x * x + y * y)`, with no intermediate overflow."""
    power = exponent_of(max(abs(x), abs(y))) >> 1
    factor = two_to(-power, x)
    a, b = x * factor * factor, y * factor * factor
    length = sqrt(fma(a, a, b * b)) * two_to(power, x) * two_to(power, x)
    return special(isinf(x) | isinf(y), math.inf, length)


@deferred
def exp(x: Any) -> Any:
    """`e ** x`."""
    if series.takes_own("exp", x):
        return spirv.Exp(x)
    rest, twos = series.split_exp(x)
    return special(isnan(x), x, scaled(1 + series.small_expm1(rest), twos))


@deferred
def exp2(x: Any) -> Any:
    """`2 ** x`."""
    if series.takes_own("exp2", x):
        return spirv.Exp2(x)
    twos = spirv.Floor(series.limited(x) + 0.5)
    near_one = 1 + series.small_expm1((series.limited(x) - twos) * math.log(2))
    return special(isnan(x), x, scaled(near_one, series.as_integer(twos)))


@deferred
def expm1(x: Any) -> Any:
    """`exp(x) - 1`, accurate near 0."""
    if is_fast():
        return select(abs(x) < 0.34, series.small_expm1(x), exp(x) - 1)
    rest, twos = series.split_exp(x)
    small = series.small_expm1(rest)
    # The 1 is scaled in place of the exponential, unless it would then be lost or overflow.
    twos = max(twos, -64)
    found = scaled(small + (1 - two_to(-min(twos, 64), x)), twos)
    return select(isnan(x) | (x == 0), x, found)


@deferred
def log(x: Any) -> Any:
    """The natural logarithm."""
    if series.takes_own("log", x):
        return _logarithm(x, spirv.Log(_positive(x)))
    return _logarithm(x, series.joined_log(*series.split_log(x), 0))


@deferred
def log2(x: Any) -> Any:
    """The logarithm to base 2."""
    if series.takes_own("log2", x):
        return _logarithm(x, spirv.Log2(_positive(x)))
    small, twos = series.split_log(x)
    return _logarithm(x, fma(small - series.log1p_shortfall(small), 1 / math.log(2), twos))


@deferred
def log10(x: Any) -> Any:
    """The logarithm to base 10."""
    if is_fast():
        return log2(x) * math.log10(2)
    (small, twos), (high, low) = series.split_log(x), constants.LOG10_OF_2[x.itemsize]
    rest = fma(small - series.log1p_shortfall(small), 1 / math.log(10), twos * low)
    return _logarithm(x, fma(twos, high, rest))


@deferred
def log_to_base(x: Any, base: Any) -> Any:
    """`math.log(x, base)`."""
    if is_fast():
        return log2(x) / log2(base)
    top, bottom = _rounded_log(x), _rounded_log(base)
    # Mesa 22.3 gives 0 for a constant 0 over anything.
    of_one = select(abs(bottom) > 0, copysign(top, bottom), math.nan)
    return select(x == 1, of_one, top / bottom)


@deferred
def _rounded_log(x: Any) -> Any:
    return _logarithm(x, series.log_as_pair(x)[0])


def _positive(x: Any) -> Any:
    return select((x > 0) & (x < math.inf), x, 1)


def _logarithm(x: Any, of_positive: Any) -> Any:
    unusual = select(x == 0, -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), of_positive, unusual)


@deferred
def log1p(x: Any) -> Any:
    """`log(1 + x)`, accurate near 0."""
    if is_fast():
        return select(abs(x) < 0.29, x - series.log1p_shortfall(x), log(1 + x))
    total = 1 + x
    small, twos = series.split_log(total)
    lost = rough_quotient(x - (total - 1), min(total, 2.0**64))
    found = series.joined_log(select(twos == 0, x, small), twos, select(twos == 0, 0, lost))
    return select(x == 0, x, _logarithm(total, found))


@deferred
def logaddexp(x: Any, y: Any) -> Any:
    """`log(exp(x) + exp(y))`, with no intermediate overflow."""
    if is_fast():
        return max(x, y) + log1p(exp(-abs(x - y)))
    ratio, lift = _ratio_of_powers(x, y, pairs.exact_sum(min(x, y), -max(x, y)))
    return _larger_plus(x, y, log1p(ratio), lift)


@deferred
def logaddexp2(x: Any, y: Any) -> Any:
    """`log2(2**x + 2**y)`, with no intermediate overflow."""
    if is_fast():
        return max(x, y) + log1p(exp2(-abs(x - y))) * (1 / math.log(2))
    high, low = constants.LOG_OF_2[x.itemsize]
    log_of_2 = pairs.ordered_sum(x.dtype.type(high), low)
    exponent = pairs.multiply(pairs.exact_sum(min(x, y), -max(x, y)), log_of_2)
    ratio, lift = _ratio_of_powers(x, y, exponent)
    return _larger_plus(x, y, log1p(ratio) / math.log(2), lift)


def _ratio_of_powers(x: Any, y: Any, exponent: pairs.Pair) -> tuple[Any, Any]:
    """The smaller over the larger; and a power of two in it, where a subnormal one would count."""
    info = np.finfo(x.dtype)
    is_faint = (exponent[0] < (info.minexp + 8) * math.log(2)) & (abs(max(x, y)) < 1)
    lift = i32(is_faint) * (info.nmant + 8)
    return select(x == y, 1, series.exp_of_pair(exponent, lift)), lift


def _larger_plus(x: Any, y: Any, excess: Any, lift: Any) -> Any:
    found = (max(x, y) * two_to(lift, x) + excess) * two_to(-lift, x)
    return select(isnan(x) | isnan(y), math.nan, found)


@deferred
def power(x: Any, y: Any) -> Any:
    """`x ** y` for floats."""
    # Past this size, every power of a float other than 1 is 0 or infinite.
    limit = 2.0 ** (np.finfo(x.dtype).nmant + 12)
    exponent = spirv.NMin(spirv.NMax(y, -limit), limit)
    if series.takes_own("power", x):
        found = spirv.Pow(_positive(abs(x)), exponent)
    else:
        found = series.exp_of_pair(pairs.times(series.log_as_pair(abs(x)), exponent))
    found = select(abs(x) == 1, 1, found)
    is_whole = spirv.Floor(y) == y
    found = _signed_power(x, found, y < 0, is_whole, is_whole & (spirv.Floor(y * 0.5) * 2 != y))
    return select((y == 0) | (x == 1), 1, select(y == 1, x, special(isnan(y), y, found)))


def whole_power(x: Any, y: Any, is_odd: Any) -> Any:
    """`x ** y` for an integer exponent, which the float `y` may hold only roughly."""
    return copysign(power(x, y), select(is_odd, x, 1))


@deferred
def constant_power(x: Any, y: float) -> Any:
    """`x` to a nonzero multiple of 0.5, of magnitude at most `MAX_CONSTANT_POWER`."""
    base, twos = split(abs(x))
    is_whole, whole = y % 1 == 0, math.floor(abs(y))
    if not is_whole:
        base, twos = select(twos & 1, base + base, base), twos & ~1
    found = _repeated_product(base, whole) if whole else 1
    found = found if is_whole else found * sqrt(base)
    found = scaled_far(found if y > 0 else 1 / found, twos * math.floor(2 * y) >> 1)
    return _signed_power(x, found, y < 0, is_whole, y % 2 == 1)


def _repeated_product(x: Any, count: int) -> Any:
    if count < 3:
        return x if count == 1 else x * x
    high, low = _power_as_pair(x, count)
    return high + low


def _power_as_pair(x: Any, count: int) -> pairs.Pair:
    if count == 2:
        return pairs.exact_product(x, x)
    if count % 2:
        return pairs.times(_power_as_pair(x, count - 1), x)
    root = _power_as_pair(x, count // 2)
    return pairs.multiply(root, root)


def _signed_power(x: Any, of_size: Any, is_negative: Any, is_whole: Any, is_odd: Any) -> Any:
    """The power of any `x`, from that of an ordinary one's size and three facts of the exponent."""
    unusual = select((x == 0) == is_negative, x.dtype.type(math.inf), 0)
    found = select(is_ordinary(x), of_size, unusual)
    found = select(is_odd, copysign(found, x), found)
    has_none = (x < 0) & (x > -math.inf) & np.logical_not(is_whole)
    return special(has_none | isnan(x), math.nan, found)
