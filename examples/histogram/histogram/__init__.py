"""Counts bytes. Each workgroup counts in shared memory, so few atomics reach the buffer."""

import numpy as np
from numpy.typing import NDArray

import spvbuild as spv
from spvbuild import Array, u8, u32

BINS, GROUP, BYTES_EACH = 256, 128, 64


@spv.kernel(workgroup=GROUP)
def count(data: Array[u8], counts: Array[u32]) -> None:
    local_counts = spv.shared(u32, BINS)
    for bin in range(spv.local_id.x, BINS, GROUP):
        local_counts[bin] = 0
    spv.barrier()
    for i in range(spv.global_id.x, len(data), spv.grid_size.x):
        spv.atomic_add(local_counts, data[i], 1)  # A byte is below 256, so this needs no check.
    spv.barrier()
    for bin in range(spv.local_id.x, BINS, GROUP):
        spv.atomic_add(counts, bin, local_counts[bin])


def histogram(data: NDArray[u8]) -> NDArray[u32]:
    """The number of times that each byte value occurs in `data`."""
    counts = np.zeros(BINS, u32)
    count[-(-data.size // BYTES_EACH)](data.ravel(), counts)
    return counts
