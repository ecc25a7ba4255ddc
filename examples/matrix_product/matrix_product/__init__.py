"""A matrix product in tiles: a workgroup loads each element once, into shared memory."""

import numpy as np
from numpy.typing import NDArray

import spvbuild as spv
from spvbuild import Array2D, f32

TILE = 8


def element(matrix: Array2D[f32], row: int, column: int) -> float:
    """A matrix element, or zero past the edges, so that no size need be a multiple of `TILE`."""
    rows, columns = matrix.shape
    return float(matrix[row, column]) if row < rows and column < columns else 0.0


@spv.kernel(workgroup=(TILE, TILE), fastmath=True)
def multiply(a: Array2D[f32], b: Array2D[f32], c: Array2D[f32]) -> None:
    left, right = spv.shared(f32, (TILE, TILE)), spv.shared(f32, (TILE, TILE))
    x, y = spv.local_id.xy
    column, row = spv.global_id.xy
    total = 0.0
    for start in range(0, a.shape[1], TILE):
        left[y, x] = element(a, row, start + x)
        right[y, x] = element(b, start + y, column)
        spv.barrier()
        for k in range(TILE):
            total += left[y, k] * right[k, x]
        spv.barrier()
    if row < c.shape[0] and column < c.shape[1]:
        c[row, column] = total


def product(a: NDArray[f32], b: NDArray[f32]) -> NDArray[f32]:
    """`a @ b`, computed on the device."""
    if a.shape[1] != len(b):
        raise ValueError(f"cannot multiply {a.shape} by {b.shape}")
    c = np.empty((len(a), b.shape[1]), f32)
    multiply[b.shape[1], len(a)](a, b, c)
    return c
