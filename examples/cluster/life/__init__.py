"""Conway's Game of Life, on a board that may be larger than any one machine."""

import numpy as np

import spvbuild as spv
from spvbuild import Array2D, i32


@spv.kernel
def step(board: Array2D[i32], after: Array2D[i32]) -> None:
    """Computes the next generation of every cell but the outermost."""
    x, y = spv.global_id.x + 1, spv.global_id.y + 1
    neighbours = -board[y, x]
    for row in range(y - 1, y + 2):
        for column in range(x - 1, x + 2):
            neighbours += board[row, column]
    after[y, x] = 1 if neighbours == 3 or (neighbours == 2 and board[y, x] == 1) else 0


def advance(chunk, kernel):
    """Runs on a worker, which finds `kernel` in its own copy of the wheel."""
    after = np.zeros_like(chunk)
    height, width = chunk.shape
    kernel[width - 2, height - 2](chunk, after)
    return after
