"""A sum and a prefix sum, of any length, for three types. Both stay on the device throughout."""

from typing import Any, TypeVar

import spvbuild as spv
from spvbuild import Array, f32, i32, u32

T = TypeVar("T", f32, i32, u32)
GROUP = 128


@spv.kernel(workgroup=GROUP)
def sum_blocks(values: Array[T], sums: Array[T]) -> None:
    """Sums each workgroup's block of values, by a tree reduction in shared memory."""
    tile, local, i = spv.shared(values.dtype, GROUP), spv.local_id.x, spv.global_id.x
    tile[local] = values[i] if i < len(values) else 0
    half = GROUP // 2
    while half > 0:
        spv.barrier()
        if local < half:
            tile[local] += tile[local + half]
        half //= 2
    if local == 0:
        sums[spv.group_id.x] = tile[0]


@spv.kernel(workgroup=GROUP)
def scan_blocks(values: Array[T], before: Array[T], out: Array[T]) -> None:
    """Scans each block. `before` has the prefix sums of the blocks' totals."""
    tile, local, i = spv.shared(values.dtype, GROUP), spv.local_id.x, spv.global_id.x
    total = values[i] if i < len(values) else 0
    offset = 1
    while offset < GROUP:
        tile[local] = total
        spv.barrier()
        if local >= offset:
            total += tile[local - offset]
        spv.barrier()
        offset *= 2
    if spv.group_id.x > 0:
        total += before[spv.group_id.x - 1]
    if i < len(out):
        out[i] = total


def _block_sums(values: spv.DeviceArray) -> spv.DeviceArray:
    sums = spv.empty(-(-len(values) // GROUP), values.dtype)
    sum_blocks[len(values)](values, sums)
    return sums


def total(values: spv.DeviceArray) -> Any:
    """The sum of all values."""
    while len(values) > 1:
        values = _block_sums(values)
    return values[0] if len(values) else values.dtype.type(0)


def prefix_sum(values: spv.DeviceArray) -> spv.DeviceArray:
    """The inclusive prefix sums of the values."""
    before = prefix_sum(_block_sums(values)) if len(values) > GROUP else values
    out = spv.empty(values.shape, values.dtype)
    scan_blocks[len(values)](values, before, out)
    return out
