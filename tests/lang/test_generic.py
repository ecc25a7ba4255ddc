import inspect

import numpy as np
import pytest

import spvbuild as spv

TYPES = "from typing import TypeVar\nT, I = TypeVar('T', f16, f32), TypeVar('I', u8, i32)\n"


def test_the_arrays_choose_the_build(kernel):
    body = "t = local(T, 1)\nt[0] = T(1) / 3 * s\ntotal: T = 0\nv = Vec2[T](t[0], total)\nx[i] = v.x + n[i] + x.itemsize"
    k = kernel("s: T, x: Array[T], n: Array[I]", body, before=TYPES)
    for type, index in [(np.float16, np.uint8), (np.float32, np.int32), (np.float32, np.uint8)]:
        x = spv.zeros(2, type)
        k[2](3.0, x, n=np.arange(2, dtype=index))
        np.testing.assert_allclose(x.numpy(), np.arange(2) + 1 + x.dtype.itemsize, 1e-3)
    with pytest.raises(
        TypeError, match=r"k takes \(x: float16, n: uint8\) or .*, not \(x: float64, n: uint8\)"
    ):
        k[2](3.0, np.zeros(2), np.zeros(2, np.uint8))


def test_one_variable_is_one_type(kernel):
    k = kernel("x: Array[T], y: Array[Vec2[T]]", "x[i] = y[i].y", before=TYPES)
    with pytest.raises(TypeError, match=r"not \(x: float16, y: float32\)"):
        k[1](np.zeros(1, np.float16), np.zeros((1, 2), np.float32))


def test_a_scalar_chooses_where_no_array_does(kernel):
    k, out = (
        kernel("s: T, out: Array[i32]", "out[0] = s.itemsize", before=TYPES),
        np.zeros(1, np.int32),
    )
    assert [(k[1](value, out), out[0])[1] for value in (1.0, np.float16(1), 1)] == [4, 2, 4]


def test_an_error_says_for_which_type(kernel):
    with pytest.raises(spv.Error, match="where I is u8, 300 does not fit u8"):
        kernel("n: Array[I]", "n[i] += 300", before=TYPES)[1]


def test_constants_by_argument_by_default_and_by_specialize(kernel):
    k = kernel(
        "out: Array[f32], N: Const[int] = 4, on: Const[bool] = True, *, w: Const[float] = 0.5",
        "for j in range(N):\n    if on:\n        out[j] += w",
    )
    out = np.zeros(8, np.float32)
    k[1](out)
    k[1](out, 8, w=1.0)
    k[1](out, on=False)
    k.specialize(N=2)[1](out, w=10.0)
    assert out.tolist() == [11.5, 11.5, 1.5, 1.5, 1, 1, 1, 1]
    assert list(inspect.signature(k.specialize(N=2)[1]).parameters) == ["out", "on", "w"]
    assert not k[1].plan(out, 8).checked
    with pytest.raises(spv.OutOfBounds):
        k[1](out, 9)
    with pytest.raises(TypeError, match="k: N takes int32, not float"):
        k[1](out, 4.0)


@pytest.mark.parametrize(
    ("array", "n", "message"),
    [
        ("local(f32, N)", 1 << 20, "the bytes of local arrays must be from 1 to 65536"),
        ("shared(f32, (N, N))", -2, "the length N must be from 1"),
    ],
)
def test_a_constant_cannot_size_an_array_wrongly(kernel, array, n, message):
    with pytest.raises(ValueError, match=message):
        kernel("N: Const[int]", f"t = {array}", "workgroup=1")[1](n)


def test_it_keeps_the_functions_signature_and_defaults(kernel):
    k, out = (
        kernel(
            "out: Array[f32], /, scale: float = 2.0, *, shift: int = 1", "out[i] = scale + shift"
        ),
        np.zeros(1, np.float32),
    )
    k[1](out, shift=5)
    assert out[0] == 7
    assert inspect.signature(k[1]) == inspect.signature(k.__wrapped__)
    assert (k.__name__, k.__module__) == ("k", "k")
    with pytest.raises(TypeError, match="has no parameter 'scal'; did you mean 'scale'"):
        k[1](out, scal=1.0)
