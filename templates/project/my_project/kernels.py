"""The kernels. They are compiled when the wheel is built."""

import spvbuild as spv
from spvbuild import Array, f32


@spv.kernel
def saxpy(a: float, x: Array[f32], y: Array[f32]) -> None:
    i = spv.global_id.x
    y[i] += a * x[i]
