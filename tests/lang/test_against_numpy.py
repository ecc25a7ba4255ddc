"""Every operator and function, on every type, at all pairs of edge values."""

import math
import re

import numpy as np
import pytest

from tests.support.python_kernels import (
    FLOATS,
    INTEGERS,
    all_pairs,
    assert_same,
    dtype_of,
    edge_values,
    evaluate,
    name_of,
)

TYPES = [*INTEGERS, *FLOATS, "bool"]
COMPARISONS = [f"a {op} b" for op in ("==", "!=", "<", "<=", ">", ">=")]
ON_ALL = [*COMPARISONS, "a * b", "abs(a)", "np.minimum(a, b)", "np.maximum(a, b)"]
ON_ALL += [
    "np.logical_and(a, b)",
    "np.logical_or(a, b)",
    "np.logical_xor(a, b)",
    "np.logical_not(a)",
]
ON_ALL += ["np.where(a, a, b)", "np.isnan(a)", "np.isinf(a)", "np.isfinite(a)", "np.signbit(a)"]
ON_BITS = ["a & b", "a | b", "a ^ b", "~a"]
ON_NUMBERS = ["a + b", "a - b", "-a", "+a", "a % b", "np.fmod(a, b)", "np.sign(a)", "np.square(a)"]
ON_NUMBERS += [
    "np.clip(a, b, 100)",
    "np.fmin(a, b)",
    "np.fmax(a, b)",
    "np.round(a)",
    "a + 1",
    "3 - a",
]
ON_INTEGERS = [
    "a // b",
    "a << b",
    "a >> b",
    "np.gcd(a, b)",
    "np.lcm(a, b)",
    "a ** (b & 7)",
    "a ** 3",
]
ON_INTEGERS += [
    "a // 4",
    "a % 8",
    "a // 7",
    "100 % a",
    "a < 1000",
    "a == -200",
    "np.bitwise_count(a)",
]
ON_FLOATS = [
    "np.floor(a)",
    "np.ceil(a)",
    "np.trunc(a)",
    "np.rint(a)",
    "np.copysign(a, b)",
    "np.fabs(a)",
]
ON_FLOATS += [
    "np.heaviside(a, b)",
    "np.modf(a)[0]",
    "np.modf(a)[1]",
    "np.frexp(a)[0]",
    "np.frexp(a)[1]",
]
ON_FLOATS += ["np.ldexp(a, 3)", "np.ldexp(a, -20)", "np.nextafter(a, b)", "a * 0.1", "a < 0.1"]
APPROXIMATE = ["a / b", "a // b", "a ** b", "a ** 2", "np.reciprocal(a)", "np.round(a, 1)"]
APPROXIMATE += [f"np.{name}(a, b)" for name in ("arctan2", "hypot", "logaddexp", "logaddexp2")]
APPROXIMATE += [
    f"np.{name}(a)"
    for name in "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh degrees rad2deg radians deg2rad".split()  # noqa: SIM905
]
TOLERANCE = {"f16": 2e-3, "f32": 1e-6, "f64": 2e-15}
"""Ours may be 4 ULP off, and so may NumPy's."""


def by_numpy(expression, inputs):
    with np.errstate(all="ignore"):
        return eval(expression, {"np": np, **dict(zip("abc", inputs, strict=False))})


def is_bent(expression, inputs):
    """Where a device may differ by more than rounding."""
    a, b = inputs
    bent = np.zeros(len(a), bool)
    if a.dtype.kind != "f":
        return bent
    if re.search(r"\b(min|max|fmin|fmax|minimum|maximum|clip)\b", expression):
        bent |= (a == 0) & (b == 0)  # NumPy's own choice of zero depends on the processor.
    if "nextafter" in expression and a.itemsize == 2:
        bent |= (a == 0) & (b == 0)  # NumPy 2.5 changed it; `test_accuracy.py` has this case.
    return bent


