"""Arithmetic that such tools get wrong: with constant operands and from a buffer, folded or not."""

import math

import numpy as np
import pytest

from spvbuild import ir
from spvbuild.ir import Op
from tests.support.python_kernels import dtype_of

CASES = [
    ("a // b", "i32", -9, 4, -3),
    ("a // b", "i32", 9, -4, -3),
    ("a // b", "i32", -9, -4, 2),
    ("a % b", "i32", -9, 4, 3),
    ("a % b", "i32", 9, -4, -3),
    ("a % b", "i32", -9, -4, -1),
    ("a // b", "i32", 5, 0, 0),
    ("a % b", "i32", 5, 0, 0),
    ("a / b", "i32", 7, 2, 3.5),
    ("a % b", "f32", -1.5, 1.0, 0.5),
    ("a % b", "i32", -1, 1000, 999),
    ("a << b", "u32", 1, 32, 0),
    ("a >> b", "i32", -8, 40, -1),
    ("a ** b", "f32", -2.0, 3.0, -8),
    ("a ** b", "f32", 0.0, 0.0, 1),
    ("math.tanh(a)", "f32", 100.0, 0, 1),
    ("round(a)", "f32", 2.5, 0, 2),
    ("a * 0.1", "f64", 1.0, 0, 0.1),
    ("-(a // b)", "u32", 9, 3, 4294967293),
    ("(-a) // b", "i32", -(2**31), 2, -1073741824),
    ("i32(a)", "f32", 1e20, 0, 2147483647),
    ("i32(a - a)", "f32", math.inf, 0, 0),
    ("a * 0.5", "i32", 3, 0, 1.5),
    ("a % b", "f32", 1.0, 0.1, float(np.float32(0.09999999))),
    ("(a + b) - b", "f32", 1.0, 1e10, 0),
    ("(a + 1e10) - 1e10", "f32", 1.0, 0, 0),
    ("a - b", "f32", math.inf, math.inf, math.nan),
    ("a - a", "f32", math.inf, 0, math.nan),
    ("(a - a) != (a - a)", "f32", math.inf, 0, 1),
    ("1 / (a * b)", "f32", -1.0, 0.0, -math.inf),
]


@pytest.mark.parametrize("settings", [None, 'disable = ["folding"]'])
@pytest.mark.parametrize("source", ["constants", "buffer"])
def test_each_gives_what_numpy_does(kernel, source, settings):
    lines = []
    for at, (expression, type, a, b, _) in enumerate(CASES):
        values = (
            f"given[{at}, {n}]" if source == "buffer" else f"float('{v}')"
            for n, v in enumerate((a, b))
        )
        lines += [
            f"a, b = {', '.join(f'{type}({v})' for v in values)}",
            f"out[{at}] = {expression}",
        ]
    out = np.zeros(len(CASES))
    given = np.array([case[2:4] for case in CASES], float)
    kernel("given: Array2D[f64], out: Array[f64]", "\n".join(lines), settings=settings)[1](
        given, out
    )
    np.testing.assert_array_equal(out, [case[-1] for case in CASES])


def test_literals_alone_mean_what_they_do_in_python_and_never_raise(kernel):
    out = np.zeros(9)
    body = "out[:] = (-9 // 4, -1 % 1000, 5 // 0, 5 % 0, 7 / 2, (-2.0) ** 3.0, i32(1e20), i32(math.nan), round(2.5))"
    kernel("out: Array[f64]", f"{body}\nif i > 5:\n    out[0] = 1 / 0 + math.sqrt(-1)")[1](out)
    assert out.tolist() == [-3, 999, 0, 0, 3.5, -8, 2147483647, 0, 2]


def test_no_signed_division_or_remainder_is_emitted(kernel):
    k = kernel(
        "a: Array[i32], b: Array[f32]", "a[0] = a[1] % a[2] + a[1] // a[2]\nb[0] = b[1] % b[2]"
    )
    found = {each.op for each in ir.read(k.spirv).functions[0].instructions()}
    assert Op.UMod in found
    assert not found & {Op.SDiv, Op.SRem, Op.SMod, Op.FMod, Op.FRem}


@pytest.mark.parametrize("fastmath", [False, True])
def test_only_fastmath_lets_floats_be_fused(kernel, fastmath):
    k = kernel("a: Array[f32]", "a[0] = a[1] * a[2] + a[3]", f"fastmath={fastmath}")
    text = ir.disassemble(ir.read(k.spirv))
    assert text.count("NoContraction") == (0 if fastmath else 2)
    assert ("SignedZeroInfNanPreserve 32" in text) != fastmath


def test_a_device_that_cannot_keep_nan_is_not_asked_to(kernel, monkeypatch):
    import spvbuild as spv

    device = spv.empty(0).device
    a, b = np.array([1, 2], np.float32), np.array([3.0])
    for kept in ("Float64", "nothing"):
        monkeypatch.setattr(device, "has", lambda name, kept=kept: kept in name)
        kernel("a: Array[f32], b: Array[f64]", "b[0] += a[0] * a[1]")[1](a, b)
    assert b[0] == 7


