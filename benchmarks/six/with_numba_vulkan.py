import math

import numba_vulkan as nv
import numpy as np

GROUP, RUN = 128, 16
f32, jit = np.float32, nv.jit(fastmath=True, narrow=True)


@jit
def saxpy(a, x, y):
    i = nv.global_id(0)
    if i < y.shape[0]:
        y[i] += a * x[i]


@jit
def stencil(a, out):
    x, y = nv.global_id(0), nv.global_id(1)
    if 0 < y < a.shape[0] - 1 and 0 < x < a.shape[1] - 1:
        around = a[y - 1, x] + a[y + 1, x] + a[y, x - 1] + a[y, x + 1]
        out[y, x] = a[y, x] * f32(0.5) + around * f32(0.125)


@jit
def product(a, b, c):
    x, y = nv.global_id(0), nv.global_id(1)
    if y < c.shape[0] and x < c.shape[1]:
        total = f32(0)
        for k in range(a.shape[1]):
            total += a[y, k] * b[k, x]
        c[y, x] = total


@jit
def histogram(values, bins):
    i = nv.global_id(0)
    if i < values.shape[0]:
        nv.atomic.add(bins, values[i], 1)


@jit
def reduction(x, sums):
    tile, me, group = nv.shared.array(GROUP, f32), nv.local_id(0), nv.group_id(0)
    total = f32(0)
    for k in range(RUN):
        total += x[(group * RUN + k) * GROUP + me]
    tile[me] = total
    step = GROUP // 2
    while step > 0:
        nv.barrier()
        if me < step:
            tile[me] += tile[me + step]
        step //= 2
    if me == 0:
        sums[group] = tile[0]


@jit
def n_body(bodies, pull):
    i = nv.global_id(0)
    if i < bodies.shape[0]:
        x, y, z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
        ax = ay = az = f32(0)
        for j in range(bodies.shape[0]):
            dx, dy, dz = bodies[j, 0] - x, bodies[j, 1] - y, bodies[j, 2] - z
            inverse = f32(1) / math.sqrt(dx * dx + dy * dy + dz * dz + f32(0.01))
            scale = bodies[j, 3] * inverse * inverse * inverse
            ax, ay, az = ax + dx * scale, ay + dy * scale, az + dz * scale
        pull[i, 0], pull[i, 1], pull[i, 2] = ax, ay, az


def prepare(name, grid, arguments):
    given = [f32(a) if isinstance(a, float) else nv.to_device(a) for a in arguments]
    group = (16, 8) if grid[1:] else (GROUP,)
    launch = globals()[name][tuple(-(-n // g) for n, g in zip(grid, group, strict=True)), group]
    return lambda: (launch(*given), nv.synchronize()), given[-1].copy_to_host
