"""Division, roots and the maths functions are as accurate as the manual says, on any device."""

import math

import numpy as np
import pytest

import spvbuild as spv
from spvbuild import ir
from spvbuild.runtime.vulkan.probe import fuses_fma
from tests.support import accuracy
from tests.support.python_kernels import all_pairs, assert_same, dtype_of, evaluate
from tests.support.requirements import device_under_test

FUSED = {"f32 fma", "f64 fma"}
ROUNDED = ["a / b", "np.sqrt(abs(a))", "1 / a", "a / 3", "a / -0.25", "(Vec2(a, b) / b).x"]


@pytest.fixture(params=["own", "fused", "fallback", "vulkan"])
def path(request, simulator):
    """Each way to divide, on a simulator that needs it, and then the driver's way."""
    simulator.pessimistic = request.param != "own"
    simulator.exact = FUSED if request.param == "fused" else ()
    if request.param == "vulkan":
        spv.use_device(device_under_test())
    return request.param


def near_ties(dtype, count):
    """Quotients as close to halfway between two floats as any can be, and roots close to that."""
    bits, rng, found = np.finfo(dtype).nmant + 1, np.random.default_rng(1), []
    for b in (rng.integers(1 << bits - 1, 1 << bits, count) | 1).tolist():
        for miss in (1, -1):
            midpoint = -miss * pow(b, -1, 2 << bits) % (2 << bits)
            found.append(((midpoint * b + miss) >> bits + 1, b))
    found += [
        (2 ** (bits - 1) + odd << k, 2**bits - odd) for odd in range(1, 99, 2) for k in (0, 1)
    ]
    a, b = np.array(found, dtype).T
    reach = np.finfo(dtype).maxexp - bits - 1
    powers = (
        rng.integers(-reach - bits, reach, (2, len(a))) * rng.integers(0, 2, len(a)) - bits // 2
    )
    return np.ldexp(a, powers[0].clip(-reach, reach)), np.ldexp(b, powers[1])


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_division_and_roots_are_correctly_rounded(tmp_path, type, path):
    dtype = dtype_of(type)
    groups = [near_ties(dtype, 3000), accuracy.operands(dtype, 500), all_pairs(type, type)]
    a, b = (np.concatenate(each) for each in zip(*groups, strict=True))
    a, b = np.concatenate([a, b]), np.concatenate([b, b])
    found = evaluate(tmp_path, ROUNDED, [a, b], [dtype] * len(ROUNDED))
    with np.errstate(all="ignore"):
        expected = [a / b, np.sqrt(abs(a)), 1 / a, a / 3, a / -0.25, a / b]
    for expression, got, wanted in zip(ROUNDED, found, expected, strict=True):
        keep = ~((abs(wanted) <= np.finfo(dtype).tiny) & (wanted != 0))
        assert_same(got[keep], wanted[keep], [a[keep], b[keep]], expression)


@pytest.mark.parametrize("type", ["f32", "f64"])
@pytest.mark.parametrize("path", ["fallback", "vulkan"], indirect=True)
def test_floor_division_and_remainders_are_numpys(tmp_path, type, path):
    dtype, rng = dtype_of(type), np.random.default_rng(0)
    info = np.finfo(dtype)
    beside_subnormal = rng.uniform(1, 9, (2, 500)) * rng.choice([-1, 1], (2, 500)) * info.tiny
    with_half_units = rng.uniform(1, 2, (2, 500)) * [[2.0 ** (info.nmant - 1)], [-1]]
    groups = [
        accuracy.operands(dtype, 200),
        beside_subnormal,
        with_half_units,
        all_pairs(type, type),
    ]
    a, b = np.concatenate(groups, axis=1).astype(dtype)
    expressions = ["a // b", "a % b", "np.fmod(a, b)"]
    found = evaluate(tmp_path, expressions, [a, b], [dtype] * 3)
    with np.errstate(all="ignore"):
        for expression, got in zip(expressions, found, strict=True):
            assert_same(got, eval(expression), [a, b], expression)


def test_f16_division_and_roots_are_correctly_rounded(tmp_path):
    a = np.arange(0x400, 0x7C00, dtype=np.uint16).view(np.float16)
    b = np.random.default_rng(0).permutation(a)
    quotients, roots = evaluate(tmp_path, ["a / b", "np.sqrt(a)"], [a, b], [a.dtype] * 2)
    with np.errstate(all="ignore"):
        keep = abs(a / b) > np.finfo(a.dtype).tiny
        np.testing.assert_array_equal(quotients[keep], (a / b)[keep])
    np.testing.assert_array_equal(roots, np.sqrt(a))