def check(tmp_path, expressions, inputs, tolerance=0.0, **options):
    expected = [by_numpy(expression, inputs) for expression in expressions]
    found = evaluate(tmp_path, expressions, inputs, [each.dtype for each in expected], **options)
    failures = []
    for expression, got, wanted in zip(expressions, found, expected, strict=True):
        keep = ~is_bent(expression, inputs)
        floor = tolerance * bool(re.search(r"\blogaddexp2?\b", expression))
        try:
            assert_same(
                got[keep], wanted[keep], [x[keep] for x in inputs], expression, tolerance, floor
            )
        except AssertionError as failure:
            failures.append(str(failure).splitlines()[0])
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("type", TYPES)
def test_exact_operations(tmp_path, type):
    more = {"b": ON_BITS, "f": ON_NUMBERS + ON_FLOATS}.get(
        type[0], ON_NUMBERS + ON_BITS + ON_INTEGERS
    )
    check(tmp_path, ON_ALL + more, all_pairs(type, type))


@pytest.mark.parametrize("type", FLOATS)
def test_approximate_operations(tmp_path, type):
    check(tmp_path, APPROXIMATE, all_pairs(type, type), TOLERANCE[type])


@pytest.mark.parametrize("type", ["i32", "u8", "f32"])
def test_without_folding(tmp_path, type):
    more = ON_FLOATS if type == "f32" else ON_INTEGERS
    check(tmp_path, ON_NUMBERS + more, all_pairs(type, type), settings='disable = ["folding"]')


def expected_type(left, right):
    """NumPy's, but nothing grows to 64 bits: a float stays f32, and integers need a cast."""
    a, b = dtype_of(left), dtype_of(right)
    result, is_float = np.result_type(a, b), "f" in a.kind + b.kind
    if result.itemsize == 8 > max(a.itemsize, b.itemsize) or (result.kind == "f" and not is_float):
        return np.dtype("f4") if is_float else None
    return result


@pytest.mark.parametrize("left", TYPES)
def test_mixed_types_and_casts(tmp_path, left):
    a = edge_values(left)
    expressions, expected = [], []
    for right in TYPES:
        if left[0] == "f" and right in INTEGERS:
            limits = np.iinfo(dtype_of(right))
            clipped = [
                0 if x != x else int(min(max(x, limits.min), limits.max)) for x in a.tolist()
            ]
            b = np.array(clipped, dtype_of(right))
        else:
            b = by_numpy(f"a.astype('{dtype_of(right)}')", [a])
        expressions.append(f"{right}(a)")
        expected.append(b)
        if (type := expected_type(left, right)) is not None and type.kind != "b":
            expressions.append(f"a + {right}(1)")
            expected.append(by_numpy(f"a.astype('{type}') + np.{type}(1)", [a]))
        if "f" not in left + right:
            expressions += [f"a < ~{right}(a)", f"a >= {right}(a)", f"a == {right}(a)"]
            expected += [a < ~b, a >= b, a == b]
    found = evaluate(tmp_path, expressions, [a], [each.dtype for each in expected])
    for expression, got, wanted in zip(expressions, found, expected, strict=True):
        # Vulkan lets a narrowing conversion round towards zero.
        is_rounded = (
            wanted.dtype.kind == "f" and wanted.itemsize <= a.itemsize and wanted.dtype != a.dtype
        )
        tolerance = float(np.finfo(wanted.dtype).eps) if is_rounded else 0
        keep = np.isfinite(wanted) | ~np.isfinite(a) | (not is_rounded)
        assert_same(got[keep], wanted[keep], [a[keep]], expression, tolerance)


