import math

import spvbuild as spv
from spvbuild import Array, Array2D, f32, i32

GROUP, RUN = 128, 16


def kernels(fastmath):
    kernel = spv.kernel(fastmath=fastmath)

    @kernel
    def saxpy(a: float, x: Array[f32], y: Array[f32]) -> None:
        i = spv.global_id.x
        y[i] += a * x[i]

    @kernel
    def stencil(a: Array2D[f32], out: Array2D[f32]) -> None:
        x, y = spv.global_id.x, spv.global_id.y
        if 0 < y < a.shape[0] - 1 and 0 < x < a.shape[1] - 1:
            around = a[y - 1, x] + a[y + 1, x] + a[y, x - 1] + a[y, x + 1]
            out[y, x] = a[y, x] * 0.5 + around * 0.125

    @kernel
    def product(a: Array2D[f32], b: Array2D[f32], c: Array2D[f32]) -> None:
        x, y = spv.global_id.x, spv.global_id.y
        total = 0.0
        for k in range(a.shape[1]):
            total += a[y, k] * b[k, x]
        c[y, x] = total

    @kernel
    def histogram(values: Array[i32], bins: Array[i32]) -> None:
        spv.atomic_add(bins, values[spv.global_id.x], 1)

    @spv.kernel(workgroup=GROUP, fastmath=fastmath)
    def reduction(x: Array[f32], sums: Array[f32]) -> None:
        tile, me, group = spv.shared(f32, GROUP), spv.local_id.x, spv.group_id.x
        total = 0.0
        for k in range(RUN):
            total += x[(group * RUN + k) * GROUP + me]
        tile[me] = total
        step = GROUP // 2
        while step > 0:
            spv.barrier()
            if me < step:
                tile[me] += tile[me + step]
            step //= 2
        if me == 0:
            sums[group] = tile[0]

    @kernel
    def n_body(bodies: Array2D[f32], pull: Array2D[f32]) -> None:
        i = spv.global_id.x
        x, y, z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
        ax = ay = az = 0.0
        for j in range(len(bodies)):
            dx, dy, dz = bodies[j, 0] - x, bodies[j, 1] - y, bodies[j, 2] - z
            inverse = 1 / math.sqrt(dx * dx + dy * dy + dz * dz + 0.01)
            scale = bodies[j, 3] * inverse * inverse * inverse
            ax, ay, az = ax + dx * scale, ay + dy * scale, az + dz * scale
        pull[i, 0], pull[i, 1], pull[i, 2] = ax, ay, az

    return {k.name: k for k in (saxpy, stencil, product, histogram, reduction, n_body)}


def preparer(kernels):
    def prepare(name, grid, arguments):
        given = [a if isinstance(a, float | int) else spv.to_device(a) for a in arguments]
        launch = kernels[name][grid]
        return lambda: (launch(*given), spv.synchronize()), given[-1].numpy

    return prepare


prepare = preparer(kernels(fastmath=True))
