"""Each kind of schedule, on a kernel that suits it and a grid that its tiles do not divide."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import spvbuild as spv
from spvbuild import Array, Array2D, f16, f32, i32, u8
from spvbuild.cli.selftest.checks import (
    Check,
    Comparison,
    Failure,
    Result,
    Skip,
    Values,
    small_numbers,
)
from spvbuild.runtime.devices import current_device

Case = tuple[Any, list[Any], Values]
"""A launcher, all its arguments but the output, and the expected output."""
_LARGEST_MATRICES = "matrices-128"


@spv.kernel
def _scale(a: Array[f32], b: Array[f32], out: Array[f32]) -> None:
    out[spv.global_id.x] = 3 * a[spv.global_id.x] + b[spv.global_id.x]


@spv.kernel
def _brighter(a: Array[u8], b: Array[u8], out: Array[u8]) -> None:
    out[spv.global_id.x] = max(a[spv.global_id.x], b[spv.global_id.x])


@spv.kernel
def _histogram(a: Array[i32], out: Array[i32]) -> None:
    spv.atomic_add(out, a[spv.global_id.x] & 15, 1)
    spv.atomic_add(out, 16, a[spv.global_id.x])


@spv.kernel
def _multiply(a: Array2D[f32], b: Array2D[f32], out: Array2D[f32]) -> None:
    x, y = spv.global_id.xy
    out[y, x] = a[y] @ b[:, x]


@spv.kernel(fastmath=True)
def _multiply_halves(a: Array2D[f16], b: Array2D[f16], out: Array2D[f32]) -> None:
    x, y = spv.global_id.xy
    total = f32(0)
    for k in range(a.shape[1]):
        total += f32(a[y, k]) * f32(b[k, x])
    out[y, x] = total


@spv.kernel
def _distances(a: Array[i32], out: Array[i32]) -> None:
    total = 0
    for other in a:
        total += abs(other - a[spv.global_id.x])
    out[spv.global_id.x] = total


@spv.kernel
def _distance_to_max(a: Array2D[i32], out: Array2D[i32]) -> None:
    y = spv.global_id.x
    top = a[y].max()
    for k in range(a.shape[1]):
        out[y, k] = top - a[y, k]


@spv.kernel
def _transpose(a: Array2D[f32], out: Array2D[f32]) -> None:
    x, y = spv.global_id.xy
    out[y, x] = a[x, y]


@spv.kernel
def _convolve(a: Array2D[i32], weights: Array2D[i32], out: Array2D[i32]) -> None:
    x, y = spv.global_id.xy
    total = 0
    for row in range(weights.shape[0]):
        for column in range(weights.shape[1]):
            total += a[y + row, x + column] * weights[row, column]
    out[y, x] = total


def _stream() -> Case:
    a, b = small_numbers(f32, 2, 2601)
    return _scale[len(a)], [a, b], 3 * a + b


def _vectors() -> Case:
    a, b = small_numbers(u8, 2, 5204)
    return _brighter[len(a)], [a, b], np.maximum(a, b)


def _atomics() -> Case:
    a = small_numbers(i32, 5003)
    counts = np.bincount(a & 15, minlength=16)
    return _histogram[len(a)], [a], np.append(counts, a.sum()).astype(i32)


def _tile() -> Case:
    a, b = small_numbers(f32, 70, 21), small_numbers(f32, 21, 133)
    return _multiply[133, 70], [a, b], a @ b


def _matrices() -> Case:
    a, b = small_numbers(f16, 70, 48), small_numbers(f16, 48, 80)
    return _multiply_halves[80, 70], [a, b], a.astype(f32) @ b.astype(f32)


def _staged() -> Case:
    a = small_numbers(i32, 301)
    return _distances[len(a)], [a], abs(a - a[:, None]).sum(1, i32)


def _rows() -> Case:
    a = small_numbers(i32, 37, 75) * small_numbers(i32, 75)
    return _distance_to_max[len(a)], [a], a.max(1, keepdims=True) - a


def _transposed() -> Case:
    a = small_numbers(f32, 70, 45)
    return _transpose[a.shape], [a], a.T


def _window() -> Case:
    a, weights = small_numbers(i32, 41, 74), small_numbers(i32, 3, 5)
    windows = np.lib.stride_tricks.sliding_window_view(a, weights.shape)
    return _convolve[70, 39], [a, weights], (windows * weights).sum((2, 3), i32)


def _check(case: Callable[[], Case], *kinds: str) -> Check:
    """A check of each legal schedule whose name contains one of `kinds`."""

    def run() -> Iterator[Result]:
        launcher, arguments, expected = case()
        legal = launcher.schedules(*arguments, np.zeros(expected.shape, expected.dtype))
        for kind in kinds:
            names = [name for name in legal if kind in name.split("-")]
            if not names:
                yield Skip(kind, "the device lacks a feature or a limit for such schedules")
            for name in names:
                if name == _LARGEST_MATRICES and current_device().kind == "cpu":
                    yield Skip(name, "a CPU driver takes most of a minute to compile it")
                    continue
                out = np.zeros(expected.shape, expected.dtype)
                try:
                    launcher.using(name)(*arguments, out)
                except spv.Error as error:
                    yield Failure(name, error)
                else:
                    yield Comparison(name, out + 0, expected + 0)  # The sign of a zero sum is open.

    return Check(", ".join(kinds), run)


CHECKS = [
    _check(_stream, "plain", "stream"),
    _check(_vectors, "vectors"),
    _check(_atomics, "atomics"),
    _check(_tile, "tile", "cpu"),
    _check(_matrices, "matrices"),
    _check(_staged, "staged"),
    _check(_rows, "rows"),
    _check(_transposed, "transpose"),
    _check(_window, "window", "unrolled"),
]
