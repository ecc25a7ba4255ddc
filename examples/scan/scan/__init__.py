"""A sum and a prefix sum, of any length, for three types. Both stay on the device throughout."""

from typing import Any, TypeVar

import spvbuild as spv
from spvbuild import Array, f32, i32, u32

T = TypeVar("T", f32, i32, u32)
GROUP = 128


@spv.kernel(workgroup=GROUP)
def sum_blocks(values: Array[T], sums: Array[T]) -> None:
    tile, me, at = spv.shared(values.dtype, GROUP), spv.local_id.x, spv.global_id.x
    tile[me] = values[at] if at < len(values) else 0
    half = GROUP // 2
    while half > 0:
        spv.barrier()
        if me < half:
            tile[me] += tile[me + half]
        half //= 2
    if me == 0:
        sums[spv.group_id.x] = tile[0]


@spv.kernel(workgroup=GROUP)
def scan_blocks(values: Array[T], before: Array[T], out: Array[T]) -> None:
    """`before` has the prefix sums of the blocks' totals."""
    tile, me, at = spv.shared(values.dtype, GROUP), spv.local_id.x, spv.global_id.x
    total = values[at] if at < len(values) else 0
    reach = 1
    while reach < GROUP:
        tile[me] = total
        spv.barrier()
        if me >= reach:
            total += tile[me - reach]
        spv.barrier()
        reach *= 2
    if spv.group_id.x > 0:
        total += before[spv.group_id.x - 1]
    if at < len(out):
        out[at] = total


def _block_sums(values: spv.DeviceArray) -> spv.DeviceArray:
    sums = spv.empty(-(-len(values) // GROUP), values.dtype)
    sum_blocks[len(values)](values, sums)
    return sums


def total(values: spv.DeviceArray) -> Any:
    while len(values) > 1:
        values = _block_sums(values)
    return values[0] if len(values) else values.dtype.type(0)


def prefix_sum(values: spv.DeviceArray) -> spv.DeviceArray:
    before = prefix_sum(_block_sums(values)) if len(values) > GROUP else values
    out = spv.empty(values.shape, values.dtype)
    scan_blocks[len(values)](values, before, out)
    return out
