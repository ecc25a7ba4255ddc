"""Conversions that one instruction would leave undefined, or that SPIR-V lacks."""

from __future__ import annotations

from typing import Any

import numpy as np

from spvbuild.lang import bitcast, f32, select, u16, u32
from spvbuild_plugins.python.library.primitives import spirv


def to_integer(x: Any, type: Any) -> Any:
    """Converts a float to an integer type. The result saturates, and NaN gives 0."""
    limits = np.iinfo(type)
    if x.itemsize == 2:
        x = f32(x)
    past = float(limits.max + 1)
    inside = select((x >= limits.min) & (x < past), x, 0)
    convert = spirv.ConvertFToS if limits.min else spirv.ConvertFToU
    whole = select(x >= past, limits.max, convert(inside, type=type))
    return select(x < limits.min, limits.min, whole) if limits.min else whole


def as_comparable(whole: Any, x: Any) -> tuple[Any, Any]:
    """Two `f32` that compare as a 32-bit integer and `x` do. The integer alone would be rounded."""
    rounded, low = f32(whole), whole & 0xFF
    return select(rounded == x, f32(low), rounded), select(rounded == x, x - f32(whole - low), x)


def to_bf16(x: Any) -> Any:
    """The `bf16` bits of an `f32`, rounded to nearest even. A NaN stays a NaN."""
    bits = bitcast(x, u32)
    rounded = bits + 0x7FFF + ((bits >> 16) & 1)
    return u16(select((bits & 0x7FFFFFFF) > 0x7F800000, bits | 0x400000, rounded) >> 16)


def from_bf16(bits: Any) -> Any:
    """The `f32` that these `bf16` bits stand for."""
    return bitcast(u32(bits) << 16, f32)
