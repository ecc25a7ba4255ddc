"""Times the same arithmetic on a `Mat3` and on nine variables."""

import json
import timeit

import numpy as np

import spvbuild as spv
from spvbuild import Array, Array2D, Mat3, f32

COUNT, STEPS = 1 << 16, 40


@spv.kernel
def as_matrices(a: Array[Mat3[f32]], b: Array[Mat3[f32]], out: Array[Mat3[f32]], s: f32) -> None:
    i = spv.global_id.x
    m, other = a[i], b[i]
    for _ in range(STEPS):
        m = m @ other.T + s * m
    out[i] = m


def row(x, y, z, b, s):
    return (
        x * b[0] + y * b[1] + z * b[2] + s * x,
        x * b[3] + y * b[4] + z * b[5] + s * y,
        x * b[6] + y * b[7] + z * b[8] + s * z,
    )


@spv.kernel
def as_scalars(a: Array2D[f32], b: Array2D[f32], out: Array2D[f32], s: f32) -> None:
    i = spv.global_id.x
    m = a[i, 0], a[i, 1], a[i, 2], a[i, 3], a[i, 4], a[i, 5], a[i, 6], a[i, 7], a[i, 8]
    other = b[i, 0], b[i, 1], b[i, 2], b[i, 3], b[i, 4], b[i, 5], b[i, 6], b[i, 7], b[i, 8]
    for _ in range(STEPS):
        m = row(*m[:3], other, s) + row(*m[3:6], other, s) + row(*m[6:], other, s)
    for at, value in enumerate(m):
        out[i, at] = value


inputs = np.linalg.qr(np.random.default_rng(0).normal(size=(2, COUNT, 3, 3))).Q.astype(f32)
figures, results = {}, []
for name, kernel, shape in (("Mat3", as_matrices, (3, 3)), ("nine scalars", as_scalars, (9,))):
    arrays = [*map(spv.to_device, inputs.reshape(2, COUNT, *shape)), spv.empty((COUNT, *shape))]

    def run(kernel=kernel, arrays=arrays):
        kernel[COUNT](*arrays, 0.01)
        spv.synchronize()

    figures[name] = min(timeit.repeat(run, number=1, repeat=30))
    results.append(arrays[2].numpy().ravel())
np.testing.assert_array_equal(*results)
print(json.dumps(figures), flush=True)