@pytest.mark.parametrize("type", ["f32", "f64"])
@pytest.mark.parametrize("path", ["fused", "fallback", "vulkan"], indirect=True)
def test_functions_are_within_4_ulp(tmp_path, type, path):
    dtype = dtype_of(type)
    if np.finfo(np.longdouble).nmant <= np.finfo(dtype).nmant:
        pytest.skip("this host has no longer float to compare with")
    a, b = accuracy.operands(dtype, 600)
    expressions = accuracy.EXPRESSIONS
    found = evaluate(tmp_path, expressions, [a, b], [dtype] * len(expressions))
    for expression, got in zip(expressions, found, strict=True):
        exact = accuracy.reference(expression, a, b)
        floor = accuracy.cancellation(expression, a, b, exact)
        allowed = 4
        if type == "f64" and expression.startswith("math."):  # Python's are less accurate.
            floor, allowed = 8 * ("lgamma" in expression), 12
        errors = accuracy.errors(got, exact, floor)
        at = errors.argmax()
        assert errors[at] <= allowed, f"{expression} at {a[at]!r}, {b[at]!r}"


@pytest.mark.parametrize("type", ["f32", "f64"])
@pytest.mark.parametrize("path", ["fallback", "vulkan"], indirect=True)
def test_results_that_are_whole_numbers_are_exact(tmp_path, type, path):
    cases = {
        "np.log10(a)": [(10.0**n, 0, n) for n in range(11)],
        "np.log2(a)": [(2.0**n, 0, n) for n in range(-126, 128)],
        "np.exp2(a)": [(n, 0, 2.0**n) for n in range(-126, 128)],
        "np.cbrt(a)": [(n**3, 0, n) for n in range(-255, 256)],
        "np.hypot(a, b)": [(3 * n, 4 * n, 5 * n) for n in range(500)],
        "a ** b": [(x, n, x**n) for x in range(-99, 99) for n in range(24) if abs(x**n) < 1 << 24],
        "a ** 7": [(x, 0, x**7) for x in range(-10, 11)],
        "math.gamma(a)": [(n + 1, 0, math.factorial(n)) for n in range(14)],
        "np.cosh(a) + np.cos(a) + np.exp(a) + math.erfc(a)": [(0, 0, 4)],
    }
    a, b, expected = np.array([row for rows in cases.values() for row in rows], dtype_of(type)).T
    found = evaluate(tmp_path, list(cases), [a, b], [a.dtype] * len(cases))
    whose = np.repeat(range(len(cases)), list(map(len, cases.values())))
    assert_same(np.choose(whose, found), expected, [whose, a, b], "a case")


def test_constant_powers_keep_zeros_infinities_and_signs(tmp_path):
    a = np.array([0, -0.0, np.inf, -np.inf, np.nan, -2, 1e30, -1e30, 1e-30, 4], np.float32)
    powers = [-0.5, 1.5, -1, -2, -3, 6, 7]
    found = evaluate(tmp_path, [f"a ** {power}" for power in powers], [a], [a.dtype] * len(powers))
    for power, got in zip(powers, found, strict=True):
        with np.errstate(all="ignore"):
            expected = np.power(a, np.full_like(a, power))
        assert_same(got, expected, [a], f"a ** {power}", 1e-6)
        assert (np.signbit(got) == np.signbit(expected))[~np.isnan(expected)].all(), power


def test_subnormal_numbers_are_as_accurate_where_the_device_keeps_them(tmp_path):
    a = np.array([1e-45, 3e-42, 7e-40, 1.1e-38], np.float32)
    b = a[::-1].copy()
    if not evaluate(tmp_path, ["a + b"], [a, b], [a.dtype])[0].all():
        pytest.skip("needs a device that keeps subnormal numbers")
    names = ("sqrt", "cbrt", "log", "log2", "log1p", "expm1", "sin", "tanh", "arcsinh")
    expressions = [*(f"np.{name}(a)" for name in names), "a / b", "a ** 0.25", "np.hypot(a, b)"]
    found = evaluate(tmp_path, expressions, [a, b], [a.dtype] * len(expressions))
    for expression, got in zip(expressions, found, strict=True):
        exact = accuracy.reference(expression, a, b).astype(a.dtype)
        assert (abs(got - exact) <= 4 * np.spacing(abs(exact))).all(), expression


