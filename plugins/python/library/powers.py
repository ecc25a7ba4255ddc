"""Roots, powers and logarithms. No operand reaches an instruction that is undefined for it."""

from __future__ import annotations

import math
from typing import Any

from spvbuild.lang import select
from spvbuild_plugins.python.library import series
from spvbuild_plugins.python.library.floats import (
    copysign,
    floor,
    isfinite,
    isinf,
    isnan,
    special,
)
from spvbuild_plugins.python.library.primitives import is_fast, spirv


def sqrt(x: Any) -> Any:
    if is_fast():
        return spirv.Sqrt(abs(x))
    return select(x > 0, spirv.Sqrt(abs(x)), select(x < 0, math.nan, x))


def cbrt(x: Any) -> Any:
    is_plain = (x != 0) & isfinite(x)
    size = select(is_plain, abs(x), 1)
    near = exp2(log2(size) * (1 / 3))
    return select(is_plain, copysign(near - (near - size / (near * near)) * (1 / 3), x), x)


def hypot(x: Any, y: Any) -> Any:
    larger, smaller = max(abs(x), abs(y)), min(abs(x), abs(y))
    ratio = smaller / select(larger == 0, 1, larger)
    length = special(isnan(x) | isnan(y), math.nan, larger * sqrt(1 + ratio * ratio))
    return special(isinf(x) | isinf(y), math.inf, length)


def exp(x: Any) -> Any:
    return _growing(x, series.exp(x) if x.itemsize == 8 else spirv.Exp(x))


def exp2(x: Any) -> Any:
    return _growing(x, series.exp2(x) if x.itemsize == 8 else spirv.Exp2(x))


def _growing(x: Any, result: Any) -> Any:
    return special(~isfinite(x), select(x < 0, 0, x), result)


def expm1(x: Any) -> Any:
    return select(abs(x) < 0.35, series.small_expm1(x), exp(x) - 1)


def log(x: Any) -> Any:
    return _logarithm(x, series.log if x.itemsize == 8 else spirv.Log)


def log2(x: Any) -> Any:
    return _logarithm(x, series.log2 if x.itemsize == 8 else spirv.Log2)


def log10(x: Any) -> Any:
    return log2(x) * math.log10(2)


def _logarithm(x: Any, of_positive: Any) -> Any:
    is_plain = (x > 0) & (x < math.inf)
    found = of_positive(select(is_plain, x, 1))
    return select(is_plain, found, select(x == 0, -math.inf, select(x < 0, math.nan, x)))


def log1p(x: Any) -> Any:
    return select(abs(x) < 0.29, series.small_log1p(x), log(1 + x))


def logaddexp(x: Any, y: Any) -> Any:
    found = select(x > y, x, y) + log1p(exp(-abs(x - y)))
    return select(x == y, x + math.log(2), found)


def logaddexp2(x: Any, y: Any) -> Any:
    found = select(x > y, x, y) + log1p(exp2(-abs(x - y))) * (1 / math.log(2))
    return select(x == y, x + 1, found)


def power(x: Any, y: Any) -> Any:
    size = abs(x)
    is_plain = (size > 0) & (size < math.inf) & (abs(y) < math.inf)
    base, exponent = select(is_plain, size, 1), select(is_plain, y, 0)
    if x.itemsize == 8:
        found = series.exp2(exponent * series.log2(base))
    else:
        found = spirv.Pow(base, exponent)
    found = select(is_plain | (size == 1), found, select((size < 1) == (y < 0), math.inf, 0 * base))
    is_whole = floor(y) == y
    found = select(is_whole & (floor(y * 0.5) * 2 != y), copysign(found, x), found)
    has_none = ((x < 0) & (size < math.inf) & ~is_whole) | isnan(x) | isnan(y)
    return select((y == 0) | (x == 1), 1, select(y == 1, x, special(has_none, math.nan, found)))
