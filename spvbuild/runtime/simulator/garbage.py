"""Arbitrary bits, for what Vulkan leaves undefined. They are the same in every run."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ODD = np.uint64(0x9E3779B97F4A7C15)
_NAN_IN_EVERY_WIDTH = np.uint64(0x7FF0_7E00_7FF0_7E00)
_PATTERN_WORDS = 509


def hashed(*values: NDArray[Any]) -> NDArray[np.uint64]:
    """64 bits for each lane, which depend on all the bits of its values."""
    state = np.ones(1, np.uint64)
    for value in values:
        state = (state + value.view(f"u{value.itemsize}")) * _ODD
        state = (state ^ state >> np.uint64(32)) * _ODD
    return state ^ state >> np.uint64(29)


def garbage_bytes(count: int) -> NDArray[np.uint8]:
    return np.tile(_pattern(), count // len(_pattern()) + 1)[:count]


def garbage_like(dtype: np.dtype[Any], *values: NDArray[Any]) -> NDArray[Any]:
    """A value for each lane. A float is finite, since NaN is often the right answer."""
    bits = hashed(*values)
    if dtype.kind == "f":
        return (bits.astype(np.int16) / 4 + 0.125).astype(dtype)
    return (bits & np.uint64(1) if dtype.kind == "b" else bits).astype(dtype)


@cache
def _pattern() -> NDArray[np.uint8]:
    """Half of it is NaN, which shows even through a product with zero."""
    words = hashed(np.arange(_PATTERN_WORDS))
    words[::2] |= _NAN_IN_EVERY_WIDTH
    return words.view(np.uint8)
