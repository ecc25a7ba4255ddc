"""Against Python's unbounded integers."""

import numpy as np
import pytest

import spvbuild as spv
from tests.support.python_kernels import (
    INTEGERS,
    all_pairs,
    assert_same,
    dtype_of,
    evaluate,
    name_of,
)


def saturated(value, dtype):
    return min(max(value, np.iinfo(dtype).min), np.iinfo(dtype).max)


def shifted(value, count, is_rounded=False):
    """To the right, or for a negative count to the left."""
    count = min(max(count, -300), 300)
    return value << -count if count <= 0 else (value + (is_rounded << count - 1)) >> count


def cases(dtype):
    """Each expression with its result's dtype, and its exact value before that wraps."""
    bits = 8 * dtype.itemsize
    found = {
        "absd(a, b)": (f"u{dtype.itemsize}", lambda a, b: abs(a - b)),
        "halving_add(a, b)": (dtype, lambda a, b: (a + b) // 2),
        "halving_add(a, 5)": (dtype, lambda a, b: (a + 5) // 2),
        "rounding_halving_add(a, b)": (dtype, lambda a, b: (a + b + 1) // 2),
        "halving_sub(a, b)": (dtype, lambda a, b: (a - b) // 2),
        "saturating_add(a, b)": (dtype, lambda a, b: saturated(a + b, dtype)),
        "saturating_sub(a, b)": (dtype, lambda a, b: saturated(a - b, dtype)),
        "saturating_sum(Vec4(a, a, b, 3))": (dtype, lambda a, b: saturated(2 * a + b + 3, dtype)),
        "saturating_add(Vec2(a, b), Vec2(b, b)).x": (dtype, lambda a, b: saturated(a + b, dtype)),
        "popcount(a)": (dtype, lambda a, b: bin(a % 2**bits).count("1")),
        "clz(a)": (dtype, lambda a, b: bits - (a % 2**bits).bit_length()),
        "ctz(a)": (dtype, lambda a, b: (a & -a).bit_length() - 1 if a else bits),
        "rounding_shift_right(a, b)": (dtype, lambda a, b: shifted(a, b, True)),
        "rounding_shift_left(a, b)": (dtype, lambda a, b: shifted(a, -b, True)),
    }
    for count in (0, 1, bits - 1, bits, 2 * bits - 1):
        for name, is_rounded in (("mul_shift_right", False), ("rounding_mul_shift_right", True)):
            found[f"{name}(a, b, {count})"] = (
                dtype,
                lambda a, b, n=count, r=is_rounded: saturated(shifted(a * b, n, r), dtype),
            )
    for other in map(dtype_of, INTEGERS):
        found[f"saturating_cast({name_of(other)}, a)"] = (
            other,
            lambda a, b, o=other: saturated(a, o),
        )
    if bits < 64:
        wide, signed = np.dtype(f"{dtype.kind}{bits // 4}"), f"i{bits // 4}"
        found |= {
            "widening_add(a, b)": (wide, lambda a, b: a + b),
            "widening_sub(a, b)": (signed, lambda a, b: a - b),
            "widening_mul(a, b)": (wide, lambda a, b: a * b),
            f"widening_mul(u{bits}(a), i{bits}(b))": (
                signed,
                lambda a, b: a % 2**bits * ((b + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)),
            ),
            "widen_right_add(widening_mul(a, a), b)": (wide, lambda a, b: a * a + b),
            "widen_right_sub(widening_mul(a, a), b)": (wide, lambda a, b: a * a - b),
            "widen_right_mul(widening_add(a, a), b)": (wide, lambda a, b: 2 * a * b),
            "widening_shift_left(a, b)": (wide, lambda a, b: shifted(a, -b)),
            "widening_shift_right(a, b)": (wide, lambda a, b: shifted(a, b)),
        }
    return {expression: (np.dtype(result), exact) for expression, (result, exact) in found.items()}


def exactly(dtype, exact, inputs):
    values = [
        exact(*pair) % 256**dtype.itemsize
        for pair in zip(*(x.tolist() for x in inputs), strict=True)
    ]
    return np.array(values, f"u{dtype.itemsize}").view(dtype)


@pytest.mark.parametrize("type", INTEGERS)
def test_on_the_device(tmp_path, type):
    inputs, wanted = all_pairs(type, type), cases(dtype_of(type))
    found = evaluate(tmp_path, list(wanted), inputs, [dtype for dtype, _ in wanted.values()])
    for got, (expression, case) in zip(found, wanted.items(), strict=True):
        assert_same(got, exactly(*case, inputs), inputs, expression)


@pytest.mark.parametrize("type", INTEGERS)
def test_on_numpy_arrays(type):
    inputs = all_pairs(type, type)
    names = {name: getattr(spv, name) for name in spv.__all__} | dict(
        zip("ab", inputs, strict=True)
    )
    for expression, case in cases(dtype_of(type)).items():
        if "Vec" not in expression:
            assert_same(eval(expression, names), exactly(*case, inputs), inputs, expression)


BOUNDED = {
    "halving_add(a & 15, b & 15)": 16,
    "rounding_halving_add(a & 15, b & 15)": 16,
    "halving_sub((a & 15) + 16, b & 15)": 16,
    "absd(a & 15, b & 7)": 16,
    "saturating_add(a & 15, b & 7)": 23,
    "saturating_sub(a & 15, (b & 7) * (a.dtype.kind == 'u'))": 16,
    "saturating_cast(u8, a & 63)": 64,
    "saturating_sum(Vec3(a, b, a) & 7)": 22,
    "widening_add(a & 15, b & 15)": 31,
    "widening_sub((a & 7) + 8, b & 7)": 16,
    "widening_mul(a & 3, b & 7)": 22,
    "widen_right_add(widening_mul(a & 3, 2), b & 3)": 10,
    "widening_shift_left(a & 3, 2)": 13,
    "widening_shift_right(a & 63, 2)": 16,
    "rounding_shift_right(a & 63, 2)": 17,
    "rounding_shift_right((a & 31) + (b & 1) * 30, 2)": 16,
    "rounding_shift_left(a & 3, 2)": 13,
    "mul_shift_right(a & 15, b & 15, 4)": 15,
    "rounding_mul_shift_right(a & 15, b & 15, 4)": 15,
    "popcount(a & 15)": 5,
    "clz(a & 15 | 1) - (8 * a.itemsize - 4)": 4,
    "ctz(a & 7 | 8)": 4,
}


@pytest.mark.parametrize("type", ["u8", "i16", "i32", "u32"])
def test_their_ranges_are_tight(kernel, type):
    """Each table is as long as interval arithmetic on the exact function asks."""
    tables = "".join(f"T{n} = np.arange({n}, dtype=i32)\n" for n in set(BOUNDED.values()))
    lines = [f"out[0] += T{n}[{expression}]" for expression, n in BOUNDED.items()]
    k = kernel(
        f"x: Array[{type}], out: Array[i32]",
        "\n".join(["a, b = x[0], x[1]", *lines]),
        before=tables,
    )
    plan = k[1].plan(np.zeros(2, dtype_of(type)), np.zeros(1, np.int32))
    first = tables.count("\n") + 6
    assert not plan.checked, [
        e for at, e in enumerate(BOUNDED, first) if f":{at}," in plan.reason + ","
    ]
