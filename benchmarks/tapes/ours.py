"""The cases as plain differentiable kernels, on a tape."""

import numpy as np

import spvbuild as spv
from spvbuild import Array, Array2D, Vec3, f32, i32

kernel = spv.kernel(differentiable=True)


@kernel
def multiply(a: Array[f32], b: Array[f32], out: Array[f32]):
    i = spv.global_id.x
    out[i] = a[i] * b[i]


@kernel
def activation(a: Array[f32], out: Array[f32]):
    x = a[spv.global_id.x]
    out[spv.global_id.x] = x / (1 + np.exp(-x))


@kernel
def diffusion(u: Array2D[f32], out: Array2D[f32]):
    x, y = spv.global_id.xy
    around = u[y, x + 1] + u[y + 2, x + 1] + u[y + 1, x] + u[y + 1, x + 2]
    out[y, x] = 0.2 * (around + u[y + 1, x + 1])


@kernel
def stencil(u: Array2D[f32], out: Array2D[f32]):
    x, y = spv.global_id.xy
    around = u[y, x + 1] + u[y + 2, x + 1] + u[y + 1, x] + u[y + 1, x + 2]
    out[y, x] = u[y + 1, x + 1] * (around - 4 * u[y + 1, x + 1])


@kernel
def gather(table: Array[f32], indices: Array[i32], out: Array[f32]):
    x = table[indices[spv.global_id.x]]
    out[spv.global_id.x] = x * x


@kernel
def product(a: Array2D[f32], b: Array2D[f32], out: Array2D[f32]):
    x, y = spv.global_id.xy
    total = f32(0)
    for k in range(a.shape[1]):
        total += a[y, k] * b[k, x]
    out[y, x] = total


@kernel
def n_body(points: Array[Vec3[f32]], out: Array[f32]):
    i, total = spv.global_id.x, f32(0)
    for j in range(len(points)):
        d = points[j] - points[i]
        total += 1 / np.sqrt(d.x * d.x + d.y * d.y + d.z * d.z + 0.1)
    out[i] = total


def prepare(name, inputs, shape):
    arrays, out, found = list(map(spv.to_device, inputs)), spv.empty(shape), []
    sources = [each for each in arrays if each.dtype == f32]

    def compute():
        if name == "operations":
            return (np.tanh(arrays[0]) * arrays[1]).sum()
        globals()[name][shape[::-1]](*arrays, out)
        return out

    def forward():
        compute()
        spv.synchronize()

    def both():
        found.clear()
        with spv.Tape() as tape:
            target = compute()
        found.extend(tape.gradient(target, sources))
        spv.synchronize()

    return forward, both, lambda: [each.numpy() for each in found]
