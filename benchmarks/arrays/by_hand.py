"""Unchecked kernels for f32 alone, written for a CPU driver: each invocation walks its own run.

The radix sort takes only positive numbers, and a length that is a multiple of its run.
"""

import numpy as np

import spvbuild as spv
from spvbuild import Array, f32, u32

RUN, SORTED_RUN = 64, 4096

to_device, to_host, wait = spv.to_device, np.asarray, spv.synchronize
kernel = spv.kernel(bounds="off")


@kernel
def add_into(a: Array[f32], b: Array[f32], out: Array[f32]) -> None:
    i = spv.global_id.x
    out[i] = a[i] + b[i]


@kernel
def sum_runs(a: Array[f32], sums: Array[f32]) -> None:
    i, found = spv.global_id.x, f32(0)
    for k in range(i * RUN, min(i * RUN + RUN, len(a))):
        found += a[k]
    sums[i] = found


@kernel
def scan_runs(a: Array[f32], before: Array[f32], out: Array[f32]) -> None:
    i = spv.global_id.x
    found = before[i - 1] if i else 0
    for k in range(i * RUN, min(i * RUN + RUN, len(a))):
        found += a[k]
        out[k] = found


@kernel
def count(keys: Array[u32], counts: Array[f32], shift: u32) -> None:
    i = spv.global_id.x
    for k in range(i * SORTED_RUN, (i + 1) * SORTED_RUN):
        at = int(keys[k] >> shift & 255) * spv.grid_size.x + i
        counts[at] = counts[at] + 1


@kernel
def scatter(keys: Array[u32], ends: Array[f32], out: Array[u32], shift: u32) -> None:
    i = spv.global_id.x
    for k in range(SORTED_RUN):
        key = keys[(i + 1) * SORTED_RUN - 1 - k]
        at = int(key >> shift & 255) * spv.grid_size.x + i
        ends[at] = place = ends[at] - 1
        out[int(place)] = key


def add(a, b):
    add_into[len(a)](a, b, out := spv.empty(len(a)))
    return out


def run_sums(a):
    sums = spv.empty(-(-len(a) // RUN))
    sum_runs[len(sums)](a, sums)
    return sums


def total(a):
    return total(run_sums(a)) if len(a) > 1 else a


def cumsum(a):
    before = cumsum(run_sums(a)) if len(a) > RUN else a
    scan_runs[-(-len(a) // RUN)](a, before, out := spv.empty(len(a)))
    return out


def sort(a):
    keys, runs = a.view(u32), len(a) // SORTED_RUN
    for shift in range(0, 32, 8):  # An f32 counts exactly up to 16 Mi.
        count[runs](keys, counts := spv.zeros(256 * runs), shift)
        scatter[runs](keys, cumsum(counts), keys := spv.empty(len(a), u32), shift)
    return keys.view(f32)
