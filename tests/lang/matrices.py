"""Cooperative matrices. test_matrices.py runs these on a driver that has them."""

import numpy as np
import pytest

import spvbuild as spv

PRODUCT = """
    row, column = 8 * group_id.y, 8 * group_id.x
    total = matrix_fill({result}, (8, 8), 1)
    for k in range(0, a.shape[1], 8):
        left = matrix_load(a, (row, k), (8, 8), "a")
        total = matrix_multiply_add(left, matrix_load({right}, (k, column), (8, 8), "b"), total)
    if subgroup_id == 0:
        matrix_store(c, (row, column), total)
"""


def product(kernel, type="f16", result="f32", right="b"):
    parameters = f"a: Array2D[{type}], b: Array2D[{type}], c: Array2D[{result}]"
    return kernel(parameters, PRODUCT.format(result=result, right=right), "workgroup=32")


@pytest.mark.parametrize(
    ("type", "result", "right"),
    [("f16", "f32", "b"), ("f16", "f32", "b.T"), ("i8", "i32", "b"), ("u8", "u32", "b")],
)
def test_a_product(kernel, type, result, right):
    rng, least = np.random.default_rng(0), 0 if type == "u8" else -4
    a, b = (
        rng.integers(least, 5, shape).astype(getattr(spv, type)) for shape in ((16, 32), (32, 24))
    )
    c, given = np.zeros((16, 24), getattr(spv, result)), b if right == "b" else b.T.copy()
    launch = product(kernel, type, result, right).groups(3, 2)
    launch(a, given, c)
    np.testing.assert_array_equal(c, a.astype(int) @ b.astype(int) + 1)
    assert not launch.plan(a, given, c).checked


def test_through_shared_memory(kernel):
    body = """
        tile = shared(f32, (8, 8), align=16)
        tile[i // 8, i % 8] = i
        barrier()
        if subgroup_id == 0:
            matrix_store(out, (0, 4), matrix_load(tile.T, (0, 0), (8, 8), "accumulator"))
    """
    out = np.zeros((8, 12), np.float32)
    kernel("out: Array2D[f32]", body, "workgroup=64")[64](out)
    np.testing.assert_array_equal(out[:, 4:], np.arange(64).reshape(8, 8).T)


def test_a_tile_past_an_axis_or_out_of_line_raises(kernel):
    k, halves = product(kernel).groups(1), np.ones((8, 8), np.float16)
    with pytest.raises(spv.OutOfBounds, match="index 7 is outside the 4 elements of axis 1 of c"):
        k(halves, halves, np.zeros((16, 4), np.float32))
    with pytest.raises(AssertionError, match="must start at a multiple of 4 elements"):
        k(halves, halves, np.zeros((8, 9), np.float32))


def test_what_the_device_lacks_is_named(kernel):
    k = kernel(
        "c: Array2D[f32]", "matrix_store(c, (0, 0), matrix_fill(f32, (24, 40), 0))", "workgroup=32"
    )
    lacks = "cooperative matrices of 24x40 f32 as accumulator, and it has .* 8x8 f16"
    with pytest.raises(spv.Error, match=f"k cannot run on .*{lacks}"):
        k[32](np.zeros((24, 40), np.float32))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "if lane_id == 0:\n    matrix_store(c, (0, 0), m)",
            "the whole subgroup must reach this matrix operation",
        ),
        ("matrix_multiply_add(m, m, m)", "takes m x k as a, k x n as b"),
        ("matrix_store(c.view(i32), (0, 0), m)", "their types must agree"),
    ],
)
def test_misuse_is_a_compile_error(kernel, body, message):
    with pytest.raises(spv.Error, match=message):
        kernel("c: Array2D[f32]", f"m = matrix_fill(f32, (8, 8), 0)\n{body}", "workgroup=32")[32]
