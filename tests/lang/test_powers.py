"""`** 0.5` is the square root, and a whole exponent gives an exact result where there is one."""

from fractions import Fraction

import numpy as np
import pytest

from tests.support.python_kernels import FLOATS, assert_same, dtype_of, edge_values, evaluate


@pytest.mark.parametrize("type", FLOATS)
def test_a_power_of_a_half_is_the_square_root(tmp_path, type):
    a = np.concatenate([edge_values(type), np.arange(200, dtype=dtype_of(type)) ** 2])
    expressions = ["a ** 0.5", "pow(a, 1 / 2)", "np.power(a, 0.5)"]
    with np.errstate(invalid="ignore"):
        expected = np.sqrt(a)
    for found in evaluate(tmp_path, expressions, [a], [a.dtype] * 3):
        assert_same(found, expected, [a], "the root")


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_whole_exponents_are_exact_where_the_type_holds_the_result(tmp_path, type):
    dtype, cases = dtype_of(type), []
    for base in (*range(-12, 13), 0.5, -0.25, 1.5, -2.5, 0.375, 1.0625, 100, 255, 4095):
        for exponent in range(-40 * bool(base), 41):
            exact = Fraction(base) ** exponent
            if 1e-37 < abs(exact) < 1e37 and Fraction(float(dtype.type(exact))) == exact:
                cases.append((base, exponent, exact))
    a, b, expected = (np.array(column, dtype) for column in zip(*cases, strict=True))
    for found in evaluate(tmp_path, ["a ** b", "a ** i32(b)"], [a, b], [dtype] * 2):
        assert_same(found, expected, [a, b], "the power")


@pytest.mark.parametrize(
    ("type", "whole", "odd"), [("f32", "i32", 2**24 + 1), ("f64", "i64", 2**53 + 1)]
)
def test_the_sign_follows_an_exponent_that_the_float_cannot_hold(tmp_path, type, whole, odd):
    a = np.array([-1, -1, -1, 1, -2, -0.5], dtype_of(type))
    b = np.array([odd, odd + 1, -odd, odd, odd, odd], dtype_of(whole))
    computed, literal = evaluate(tmp_path, ["a ** b", f"a ** {odd}"], [a, b], [a.dtype] * 2)
    assert_same(computed, np.array([-1, 1, -1, 1, -np.inf, -0.0]), [a, b], "a ** b")
    assert_same(literal, np.array([-1, -1, -1, 1, -np.inf, -0.0]), [a], "a ** odd")


def test_an_f16_takes_its_exponent_whole(tmp_path):
    a = np.array([-1, 1.001], np.float16)
    (found,) = evaluate(tmp_path, ["a ** 2049"], [a], [a.dtype])
    assert found.tolist() == (a.astype(float) ** 2049).astype(a.dtype).tolist()
