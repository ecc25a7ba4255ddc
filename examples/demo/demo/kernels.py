"""The kernels, which are compiled ahead of time when the wheel is built."""

import spvbuild as spv
from spvbuild import Array, Array2D, f32


@spv.kernel
def saxpy(a: float, x: Array[f32], y: Array[f32]) -> None:
    i = spv.global_id.x
    y[i] += a * x[i]


@spv.kernel
def blur(src: Array2D[f32], dst: Array2D[f32]) -> None:
    x, y = spv.global_id.xy
    height, width = src.shape
    total = 0.0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            total += src[spv.clamp(y + dy, 0, height - 1), spv.clamp(x + dx, 0, width - 1)]
    dst[y, x] = total / 9
