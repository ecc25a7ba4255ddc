"""Quotients with a zero that only the driver's own compiler can find."""

import numpy as np
import pytest

import spvbuild as spv
from spvbuild import Array, Array2D, Const, f32

TABLE = np.array([0, 1, 2], f32)


def quotients(x, i, zero, local):
    c = f32(zero)
    local[1] = x
    local[2] = x // c
    local[3] = x / ((((c + 1) * 2 + 1) * 2 + 1) * 2 - 14)
    local[4] = x / (f32(0) if zero == 0 else x)
    local[5] = x / TABLE[zero]
    local[6] = x / f32(i * zero)
    local[7] = x / local[zero]
    for k in range(2):
        local[8 + k] = x / f32(k)
        local[10 + k] = f32(k) / x
    return local


@spv.kernel
def divide(a: Array[f32], out: Array2D[f32], zero: Const[int]) -> None:
    i = spv.global_id.x
    out[i] = quotients(a[i], i, zero, spv.local(f32, 12))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_zero_that_the_driver_works_out_gives_numpys_quotient():
    a, out = np.array([0, 1, -2, np.nan, np.inf], f32), np.zeros((5, 12), f32)
    divide[5](a, out, 0)
    expected = [quotients(x, i, 0, np.zeros(12, f32)) for i, x in enumerate(a)]
    np.testing.assert_array_equal(out, expected)