@pytest.mark.parametrize("type", INTEGERS)
def test_integers_give_floats_of_32_bits_unless_they_have_64(tmp_path, type):
    a, b = all_pairs(type, type)
    wide = np.dtype("f8" if a.itemsize == 8 else "f4")
    root = np.dtype(f"f{min(2 * a.itemsize, wide.itemsize)}")
    expressions = ["a / b", "a * 0.5", "np.sqrt(a)", "math.sqrt(abs(a >> 1))"]
    found = evaluate(tmp_path, expressions, [a, b], [wide, wide, root, wide])
    for expression, got in zip(expressions, found, strict=True):
        wanted = by_numpy(expression.replace("math.sqrt(", "np.sqrt(1.0 * "), [a, b])
        assert_same(got, wanted, [a, b], expression, TOLERANCE[name_of(got.dtype)])


def by_python(expression, inputs):
    """Where Python raises, there is nothing to compare."""
    values, code = [], compile(expression, "<expression>", "eval")
    for row in zip(*(x.tolist() for x in inputs), strict=True):
        try:
            values.append(eval(code, {"math": math, **dict(zip("ab", row, strict=False))}))
        except (ArithmeticError, ValueError):
            values.append(None)
    return np.array([v is not None for v in values]), np.array(
        [v or 0 for v in values], np.longdouble
    )


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_the_math_module_and_the_built_in_functions(tmp_path, type):
    one = "acos acosh asin asinh atan atanh cos cosh degrees erf erfc exp expm1 fabs gamma lgamma log log10 log1p log2 radians sin sinh sqrt tan tanh"
    floats = [f"math.{name}(a)" for name in one.split()]
    floats += [
        f"math.{name}(a, b)"
        for name in ("atan2", "copysign", "fmod", "hypot", "log", "pow", "remainder")
    ]
    floats += [
        "min(a, b)",
        "max(a, b, 1)",
        "divmod(a, b)[1]",
        "math.hypot(a, b, 2)",
        "math.ldexp(a, 2)",
        "a and b",
        "a or b",
    ]
    wholes = ["math.floor(a)", "math.ceil(a)", "math.trunc(a)", "round(a)"]
    truths = [
        "math.isnan(a)",
        "math.isinf(a)",
        "math.isfinite(a)",
        "math.isclose(a, b, rel_tol=0.3)",
        "not a",
    ]
    inputs = all_pairs(type, type)
    dtypes = (
        [inputs[0].dtype] * len(floats)
        + [np.dtype(f"i{inputs[0].itemsize}")] * len(wholes)
        + [np.dtype(bool)] * len(truths)
    )
    expressions = floats + wholes + truths
    for expression, got in zip(
        expressions, evaluate(tmp_path, expressions, inputs, dtypes), strict=True
    ):
        keep, wanted = by_python(expression, inputs)
        keep &= ~is_bent(expression, inputs)
        with np.errstate(over="ignore"):
            wanted = (
                wanted.clip(np.iinfo(got.dtype).min, np.iinfo(got.dtype).max)
                if got.dtype.kind == "i"
                else wanted
            ).astype(got.dtype)
        tolerance = TOLERANCE[type] * (10 if "gamma" in expression or "erfc" in expression else 1)
        floor = tolerance * bool(re.search(r"\blgamma\b", expression))
        assert_same(
            got[keep], wanted[keep], [x[keep] for x in inputs], expression, tolerance, floor
        )


def test_the_math_module_on_integers(tmp_path):
    inputs = [grid.ravel().astype(np.int32) for grid in np.mgrid[0:34, 0:34]]
    expressions = [
        "math.comb(a, b)",
        "math.perm(a, b % 6)",
        "math.factorial(a % 13)",
        "math.gcd(-a, b)",
    ]
    expressions += [
        "math.lcm(a, -b)",
        "math.isqrt(a * b * 1000003)",
        "pow(a, b % 5)",
        "sum((a, b, 2))",
    ]
    found = evaluate(tmp_path, expressions, inputs, [np.dtype("i4")] * len(expressions))
    for expression, got in zip(expressions, found, strict=True):
        assert_same(got, by_python(expression, inputs)[1], inputs, expression)
