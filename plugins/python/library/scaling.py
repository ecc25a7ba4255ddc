"""Takes a float's power of two out, and puts it back. An `f64` needs no 64-bit integers here."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from spvbuild.lang import Vec2, bitcast, clamp, f32, f64, i32, select

_LIFT = 64
"""This power of two makes every subnormal number normal."""


def is_ordinary(x: Any) -> Any:
    """Whether it is none of zero, infinity and NaN."""
    return (abs(x) > 0) & (abs(x) < math.inf)


def exponent_of(x: Any) -> Any:
    """One less than the least for zero and subnormal numbers."""
    info = np.finfo(x.dtype)
    return ((_high_word(x) & 0x7FFFFFFF) >> info.nmant % 32) - (info.maxexp - 1)


def two_to(power: Any, like: Any) -> Any:
    """For a power whose result is normal."""
    info = np.finfo(like.dtype)
    word = power + (info.maxexp - 1) << info.nmant % 32
    return bitcast(word, f32) if like.itemsize == 4 else bitcast(Vec2[i32](0, word), f64)


def scaled(x: Any, power: Any) -> Any:
    """`x * 2**power`, for a power up to twice as large as `two_to` takes."""
    half = power >> 1
    return x * two_to(half, x) * two_to(power - half, x)


def scaled_far(x: Any, power: Any) -> Any:
    """`x * 2**power` for any power, where `x` is within a factor of 2**64 of 1."""
    reach = 2 * (np.finfo(x.dtype).maxexp - 2)
    return scaled(x, clamp(power, -reach, reach))


def split(x: Any, least: float = 1.0) -> tuple[Any, Any]:
    """An ordinary `x` as a float of its sign, from `least` to twice that, and a power of two.

    `least` is from 0.5 to 1.
    """
    info = np.finfo(x.dtype)
    place = info.nmant % 32
    is_subnormal = abs(x) < info.tiny
    x = select(is_subnormal, x * 2.0**_LIFT, x)
    word = _high_word(x)
    least_word = (info.maxexp - 3 << place) + math.floor(2 * least * 2**place)
    power = (word & 0x7FFFFFFF) - least_word >> place
    return _with_high_word(x, word - (power << place)), select(is_subnormal, power - _LIFT, power)


def _high_word(x: Any) -> Any:
    return bitcast(x, i32) if x.itemsize == 4 else bitcast(x, Vec2[i32]).y


def _with_high_word(x: Any, word: Any) -> Any:
    if x.itemsize == 4:
        return bitcast(word, f32)
    return bitcast(Vec2[i32](bitcast(x, Vec2[i32]).x, word), f64)
