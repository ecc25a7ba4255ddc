import itertools

import numpy as np
import pytest

import spvbuild as spv


def test_a_negative_step_with_any_bounds_matches_numpy(kernel):
    bounds = [("", "1"), ("-2", ""), ("-9", ""), ("9", "-3"), ("i", ""), ("", "i"), ("5", "i")]
    keys = [f"{a}:{b}:{step}" for (a, b), step in zip(bounds, itertools.cycle([-1, -2, -3]))]
    body = [
        f"for j, x in enumerate(a[:n][{key}]): out[i, {at}, j] = x" for at, key in enumerate(keys)
    ]
    k = kernel("a: Array[i32], n: int, out: Array3D[i32]", "\n".join(body))
    a = np.arange(1, 8, dtype=np.int32)
    for n in (0, 1, 4, 7):
        out, expected = np.zeros((2, 9, len(keys), 7), np.int32)
        k[9](a, n, out)
        for i, (at, key) in itertools.product(range(9), enumerate(keys)):
            row = eval(f"a[:n][{key}]", {"a": a, "n": n, "i": i})
            expected[i, at, : len(row)] = row
        np.testing.assert_array_equal(out, expected)


def test_a_computed_negative_bound_raises_with_a_negative_step_too(kernel):
    k = kernel("a: Array[i32], out: Array[i32]", "out[i] = a[i - 1 :: -1].sum()")
    with pytest.raises(spv.OutOfBounds):
        k[1](np.ones(3, np.int32), np.zeros(1, np.int32))


def test_none_adds_an_axis(kernel):
    k = kernel(
        "a: Array[i32], out: Array[i32]", "out[i] = a[None, :, None][0, i, 0] * a[:, None].ndim"
    )
    k[3](np.arange(3, dtype=np.int32), out := np.zeros(3, np.int32))
    assert out.tolist() == [0, 2, 4]
