import math

import numba_vulkan as nv
import numpy as np

from benchmarks.six import with_numba_vulkan as six

f32, jit = np.float32, nv.jit(fastmath=True, narrow=True)


def product(turn_a, turn_b):
    @jit
    def product(a, b, c):
        x, y = nv.global_id(0), nv.global_id(1)
        if y < c.shape[0] and x < c.shape[1]:
            total = f32(0)
            for k in range(a.shape[0] if turn_a else a.shape[1]):
                total += (a[k, y] if turn_a else a[y, k]) * (b[x, k] if turn_b else b[k, x])
            c[y, x] = total

    return product


@jit
def convolution(image, weights, out):
    x, y = nv.global_id(0), nv.global_id(1)
    if y < out.shape[0] and x < out.shape[1]:
        size, total = weights.shape[0], f32(0)
        for j in range(size):
            for i in range(size):
                row, column = y + j - size // 2, x + i - size // 2
                if 0 <= row < image.shape[0] and 0 <= column < image.shape[1]:
                    total += image[row, column] * weights[j, i]
        out[y, x] = total


@jit
def distances(a, b, out):
    x, y = nv.global_id(0), nv.global_id(1)
    if y < out.shape[0] and x < out.shape[1]:
        total = f32(0)
        for k in range(a.shape[1]):
            apart = a[y, k] - b[x, k]
            total += apart * apart
        out[y, x] = math.sqrt(total)


@jit
def attention(queries, keys, out):
    x, y, head = nv.global_id(0), nv.global_id(1), nv.global_id(2)
    if y < out.shape[1] and x < out.shape[2]:
        total = f32(0)
        for k in range(queries.shape[2]):
            total += queries[head, y, k] * keys[head, x, k]
        out[head, y, x] = total / math.sqrt(f32(queries.shape[2]))


KERNELS = {f"product_{a}{b}": product(a == "t", b == "t") for a in "nt" for b in "nt"}
KERNELS |= {"convolution": convolution, "distances": distances, "attention": attention}


def prepare(name, grid, arguments):
    if name == "n_body":
        return six.prepare(name, grid, arguments)
    given, group = [nv.to_device(a) for a in arguments], (16, 8, 1)[: len(grid)]
    launch = KERNELS[name][tuple(-(-n // g) for n, g in zip(grid, group, strict=True)), group]
    return lambda: (launch(*given), nv.synchronize()), given[-1].copy_to_host
