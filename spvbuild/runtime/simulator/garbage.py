"""Arbitrary bits for values that Vulkan leaves undefined. The bits are the same in every run."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ODD = np.uint64(0x9E3779B97F4A7C15)
_NAN_IN_EVERY_WIDTH = np.uint64(0x7FF0_7E00_7FF0_7E00)
_PATTERN_WORDS = 509


def hashed(*values: NDArray[Any]) -> NDArray[np.uint64]:
    """A 64-bit hash of each lane's values."""
    state = np.ones(1, np.uint64)
    for value in values:
        state = (state + value.view(f"u{value.itemsize}")) * _ODD
        state = (state ^ state >> np.uint64(32)) * _ODD
    return state ^ state >> np.uint64(29)


def garbage_bytes(count: int) -> NDArray[np.uint8]:
    """`count` bytes of uninitialized memory."""
    return np.tile(_pattern(), count // len(_pattern()) + 1)[:count]


def garbage_like(dtype: np.dtype[Any], *values: NDArray[Any]) -> NDArray[Any]:
    """An undefined value for each lane. Floats are finite, as NaN is often the right answer."""
    bits = hashed(*values)
    if dtype.kind == "f":
        return (bits.astype(np.int16) / 4 + 0.125).astype(dtype)
    return (bits & np.uint64(1) if dtype.kind == "b" else bits).astype(dtype)


@cache
def _pattern() -> NDArray[np.uint8]:
    """The repeated bytes. Half of the words are NaN, which survives a product with zero."""
    words = hashed(np.arange(_PATTERN_WORDS))
    words[::2] |= _NAN_IN_EVERY_WIDTH
    return words.view(np.uint8)
