"""A script whose kernel makes a NaN, which the plugin beside it finds."""

import numpy as np

import spvbuild as spv
from spvbuild import Array, f32

__spvbuild_plugins__ = ["nan_check.py"]


@spv.kernel
def deviation(mean: Array[f32], mean_square: Array[f32], out: Array[f32]) -> None:
    i = spv.global_id.x
    variance = mean_square[i] - mean[i] * mean[i]
    root = np.sqrt(variance)
    out[i] = 2 * root


if __name__ == "__main__":
    try:
        deviation[3](np.float32([1, 2, 3]), np.float32([2, 3, 10]), np.zeros(3, np.float32))
    except spv.Error as error:
        print(error)
