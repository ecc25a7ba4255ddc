"""Maps the kernel over a chunked board on a cluster of two processes, and checks it with NumPy."""

import dask.array as da
import numpy as np
from dask.distributed import Client

import spvbuild as spv
from life import advance, step

GENERATIONS = 3


def with_numpy(board):
    shifts = [(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx]
    neighbours = sum(np.roll(board, shift, (0, 1)) for shift in shifts)
    return ((neighbours == 3) | (neighbours == 2) & (board == 1)).astype(np.int32)


def main():
    expected = np.random.default_rng(0).integers(0, 2, (900, 1000), np.int32)
    board = da.from_array(expected, chunks=(300, 500))
    for _ in range(GENERATIONS):
        board = board.map_overlap(advance, 1, "periodic", kernel=step, meta=expected[:0, :0])
        expected = with_numpy(expected)

    # For a real cluster, install the wheel on each worker and write Client("scheduler:8786").
    with Client(n_workers=2, threads_per_worker=2, dashboard_address=None) as client:
        np.testing.assert_array_equal(board.compute(), expected)
        print(f"{GENERATIONS} generations in {board.npartitions} chunks agree with NumPy")
        small = np.zeros((4, 4), np.int32)
        try:
            client.submit(step[3, 2], small, small.copy()).result()
        except spv.OutOfBounds as error:
            print("A worker's fault reaches the client:", error)


if __name__ == "__main__":
    main()
