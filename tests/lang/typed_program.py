"""For the type checkers, which must refuse just the marked lines. It is never run."""

import math
from dataclasses import dataclass
from typing import Annotated, TypeVar

import numpy as np

import spvbuild as spv
from spvbuild import Array, Array2D, Const, Vec3, Vec4, bf16, f16, f32, i32, u8

T = TypeVar("T", f16, f32)
PARTICLE = np.dtype([("mass", f32)])


def squared(v: Vec3[f32]) -> float:
    return float(v.dot(v) + (v * 2 - v).x)


@spv.kernel
def saxpy(a: float, x: Array[f32], y: Array[f32]) -> None:
    i = spv.global_id.x
    y[i] += a * x[i]


@spv.kernel(workgroup=64, fastmath=True)
def mixed(m: Array2D[u8], v: Array[Vec4[f32]], up: Vec3[f32], n: Const[int] = 4) -> None:
    tile, total = spv.shared(f32, 64), 0.0
    x, y, _ = spv.global_id
    for k in range(m.shape[1]):
        total += m[y, k] * math.sqrt(squared(up)) + spv.halving_add(m[y][k], 3)
    tile[spv.local_id.x] = total + spv.lane_id + n
    spv.barrier()
    v[x] = Vec4[f32](up, 1) + Vec4(1.0) * v.view(i32)[0]
    spv.atomic_add(tile, 0, spv.subgroup_sum(total))


@spv.kernel
def scale(x: Array[T], y: Array[T]) -> None:
    y[spv.global_id.x] = x[spv.global_id.x] * 2


@spv.kernel
def others(
    b: Array[bool], f: Array[f32], h: Array[bf16], p: Array[Annotated[np.void, PARTICLE]]
) -> None:
    h[0] = bf16(f[0] + b[0] + p[0]["mass"])


@dataclass
class Model:
    weights: Array[f32]

    @spv.kernel
    def shift(self, by: float, bias: Array[f32] | None = None) -> None:
        self.weights[0] += by if bias is None else bias[0]


single, double = np.zeros(4, np.float32), np.zeros(4, np.float64)
half, image = np.zeros(4, np.float16), np.zeros((2, 2), np.uint8)
quads, wide_quads = np.zeros((4, 4), np.float32), np.zeros((4, 4), np.float64)
up = Vec3[f32](0, 1, 0)
saxpy[4](2.0, single, y=spv.zeros(4))
checked: bool = saxpy[4].plan(2.0, single, single).checked
mixed.groups(1)(image, quads, up, n=8)
scale[4](half, half)
scale[4](single, single)
others[1](np.zeros(1, np.bool_), single, np.zeros(1, np.uint16), np.zeros(1, PARTICLE))
Model(single).shift[1](2.0, bias=single)

Model(single).shift[1]("2")  # wrong
saxpy[4](2.0, single, double)  # wrong
saxpy[4](2.0, single)  # wrong
saxpy[4]("2", single, single)  # wrong
saxpy[4](2.0, single, z=single)  # wrong
mixed[64](quads, quads, up)  # wrong
scale[4](double, double)  # wrong
