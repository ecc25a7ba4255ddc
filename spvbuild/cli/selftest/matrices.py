"""Cooperative matrices in the device's own shapes, from buffers and through shared memory."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

import spvbuild as spv
from spvbuild import Array2D, f16, f32, i8, i32, u8, u32
from spvbuild.cli.selftest.checks import Check, Comparison, short_name, small_numbers
from spvbuild.errors import MissingFeatures
from spvbuild.runtime.devices import current_device

_TILES = 2
"""The number of tiles along each axis."""


@cache
def _kernel(given: Any, total: Any, shape: tuple[int, int, int], lanes: int) -> Any:
    m, n, k = shape

    @spv.kernel(workgroup=lanes)
    def multiply(a: Array2D[given], b: Array2D[given], c: Array2D[total]) -> None:
        # A driver that packs these two would misalign the tile, unless they are padded.
        offset, tile = spv.shared(i32, 1), spv.shared(given, (m, k))
        lane, row, column = spv.local_id.x, m * spv.group_id.y, n * spv.group_id.x
        if lane == 0:
            offset[0] = row
        found = spv.matrix_load(c, (row, column), (m, n), "accumulator")
        for start in range(0, a.shape[1], k):
            spv.barrier()
            for index in range(lane, m * k, lanes):
                tile[index // k, index % k] = a[offset[0] + index // k, start + index % k]
            spv.barrier()
            left = spv.matrix_load(tile, (0, 0), (m, k), "a")
            right = spv.matrix_load(b.T, (start, column), (k, n), "b")
            found = spv.matrix_multiply_add(left, right, found)
        spv.matrix_store(c, (row, column), found)

    return multiply


def _product(given: Any, total: Any) -> Check:
    name = f"{short_name(given)} into {short_name(total)}"

    def run() -> Iterator[Comparison]:
        device = current_device()
        shape = device.matrix_shape(*(np.dtype(each).str[1:] for each in (given, given, total)))
        if not all(shape):
            raise MissingFeatures(name, device.name, [f"cooperative matrices of {name}"])
        m, n, k = (_TILES * size for size in shape)
        a, b = small_numbers(given, m, k), small_numbers(given, n + 1, k)[1:]
        c = small_numbers(total, m, n)
        expected = c + a.astype(int) @ b.T.astype(int)
        _kernel(given, total, shape, device.subgroup_size).groups(_TILES, _TILES)(a, b, c)
        yield Comparison("the product", c + 0, expected)  # The sign of a zero sum is open.

    return Check(name, run, ("cooperativeMatrix",))


CHECKS = [_product(f16, f32), _product(i8, i32), _product(u8, u32)]