@pytest.mark.parametrize(
    ("type", "start", "step", "expected"),
    [
        ("f64", "0", "0.5", 1.5),
        ("f64", "0.1", "a[0]", 3.1),
        ("u8", "u8(0)", "a[0] * 100", 44),
        ("f16", "f16(0)", "a[0] / 3", 1),
    ],
)
def test_a_literal_takes_the_type_that_a_loop_gives_it(kernel, type, start, step, expected):
    out = np.zeros(1)
    body = f"s = {start}\nfor _ in range(3):\n    s += {step}\nout[0] = s"
    kernel(f"a: Array[{type}], out: Array[f64]", body)[1](np.ones(1, dtype_of(type)), out)
    assert out[0] == expected


def test_a_choice_of_literals_is_not_rounded_through_f32(kernel):
    body = """
        w = 0.1
        if i == 1:
            w = 0.7
        out[i] = out[i] * w + out[i] * (0.3 if i else 1) + out[i] * -(w * 2 - WEIGHTS[i])
    """
    out = np.ones(2)
    kernel("out: Array[f64]", body, before="WEIGHTS = (0.01, 0.9)\n")[2](out)
    assert out.tolist() == [0.1 + 1 - (0.1 * 2 - 0.01), 0.7 + 0.3 - (0.7 * 2 - 0.9)]


@pytest.mark.parametrize(
    "body",
    [
        "t = 0.0\nfor _ in range(9):\n    out[i] += t * out[i]\n    t += 0.1",
        "t = 1\nwhile t > 1e-60:\n    t *= 0.1\nout[i] *= t",
        "t = 0.1 if i else 0.7\nout[i] *= math.sqrt(t) + t**2 + max(t, 0.3) + t % 0.3",
        "out[i] *= np.where(i > 0, 0.1, 0.7)",
    ],
)
def test_floats_with_no_type_keep_their_digits_for_an_f64(kernel, body):
    found, expected = np.ones((2, 2))
    kernel("out: Array[f64]", body)[2](found)
    for i in range(2):
        exec(body, {"math": math, "np": np, "out": expected, "i": i})
    np.testing.assert_allclose(found, expected, 1e-14)


@pytest.mark.parametrize(
    "body",
    [
        "p = 1\nfor _ in range(15):\n    out[0] += out[1] * p\n    p *= 10",
        "p, q = 0, 1\nfor _ in range(80):\n    p, q = q, p + q\nout[0] = p",
        "p = 0\nfor _ in range(5):\n    for _ in range(9):\n        p = p << 1 | 1\nout[0] = p - 1",
    ],
)
def test_integers_with_no_type_keep_their_digits_for_an_i64(kernel, body):
    found, expected = np.ones((2, 2), np.int64)
    kernel("out: Array[i64]", body)[1](found)
    exec(body, {"out": expected})
    assert found[0] == expected[0] > 2**32


def test_literals_ask_for_no_f64_in_a_kernel_that_has_none(kernel):
    k = kernel(
        "a: Array[f32]", "t = 0.0\nfor j in range(9):\n    t += 0.1\n    a[j] *= math.sin(t)"
    )
    assert "Float64" not in ir.disassemble(ir.read(k.spirv))


def test_an_array_of_f16_is_summed_in_f32(kernel):
    a, out = np.ones(3000, np.float16), np.zeros(2, np.float32)
    kernel("a: Array[f16], out: Array[f32]", "out[:] = (a.sum(), a.dot(a))")[1](a, out)
    assert out.tolist() == [a.sum(), a.dot(a)] == [3000, 3000]


def test_what_mesa_gets_wrong_against_a_constant(kernel):
    body = """
        n, x = a[0], f32(a[0])
        out[:] = (i64(n) < 64, n < WIDE, i64(64) <= n, mul_shift_right(1, i64(n) * 2, n),
            x / 0.0, -x / 0, n / i32(0), x / zero, (Vec2(x, x) / 0).y, x / (zero + 2))
    """
    out, a = np.zeros(10, np.float32), np.ones(1, np.int32)
    parameters = "a: Array[i32], out: Array[f32], zero: Const[float]"
    kernel(parameters, body, before="WIDE = np.int64(9)\n")[1](a, out, 0.0)
    assert out.tolist() == [1, 1, 0, 1, np.inf, -np.inf, np.inf, np.inf, np.inf, 0.5]


def test_a_count_of_the_other_sign_shifts_in_the_left_sides_type(kernel):
    out = np.zeros(34, np.uint32)
    kernel("x: u32, out: Array[u32]", "out[i] = (x << i) ^ (x >> i - 1)")[34](0x80000001, out)
    assert out.tolist() == [
        (0x80000001 << i) % 2**32 ^ (0x80000001 >> i - 1 if i else 0) for i in range(34)
    ]
