"""The algorithms of `by_hand.py`, in Taichi.

Its own prefix sum takes only integers, and its `parallel_sort` is wrong at this size on Mesa 22.3.
Outputs are allocated once, which the other contestants do at each call.
"""

from functools import cache

import taichi as ti

RUN, SORTED_RUN = 64, 4096

ti.init(arch=ti.vulkan, enable_fallback=False, offline_cache=False)
vector = ti.types.ndarray(ti.f32, 1)
wait = ti.sync


@cache
def buffer(length, use):
    return ti.ndarray(ti.f32, length)


def to_device(host):
    array = ti.ndarray(ti.f32, host.shape)
    array.from_numpy(host)
    return array


def to_host(array):
    return array.to_numpy()


@ti.kernel
def add_into(a: vector, b: vector, out: vector):
    for i in out:
        out[i] = a[i] + b[i]


@ti.kernel
def sum_runs(a: vector, sums: vector):
    for i in sums:
        found = 0.0
        for k in range(i * RUN, ti.min(i * RUN + RUN, a.shape[0])):
            found += a[k]
        sums[i] = found


@ti.kernel
def scan_runs(a: vector, before: vector, out: vector, runs: ti.i32):
    for i in range(runs):
        found = 0.0
        if i > 0:
            found = before[i - 1]
        for k in range(i * RUN, ti.min(i * RUN + RUN, a.shape[0])):
            found += a[k]
            out[k] = found


@ti.func
def digit(key, shift):
    return ti.bit_cast(key, ti.i32) >> shift & 255


@ti.kernel
def count(keys: vector, counts: vector, shift: ti.i32, runs: ti.i32):
    for i in counts:
        counts[i] = 0
    for i in range(runs):
        for k in range(i * SORTED_RUN, (i + 1) * SORTED_RUN):
            at = digit(keys[k], shift) * runs + i
            counts[at] = counts[at] + 1


@ti.kernel
def scatter(keys: vector, ends: vector, out: vector, shift: ti.i32, runs: ti.i32):
    for i in range(runs):
        for k in range(SORTED_RUN):
            key = keys[(i + 1) * SORTED_RUN - 1 - k]
            at = digit(key, shift) * runs + i
            place = ends[at] - 1
            ends[at] = place
            out[int(place)] = key


def add(a, b):
    add_into(a, b, out := buffer(a.shape[0], "add"))
    return out


def run_sums(a):
    sum_runs(a, sums := buffer(-(-a.shape[0] // RUN), "sums"))
    return sums


def total(a):
    return total(run_sums(a)) if a.shape[0] > 1 else a


def cumsum(a):
    before = cumsum(run_sums(a)) if a.shape[0] > RUN else a
    scan_runs(a, before, out := buffer(a.shape[0], "scan"), -(-a.shape[0] // RUN))
    return out


def sort(keys):
    runs = keys.shape[0] // SORTED_RUN
    for byte in range(4):
        count(keys, counts := buffer(256 * runs, "counts"), 8 * byte, runs)
        scatter(keys, cumsum(counts), keys := buffer(keys.shape[0], byte % 2), 8 * byte, runs)
    return keys