def test_a_function_of_constants_may_be_the_zero_that_mesa_gets_wrong(kernel):
    body = """
        out[:] = (x / np.sqrt(zero), x / np.sin(f32(0)), x / (zero / 3),
            x * math.inf * np.tanh(zero), math.log(zero + 1, x), math.gamma(zero))
    """
    out = np.zeros(6, np.float32)
    kernel("x: f32, out: Array[f32], zero: Const[float]", body)[1](1, out, 0.0)
    np.testing.assert_array_equal(out, [np.inf, np.inf, np.inf, np.nan, np.nan, np.inf])


def test_nextafter_between_zeros_gives_the_second(tmp_path):
    a = np.array([0.0, -0.0], np.float16)
    (found,) = evaluate(tmp_path, ["np.nextafter(a, b)"], [a, -a], [a.dtype])
    assert np.signbit(found).tolist() == [True, False]


def test_every_schedule_gives_the_bits_of_the_plain_kernel(kernel, path):
    body = "out[i] = np.tanh(a[i]) / np.sqrt(a[i]) + np.sin(a[i] * 1e4) * a[i] ** 1.25"
    launcher = kernel("a: Array[f32], out: Array[f32]", body)[1000]
    a = np.random.default_rng(0).uniform(0.1, 3, 1000).astype(np.float32)
    results = {name: np.zeros_like(a) for name in launcher.schedules(a, a.copy())}
    for name, out in results.items():
        launcher.using(name)(a, out)
    assert len(results) > 1
    assert all(np.array_equal(out, results["plain"]) for out in results.values())


def test_a_function_is_linked_once_and_its_constants_default_to_the_fallback(kernel):
    k = kernel("a: Array[f32], n: Const[int] = 1", "a[n] = a[1] / a[2] + a[3] / a[4] + a[5] / 4")
    module = ir.read(k.spirv)
    (divide,) = (function for function in module.functions if function.name == "spvbuild_divide")
    assert len(divide.users) == 2
    ids = {each: each.decoration(ir.Decoration.SpecId) for each in module.globals}
    constants = {id: each.op for each, id in ids.items() if id}
    assert sorted(constants.values()) == [ir.Op.SpecConstantFalse] * 2 + [ir.Op.SpecConstant]


def test_fastmath_gets_the_devices_own(kernel):
    k = kernel("a: Array[f32]", "a[0] = np.sin(a[1]) / np.sqrt(a[2])", "fastmath=True")
    text = ir.disassemble(ir.read(k.spirv))
    assert all(name in text for name in (" Sin ", " Sqrt ", "OpFDiv"))
    assert "SpecId" not in text and "Fma" not in text


def test_dividing_f64_needs_no_64_bit_integers(kernel):
    k = kernel("a: Array[f64]", "a[0] = a[1] / np.sqrt(a[2])")
    assert ir.Capability.Int64 not in ir.read(k.spirv).capabilities


def test_the_probe_agrees_with_a_kernels_fma(kernel, path):
    a = np.array([1 + 2**-12, -1 - 2**-11], np.float32)
    kernel("a: Array[f32]", "a[0] = spv.fma(a[0], a[0], a[1])")[1](a)
    assert fuses_fma(spv.empty(0).device) == (a[0] == 2**-24)


@pytest.mark.vulkan
@pytest.mark.parametrize("path", ["vulkan"], indirect=True)
def test_an_unknown_driver_is_probed_and_divides_right(tmp_path, monkeypatch, path):
    monkeypatch.setattr("spvbuild.runtime.vulkan.probe._ACCURATE", {})
    device = spv.empty(0).device
    assert not device.is_accurate("f32 division")
    assert device.is_accurate("f32 fma") == fuses_fma(device)
    a, b = near_ties(np.dtype("f4"), 3000)
    quotients, roots = evaluate(tmp_path, ["a / b", "np.sqrt(a)"], [a, b], [a.dtype] * 2)
    with np.errstate(all="ignore"):
        keep = abs(a / b) > np.finfo(a.dtype).tiny
        np.testing.assert_array_equal(quotients[keep], (a / b)[keep])
    np.testing.assert_array_equal(roots, np.sqrt(a))
