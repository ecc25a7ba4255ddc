"""Arithmetic on any Vulkan device."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from my_project.kernels import saxpy

__all__ = ["saxpy", "scaled_sum"]


def scaled_sum(a: float, x: ArrayLike, y: ArrayLike) -> NDArray[np.float32]:
    """`a * x + y`, for two vectors."""
    result = np.array(y, np.float32)
    saxpy[len(result)](a, np.asarray(x, np.float32), result)
    return result
