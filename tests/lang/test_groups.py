"""Reductions and scans over a workgroup, and a workgroup's size from a `Const`."""

import math

import numpy as np
import pytest

import spvbuild as spv
from tests.support.python_kernels import dtype_of

ALL_FIVE = """
    at = group_id.x * group_size.flat + local_id.flat
    for step in range(len(a)):
        x = a[step, at]
        out[0, step, at], out[1, step, at] = group_sum(x), group_exclusive_sum(x)
        out[2, step, at], out[3, step, at] = group_inclusive_sum(x), group_min(x)
        out[4, step, at] = group_max(x)
"""
SIZED = "X: Const[int], Y: Const[int], Z: Const[int]"


def check(launch, a, count, *constants, dtype=None):
    """`a` has a row for each step of the loop, and `count` columns for each workgroup."""
    out = np.zeros((5, *a.shape), dtype or a.dtype)
    launch(a, out, *constants)
    x = a.reshape(len(a), -1, count, *a.shape[2:]).astype(out.dtype)
    prefix = np.cumsum(x, 2, out.dtype)
    before = np.concatenate([np.zeros_like(x[:, :, :1]), prefix[:, :, :-1]], 2)
    least, greatest = x.min(2, keepdims=True), x.max(2, keepdims=True)
    expected = np.broadcast_arrays(prefix[:, :, -1:], before, prefix, least, greatest)
    np.testing.assert_array_equal(out, np.reshape(expected, out.shape))


def numbers(shape, dtype):
    return np.random.default_rng(shape).integers(-50, 50, shape).astype(dtype)


def test_any_shape_of_workgroup(kernel):
    parameters = f"a: Array2D[i32], out: Array3D[i32], {SIZED}"
    launch = kernel(parameters, ALL_FIVE, "workgroup=('X', 'Y', 'Z')").groups(2)
    for shape in [(1, 1, 1), (100, 1, 1), (3, 5, 2), (16, 8, 1)]:
        check(launch, numbers((2, 2 * math.prod(shape)), np.int32), math.prod(shape), *shape)


@pytest.mark.parametrize("size", [4, 32, 128])
def test_any_size_of_subgroup_on_the_worst_device(kernel, size, simulator):
    simulator.sanitize = simulator.pessimistic = True
    simulator.subgroup_size = size
    launch = kernel("a: Array2D[f32], out: Array3D[f32]", ALL_FIVE, "workgroup=(7, 10)").groups(2)
    check(launch, numbers((2, 140), np.float32), 70)


@pytest.mark.parametrize(
    ("type", "result"), [("u8", "u32"), ("bool", "i32"), ("i64", "i64"), ("f16", "f16")]
)
def test_types(kernel, type, result):
    k = kernel(f"a: Array2D[{type}], out: Array3D[{result}]", ALL_FIVE, "workgroup=40")
    a = numbers((1, 40), int)
    check(
        k[40], (a > 0 if type == "bool" else a).astype(dtype_of(type)), 40, dtype=dtype_of(result)
    )


def test_vectors_and_nan(kernel):
    k = kernel("a: Array2D[Vec3[f32]], out: Array3D[Vec3[f32]]", ALL_FIVE, "workgroup=48")
    a = numbers((1, 96, 3), np.float32)
    a[0, 5, 1], a[0, 60, 2] = np.nan, np.inf
    check(k[96], a, 48)


def test_a_reduction_is_uniform_and_can_end_a_loop(kernel):
    body = "x = a[i]\nwhile group_max(x) > 0:\n    x -= 1\n    barrier()\na[i] = x"
    a = np.arange(16, dtype=np.int32)
    kernel("a: Array[i32]", body, "workgroup=8")[16](a)
    assert a.tolist() == [*range(-7, 1)] * 2


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("if i < n:\n    a[i] = group_sum(i)", "workgroup=8", "must reach this group_sum"),
        ("a[i] = group_min(i)", "", "spv.group_min needs a workgroup"),
        ("a[i] = 1", "workgroup='n'", r"needs a parameter n: Const\[int\]"),
        ("if i:\n    barrier()", "workgroup='N'", "must reach this barrier"),
        ("a[0] *= i", "workgroup='N'", "several invocations would read and write one element"),
    ],
)
def test_mistakes(kernel, body, options, message):
    with pytest.raises(spv.Error, match=message):
        kernel("a: Array[i32], n: int, N: Const[int]", body, options)[8](np.zeros(8, "i4"), 3, 8)


@pytest.mark.parametrize("type", ["i32", "i64"])
def test_a_const_sizes_the_workgroup_and_its_shared_memory(kernel, type):
    body = """
        tile, counts = shared(i32, N), shared(i32, 50)
        tile[local_id.x] = i
        counts[local_id.x % 50] += 1
        barrier()
        if i < len(out):
            out[i] = (tile[N - 1 - local_id.x], counts[0], grid_size.x, group_size.x)
    """
    k = kernel(f"out: Array[Vec4[{type}]], N: Const[int] = 64", body, "workgroup='N'")
    out, i = np.zeros((100, 4), dtype_of(type)), np.arange(100)
    for size, launch, arguments in [
        (64, k[100], ()),
        (24, k[100], (24,)),
        (128, k.specialize(N=128)[100], ()),
    ]:
        launch(out, *arguments)
        assert out[:, 0].tolist() == (i // size * size + size - 1 - i % size).tolist()
        assert (out[:, 1:] == [-(-size // 50), -(-100 // size) * size, size]).all()
        assert type == "i64" or not launch.plan(out, *arguments).checked
    with pytest.raises(spv.Error, match=r"N.* (cannot be|not) 0"):
        k[100](out, 0)


def test_one_workgroup_along_an_axis_that_only_local_ids_use(kernel):
    k = kernel(f"out: Array[i32], {SIZED}", "out[local_id.flat] = 1", "workgroup=('X', 'Y', 'Z')")
    k[4, 3, 2](out := np.zeros(24, np.int32), 4, 3, 2)
    assert out.all()
