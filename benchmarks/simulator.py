"""The simulator, against plain NumPy and against Numba's CUDA simulator."""

import copy
import os
from functools import partial

import numpy as np

import spvbuild as spv
from benchmarks.common import print_table, side_by_side
from spvbuild import Array, Array2D, f32, i32

ELEMENTS = 1_000_000
FEW = 4096
"""Numba's simulator starts a thread for each invocation."""


@spv.kernel
def saxpy(a: float, x: Array[f32], y: Array[f32]) -> None:
    i = spv.global_id.x
    y[i] += a * x[i]


@spv.kernel
def gelu(x: Array[f32], y: Array[f32]) -> None:
    v = x[spv.global_id.x]
    y[spv.global_id.x] = 0.5 * v * (1 + np.tanh(0.7978845 * (v + 0.044715 * v * v * v)))


@spv.kernel
def histogram(keys: Array[i32], bins: Array[i32]) -> None:
    spv.atomic_add(bins, keys[spv.global_id.x], 1)


@spv.kernel(workgroup=64)
def sums(x: Array[f32], out: Array[f32]) -> None:
    tile, me, half = spv.shared(f32, 64), spv.local_id.x, 32
    tile[me] = x[spv.global_id.x]
    while half > 0:
        spv.barrier()
        if me < half:
            tile[me] += tile[me + half]
        half //= 2
    if me == 0:
        out[spv.group_id.x] = tile[0]


@spv.kernel
def matmul(a: Array2D[f32], b: Array2D[f32], c: Array2D[f32]) -> None:
    column, row, total = spv.global_id.x, spv.global_id.y, 0.0
    for k in range(len(b)):
        total += a[row, k] * b[k, column]
    c[row, column] = total


def numbas_launchers():
    """The same kernels, on `FEW` invocations."""
    global cuda  # Numba's simulator looks for the module among a kernel's globals.
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    from numba import cuda

    @cuda.jit
    def saxpy(a, x, y):
        i = cuda.grid(1)
        y[i] += a * x[i]

    @cuda.jit
    def histogram(keys, bins):
        cuda.atomic.add(bins, keys[cuda.grid(1)], 1)

    @cuda.jit
    def sums(x, out):
        tile, me, half = cuda.shared.array(64, f32), cuda.threadIdx.x, 32
        tile[me] = x[cuda.grid(1)]
        while half > 0:
            cuda.syncthreads()
            if me < half:
                tile[me] += tile[me + half]
            half //= 2
        if me == 0:
            out[cuda.blockIdx.x] = tile[0]

    @cuda.jit
    def matmul(a, b, c):
        (column, row), total = cuda.grid(2), 0.0
        for k in range(len(b)):
            total += a[row, k] * b[k, column]
        c[row, column] = total

    return [k[FEW // 64, 64] for k in (saxpy, histogram, sums)] + [matmul[(8, 8), (8, 8)]]


def launchers_by_mode(device, launcher):
    """The launcher without the sanitizer, and with it."""

    def launch(sanitize, *arguments):
        device.sanitize = sanitize
        launcher(*arguments)

    return {"ours": partial(launch, False), "sanitizing": partial(launch, True)}


def against_numpy(device):
    x, y = np.random.default_rng(0).random((2, ELEMENTS), np.float32)

    def saxpy_in_numpy():
        np.add(y, 2 * x, out=y)

    def gelu_in_numpy():
        y[:] = 0.5 * x * (1 + np.tanh(0.7978845 * (x + 0.044715 * x * x * x)))

    for name, kernel, scalars, plain in [
        ("saxpy", saxpy, [2.0], saxpy_in_numpy),
        ("gelu", gelu, [], gelu_in_numpy),
    ]:
        ours, sanitizing = launchers_by_mode(device, kernel[ELEMENTS]).values()
        actions = {
            "numpy": plain,
            "device": partial(ours, *scalars, spv.to_device(x), spv.to_device(y)),
            "host": partial(ours, *scalars, x, y),
        }
        times = side_by_side(actions, 101)
        times |= side_by_side({"sanitizing": partial(sanitizing, *scalars, x, y)}, 5)
        base = times.pop("numpy")
        yield name, f"{base * 1e3:.2f}", *(f"{time / base:.1f}" for time in times.values())


def against_numba(device):
    random = np.random.default_rng(0)
    x, y = random.random((2, FEW), np.float32)
    cases = {
        "saxpy": (saxpy[FEW], [2.0, x, y]),
        "histogram": (histogram[FEW], [random.integers(0, 64, FEW, i32), np.zeros(64, i32)]),
        "sums": (sums[FEW], [x, np.zeros(FEW // 64, f32)]),
        "matmul": (matmul[64, 64], list(random.random((3, 64, 64), np.float32))),
    }
    for (name, (ours, arguments)), theirs in zip(cases.items(), numbas_launchers(), strict=True):
        sides = {"numba": theirs, **launchers_by_mode(device, ours)}
        own = {side: copy.deepcopy(arguments) for side in sides}
        times = side_by_side({side: partial(sides[side], *own[side]) for side in sides}, 2)
        for side in sides:
            np.testing.assert_allclose(own[side][-1], own["numba"][-1], rtol=1e-5)
        base = times.pop("numba")
        yield name, f"{base * 1e3:.0f}", *(f"{base / time:.0f}" for time in times.values())


def main():
    before, device = spv.empty(0).device, spv.use_device("simulator")
    print(f"On {ELEMENTS:,} elements, in times NumPy's time:\n")
    headings = ["Kernel", "NumPy, ms", "Device arrays", "Host arrays", "Sanitizing"]
    print_table(headings, list(against_numpy(device)))
    print(f"On {FEW:,} invocations with host arrays, in times faster than Numba's simulator:\n")
    print_table(["Kernel", "Numba, ms", "Ours", "Sanitizing"], list(against_numba(device)))
    device.sanitize = False
    spv.use_device(before)
