"""Cooperative matrices. test_matrices.py runs these on a driver that has them."""

import numpy as np
import pytest

import spvbuild as spv
from tests.runtime import weak
from tests.support.python_kernels import edge_values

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


def test_a_tile_past_an_axis_raises(kernel):
    k, halves = product(kernel).groups(1), np.ones((8, 8), np.float16)
    with pytest.raises(spv.OutOfBounds, match="index 7 is outside the 4 elements of axis 1 of c"):
        k(halves, halves, np.zeros((16, 4), np.float32))
    with pytest.raises(spv.OutOfBounds, match="index 7 is outside the 5 elements of axis 1 of c"):
        k(halves, halves, np.zeros((16, 5), np.float32))


@pytest.fixture
def _at_its_worst(_either_device):
    """Mesa takes any alignment, so only the simulator shows a wrong one."""
    if (device := spv.empty(0).device).kind == "simulator":
        device.pessimistic = True


def whole_numbers(shape, dtype):
    return np.random.default_rng(shape).integers(0, 5, shape).astype(dtype)


@pytest.mark.usefixtures("_at_its_worst")
@pytest.mark.parametrize(
    ("type", "result", "view"),
    [
        ("f16", "f32", ""),
        ("f16", "f32", "[::8]"),
        ("f16", "f32", "[1:, 3:].T"),
        ("i8", "i32", "[::-1, 1:]"),
        ("u8", "u32", "[::2, ::-2]"),
    ],
)
def test_a_tile_may_lie_anywhere_in_any_view(kernel, type, result, view):
    body = f"""
        total = matrix_load(c{view}, (y, x), (8, 8), "accumulator")
        for k in range(0, 16, 8):
            left = matrix_load(a{view}, (y, x + k), (8, 8), "a")
            right = matrix_load(b{view}, (y + k, x), (8, 8), "b")
            total = matrix_multiply_add(left, right, total)
        if subgroup_id == 0:
            matrix_store(out{view}, (y, x), total)
    """
    arrays = f"a: Array2D[{type}], b: Array2D[{type}], c: Array2D[{result}]"
    k = kernel(f"{arrays}, out: Array2D[{result}], y: int, x: int", body, "workgroup=32")
    for width, y, x, skipped in [(48, 0, 0, 0), (48, 1, 3, 0), (43, 2, 0, 0), (41, 0, 0, 1)]:
        dtypes = [getattr(spv, name) for name in (type, type, result, result)]
        given = [whole_numbers((150 + at, width), dtype) for at, dtype in enumerate(dtypes)]
        on_device = [spv.to_device(np.vstack([each[:skipped], each]))[skipped:] for each in given]
        k[32](*on_device, y, x)
        a, b, c, out = (eval(f"each{view}")[y:, x:] for each in given)
        out[:8, :8] = c[:8, :8] + a[:8, :16].astype(int) @ b[:16, :8]
        np.testing.assert_array_equal(on_device[-1].numpy(), given[-1])


@pytest.mark.usefixtures("_at_its_worst")
@pytest.mark.parametrize("width", ["8", "9", "N"])
def test_a_shared_tile_is_right_beside_small_shared_variables(kernel, width):
    """The index that is read from memory gives the kernel a guard, with a shared variable too."""
    body = f"""
        flag, odd, tile = shared(u8, 1), shared(f32, N), shared(f32, (9, {width}))
        tile[i // 8, i % 8] = values[order[i]]
        if i == 0:
            flag[0], odd[N - 1] = 1, 2
        barrier()
        if subgroup_id == 0:
            matrix_store(out, (0, 0), matrix_load(tile, (0, 0), (8, 8), "accumulator"))
        values[64 + i] = flag[0] + odd[N - 1]
    """
    parameters = "values: Array[f32], order: Array[i32], out: Array2D[f32], N: Const[int]"
    k, order = kernel(parameters, body, "workgroup=64"), np.arange(64, dtype="i4")[::-1]
    for size in (11, 12):
        values, out = np.arange(128, dtype="f4"), np.zeros((8, 8), "f4")
        k[64](values, order, out, size)
        assert (out.ravel().tolist(), set(values[64:])) == (order.tolist(), {3})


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
        ("m *= lane_id", "this scalar may differ between the lanes"),
        ('m + matrix_fill(f32, (8, 8), 0, "a")', "matrices of its shape and use"),
        ("m.astype(i32) / 2", "cast the matrix first"),
        ("m @ m", "use spv.matrix_multiply_add"),
        ("matrix_multiply_add(m, m, m)", "takes m x k as a, k x n as b"),
        ("matrix_store(c.view(i32), (0, 0), m)", "their types must agree"),
    ],
)
def test_misuse_is_a_compile_error(kernel, body, message):
    with pytest.raises(spv.Error, match=message):
        kernel("c: Array2D[f32]", f"m = matrix_fill(f32, (8, 8), 0)\n{body}", "workgroup=32")[32]


