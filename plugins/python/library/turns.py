"""Takes the whole quarter turns out of a huge `f64`, exactly (Payne and Hanek's reduction)."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from spvbuild.lang import Vec2, Vec4, bitcast, f64, i32
from spvbuild_plugins.python.library.primitives import spirv

HUGE = 2.0**20
_BITS = 24
_BASE = 2.0**_BITS
_TWO_OVER_PI = (
    "A2F9836E4E441529FC2757D1F534DDC0DB6295993C439041FE5163ABDEBBC561B7246E3A"
    "424DD2E006492EEA09D1921CFE1DEB1CB129A73EE88235F52EBB4484E99C7026B45F7E41"
    "3991D639835339F49C845F8BBDF9283B1FF897FFDE05980FEF2F118B5A0A6D1F6D367ECF"
    "27CB09B74F463F669E5FEA2D7527BAC7EBE5F17B3D0739F78A5292EA6BFB5FB11F8D5D08"
)
_DIGITS = np.array([0, 0, 0, *(int(_TWO_OVER_PI[at : at + 6], 16) for at in range(0, 288, 6))], i32)
"""Of 2/pi in that base, from two places before the units."""
_PLACES = 8
"""After the point. No `f64` is within 2**-62 of a quarter turn, so these leave all its bits."""


def reduced(x: Any) -> tuple[Any, Any]:
    """The last bits of the count, and the angle that is left, for an `x` of `HUGE` or more.

    It is a long multiplication by 2/pi, without the digits that only add whole turns. Every sum
    is of integers that an `f64` holds, so `fastmath` may take them in any order.
    """
    low, high = bitcast(x, Vec2[i32])
    shift = max(((high >> 20 & 0x7FF) - 1075) // _BITS, -2)
    whole = bitcast(Vec2[i32](low, high - (shift * _BITS << 20)), f64)
    heads = spirv.Trunc(whole * Vec4[f64](1, _BASE**-1, _BASE**-2, _BASE**-3))
    digits = heads - Vec4[f64](heads.yzw, 0) * _BASE
    columns, digit, fraction = Vec4[f64](0), i32(0), f64(0)
    for place in range(shift + _PLACES, shift - 1, -1):
        fraction = (fraction + f64(digit)) * (1 / _BASE)
        columns += digits * f64(_DIGITS[place + 2])
        # To the nearest, so that a tiny negative fraction is not 1 less nearly 1.
        carry = spirv.RoundEven(columns.x * (1 / _BASE))
        digit = spirv.ConvertFToS(columns.x - carry * _BASE, type=i32)
        columns = Vec4[f64](columns.y + carry, columns.zw, 0)
    return digit, fraction * (math.pi / 2)
