"""Atomic operations on buffers and shared memory, with many invocations at each element."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import spvbuild as spv
from spvbuild import Array, Array2D, f32, f64, i32, i64, u32, u64
from spvbuild.cli.selftest.checks import (
    Check,
    Comparison,
    seeded_generator,
    short_name,
    small_numbers,
)

_COUNT, _BINS, _WORKGROUP = 1024, 8, 64


def _updates(dtype: Any) -> Check:
    is_integer = np.dtype(dtype).kind != "f"

    @spv.kernel(workgroup=_WORKGROUP)
    def update(values: Array[dtype], out: Array2D[dtype], before: Array2D[dtype]) -> None:
        i = spv.global_id.x
        value, bin = values[i], i % _BINS
        spv.atomic_add(out[0], bin, value)
        spv.atomic_min(out[1], bin, value)
        spv.atomic_max(out[2], bin, value)
        before[0, i] = spv.atomic_add(out[3], bin, 1)
        before[1, i] = spv.atomic_exchange(out[4], bin, dtype(i + 1))
        before[2, i] = spv.atomic_compare_exchange(out[5], bin, 0, dtype(i + 1))
        if is_integer:
            spv.atomic_or(out[6], bin, value & dtype(1 << i % 31))
            spv.atomic_xor(out[7], bin, value)
            spv.atomic_and(out[8], bin, value | ~dtype(1 << i % 31))

    def run() -> Iterator[Comparison]:
        values = small_numbers(dtype, _COUNT)
        if is_integer:
            limits = np.iinfo(dtype)
            values = seeded_generator().integers(limits.min, limits.max, _COUNT, dtype)
        out, before = np.zeros((9, _BINS), dtype), np.zeros((3, _COUNT), dtype)
        out[1], out[8] = values[:_BINS], np.array(-1).astype(dtype)
        update[_COUNT](values, out, before)
        columns, ids = values.reshape(-1, _BINS), np.arange(1, _COUNT + 1).reshape(-1, _BINS)
        tickets, exchanged, seen = before.reshape(3, -1, _BINS)
        yield Comparison("add", out[0], columns.sum(0, dtype))
        yield Comparison("min", out[1], columns.min(0))
        yield Comparison("max", out[2], columns.max(0).clip(0))
        yield Comparison("old values of add", np.sort(tickets, 0), np.arange(len(ids))[:, None])
        yield Comparison("exchange", np.sort([*exchanged, out[4]], 0), [0 * ids[0], *ids])
        yield Comparison("compare and exchange", seen, np.where(ids == out[5], 0, out[5]))
        yield Comparison("successful compare and exchange", (seen == 0).sum(0), 1)
        if is_integer:
            bits = (1 << (ids - 1) % 31).astype(dtype)
            yield Comparison("or", out[6], np.bitwise_or.reduce(columns & bits))
            yield Comparison("xor", out[7], np.bitwise_xor.reduce(columns))
            yield Comparison("and", out[8], np.bitwise_and.reduce(columns | ~bits))

    return Check(short_name(dtype), run)


@spv.kernel(workgroup=_WORKGROUP)
def _count_in_shared_memory(values: Array[i32], out: Array2D[i32]) -> None:
    counts, own = spv.shared(i32, _WORKGROUP), spv.local_id.x
    counts[own] = 0
    spv.barrier()
    spv.atomic_add(counts, abs(values[spv.global_id.x]), 1)
    spv.barrier()
    out[spv.group_id.x, own] = counts[own]


def _shared() -> Iterator[Comparison]:
    values = small_numbers(i32, _COUNT // _WORKGROUP, _WORKGROUP)
    _count_in_shared_memory[_COUNT](values.ravel(), out := np.zeros_like(values))
    yield Comparison("add", out, [np.bincount(abs(row), minlength=_WORKGROUP) for row in values])


CHECKS = [*map(_updates, (i32, u32, i64, u64, f32, f64)), Check("shared memory", _shared)]
