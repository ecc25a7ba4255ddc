import math

import spvbuild as spv
from benchmarks.six import ours as six
from spvbuild import Array2D, Array3D, f32


def kernels(fastmath):
    kernel = spv.kernel(fastmath=fastmath)

    def product(turn_a, turn_b):
        @kernel
        def product(a: Array2D[f32], b: Array2D[f32], c: Array2D[f32]) -> None:
            x, y = spv.global_id.xy
            total = 0.0
            for k in range(a.shape[0] if turn_a else a.shape[1]):
                total += (a[k, y] if turn_a else a[y, k]) * (b[x, k] if turn_b else b[k, x])
            c[y, x] = total

        return product

    @kernel
    def convolution(image: Array2D[f32], weights: Array2D[f32], out: Array2D[f32]) -> None:
        x, y = spv.global_id.xy
        size, total = len(weights), 0.0
        for j in range(size):
            for i in range(size):
                row, column = y + j - size // 2, x + i - size // 2
                if 0 <= row < image.shape[0] and 0 <= column < image.shape[1]:
                    total += image[row, column] * weights[j, i]
        out[y, x] = total

    @kernel
    def distances(a: Array2D[f32], b: Array2D[f32], out: Array2D[f32]) -> None:
        x, y = spv.global_id.xy
        total = 0.0
        for k in range(a.shape[1]):
            apart = a[y, k] - b[x, k]
            total += apart * apart
        out[y, x] = math.sqrt(total)

    @kernel
    def attention(queries: Array3D[f32], keys: Array3D[f32], out: Array3D[f32]) -> None:
        x, y, head = spv.global_id.xyz
        total = 0.0
        for k in range(queries.shape[2]):
            total += queries[head, y, k] * keys[head, x, k]
        out[head, y, x] = total / math.sqrt(queries.shape[2])

    found = {f"product_{a}{b}": product(a == "t", b == "t") for a in "nt" for b in "nt"}
    found |= {k.name: k for k in (convolution, distances, attention)}
    return found | {"n_body": six.kernels(fastmath)["n_body"]}