def test_a_tile_of_any_alignment_takes_no_shared_memory(kernel):
    body = """
        tile = shared(f32, (512, 8))
        tile[i // 8, i % 8] = i
        barrier()
        if subgroup_id == 0:
            matrix_store(out, (0, 1), matrix_load(tile, (0, 0), (8, 8), "accumulator"))
    """
    k, out = kernel("out: Array2D[f32]", body, "workgroup=64"), np.zeros((8, 9), np.float32)
    with weak.in_use("least limits"):
        k[64](out)
    np.testing.assert_array_equal(out[:, 1:], np.arange(64).reshape(8, 8))


@pytest.mark.parametrize("bounds", ["raise", "zero"])
def test_an_unaligned_tile_need_not_be_square(kernel, simulator, bounds):
    body = 'matrix_store(out, (1, at[0]), matrix_load(a, (at[1], 1), (8, 32), "a"))'
    parameters = "a: Array2D[i8], out: Array2D[i8], at: Array[i32]"
    k, simulator.pessimistic = kernel(parameters, body, f"workgroup=32, bounds={bounds!r}"), True
    a, out = whole_numbers((10, 35), "i1"), np.zeros((9, 35), "i1")
    k[32](a, out, np.int32([3, 2]))
    np.testing.assert_array_equal(out, np.pad(a[2:, 1:33], [(1, 0), (3, 0)]))
    if bounds == "zero":  # A tile that is partly outside is all zeros, as an aligned one is.
        k[32](a, out, np.int32([3, 3]))
        assert not out.any()


@pytest.mark.usefixtures("_at_its_worst")
def test_a_scaled_product_of_ragged_sizes(kernel):
    body = """
        corner = row, column = 8 * group_id.y, 8 * group_id.x
        total = matrix_fill(f32, (8, 8), 0)
        for k in range(0, a.shape[1], 8):
            left = matrix_load(a, (row, k), (8, 8), "a", fill=0)
            total = matrix_multiply_add(left, matrix_load(b, (k, column), (8, 8), "b", fill=0), total)
        total *= alpha
        total += 2 * matrix_load(c, corner, (8, 8), "accumulator", fill=0) - 1
        barrier()
        if subgroup_id == 0:
            matrix_store(c, corner, np.maximum(total / 4, 3).astype(f16), clip=True)
    """
    k = kernel(
        "a: Array2D[f16], b: Array2D[f16], c: Array2D[f16], alpha: float", body, "workgroup=32"
    )
    for m, n, inner in [(16, 16, 16), (13, 16, 24), (9, 3, 11), (1, 1, 1)]:
        a, b, c = (whole_numbers(shape, "f2") for shape in ((m, inner), (inner, n), (m, n)))
        expected = np.maximum((0.5 * (a.astype("f4") @ b) + 2 * c - 1) / 4, 3)
        k.groups(3, 2)(a, b, c, 0.5)
        np.testing.assert_array_equal(c, expected.astype("f2"))


def test_a_filled_tile_may_lie_anywhere(kernel):
    body = """
        m = matrix_load(a.T, (y, x), (8, 8), "accumulator", fill=-1)
        if subgroup_id == 0:
            matrix_store(out, (0, 0), m)
    """
    k = kernel("a: Array2D[i32], out: Array2D[i32], y: int, x: int", body, "workgroup=32")
    a, out = whole_numbers((12, 20), "i4"), np.zeros((8, 8), "i4")
    padded = np.pad(a.T, 30, constant_values=-1)
    for y, x in [(4, 0), (-3, -4), (16, 8), (-20, 0), (2**31 - 4, 0), (4, -(2**31))]:
        k[1](a, out, y, x)
        y, x = np.clip([y, x], -30, 30) + 30
        np.testing.assert_array_equal(out, padded[y : y + 8, x : x + 8])


@pytest.mark.usefixtures("_at_its_worst")
@pytest.mark.parametrize(
    ("old", "new"), [("f32", "i32"), ("f16", "u32"), ("i32", "f32"), ("i32", "u32")]
)
def test_a_cast_is_that_of_a_scalar(kernel, old, new):
    body = f"""
        m = {new}(matrix_load(a, (0, 0), (8, 8), "accumulator"))
        if subgroup_id == 0:
            matrix_store(out[0], (0, 0), m)
        out[1, i // 8, i % 8] = {new}(a[i // 8, i % 8])
    """
    a, out = np.resize(edge_values(old), (8, 8)), np.zeros((2, 8, 8), getattr(spv, new))
    kernel(f"a: Array2D[{old}], out: Array3D[{new}]", body, "workgroup=64")[64](a, out)
    np.testing.assert_array_equal(out[0], out[1])
    fits = (a >= 0) & (a < 60000)
    np.testing.assert_array_equal(out[0][fits], a[fits].astype(out.dtype))
