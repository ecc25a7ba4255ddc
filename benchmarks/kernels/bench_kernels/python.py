import spvbuild as spv
from spvbuild import Array, f32, i32


@spv.kernel
def saxpy(x: Array[f32], y: Array[f32], a: float) -> None:
    i = spv.global_id.x
    y[i] += a * x[i]


@spv.kernel
def gather(x: Array[f32], at: Array[i32], y: Array[f32], a: float) -> None:
    i = spv.global_id.x
    y[i] += a * x[at[i]]
