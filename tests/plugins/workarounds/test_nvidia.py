"""Forms that an H100 got wrong. Without its driver: the forms are gone, and no result changes."""

import numpy as np
import pytest

from spvbuild.ir import Op
from spvbuild.ir.operations import SABS, SMAX, UMAX, operation_of
from spvbuild.ir.types import bits_of, number_width, scalar_of
from tests.support import random_kernels, tools
from tests.support.modules import kernel_from
from tests.support.posing import posing_as
from tests.support.projects import shader
from tests.support.python_kernels import all_pairs, kernel_text, module_from

NVIDIA = "NVIDIA 580.178.04; Vulkan 1.4"
PASSES = ("normalize", "folding", "workarounds")
WRONG_WHEN_NARROW, WRONG_THROUGH_FLOATS = [354, 715, 905, 1139, 1413], [568, 966, 1047]
GLSL = {"i": "int{}_t", "u": "uint{}_t"}


def uncast(value):
    while value.op in (Op.Bitcast, Op.CopyObject):
        value = value.operands[0]
    return value


def is_zero(value):
    parts = value.operands if value.op == Op.ConstantComposite else [uncast(value)]
    return all(bits_of(part) == 0 for part in parts)


def differences_chosen_against_zero(body):
    choices = [i.references() for i in body if i.op in (Op.Select, Op.Phi)]
    arms = [uncast(arm) for each in choices if any(map(is_zero, each)) for arm in each]
    return [arm for arm in arms if arm.op == Op.ISub and number_width(arm.type) == 64]


def narrow_negations(body):
    """Those that are done in a narrow type, or are cut down to one without a bit field."""

    def negates(value):
        return operation_of(uncast(value))[0] in (Op.SNegate, Op.ISub, SABS)

    narrow = [i for i in body if number_width(i.type) in (8, 16)]
    cuts = [i for i in narrow if i.op in (Op.SConvert, Op.UConvert) and negates(i.operands[0])]
    return cuts + list(filter(negates, narrow))


def long_conversions(body):
    """The 64-bit integers that are converted from or to floats."""
    integers = [i.operands[0] for i in body if i.op in (Op.ConvertSToF, Op.ConvertUToF)]
    integers += [i for i in body if i.op in (Op.ConvertFToS, Op.ConvertFToU)]
    return [each for each in integers if number_width(each.type) == 64]


def run_glsl(code, name, *inputs, driver=NVIDIA):
    """`code` sets `r` from `x` and `y`, all of type `T`. Gives the results and the instructions."""
    declarations = f"""#extension GL_EXT_shader_explicit_arithmetic_types : require
        #define T {GLSL[name[0]].format(name[1:])}
        #define T2 {name}vec2
        layout(binding = 0) buffer X {{ T xs[]; }}; layout(binding = 1) buffer Y {{ T ys[]; }};
        layout(binding = 2) buffer R {{ T rs[]; }};"""
    source = shader(f"T x = xs[i], y = ys[i], r = T(0); {code}; rs[i] = r;", declarations, size=1)
    found = np.zeros_like(inputs[0])
    with posing_as(driver) as device:
        kernel_from(tools.glslc(source), *PASSES)[len(found)](*inputs, found)
    return found, device.last_instructions()


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("u64", "r = x > y ? x - y : T(0)"),
        ("i64", "r = y >= x ? T(0) : x - y"),
        ("u64", "if (!(x < y)) r = x - y"),
        ("i64", "if (x <= y) rs[i] = x; else r = x - y"),
        ("u64", "r = T(int64_t(x) - int64_t(y)); if (y > x) r = T(0)"),
        ("i64", "r = mix(T2(0), T2(y, x) - T2(x, y), greaterThan(T2(y, x), T2(x, y))).y"),
    ],
)
def test_a_clamped_difference_subtracts_from_the_maximum(name, code):
    x, y = all_pairs(name, name)
    assert differences_chosen_against_zero(run_glsl(code, name, x, y, driver="other")[1])
    found, body = run_glsl(code, name, x, y)
    np.testing.assert_array_equal(found, np.where(x > y, x - y, 0))
    (difference,) = [i for i in body if i.op == Op.ISub]
    assert operation_of(difference.operands[0])[0] in (UMAX, SMAX)
    assert not differences_chosen_against_zero(body)


@pytest.mark.parametrize(
    ("name", "code", "expected"),
    [
        ("u64", "r = x > y && y > 2 ? x - y : T(0)", "where((x > y) & (y > 2), x - y, 0)"),
        ("u64", "r = xs[i] > ys[i] ? xs[i] - ys[i] : T(0)", "where(x > y, x - y, 0)"),
        ("i64", "r = x < y ? x - y : T(0)", "where(x < y, x - y, 0)"),
        ("i64", "r = x > 9 ? x + T(-9) : T(0)", "where(x > 9, x - 9, 0)"),
        ("u64", "r = (x - y) * T(x > y)", "where(x > y, x - y, 0)"),
        ("i64", "r = (x - y) & -T(x > y)", "where(x > y, x - y, 0)"),
        ("i64", "r = max(T2(x, y) - T2(y, x), T2(0)).x", "maximum(x - y, 0)"),
        ("u64", "if (x > 2) { r = y; if (x > y) r = x - y; }", "(x > 2) * where(x > y, x - y, y)"),
    ],
)
def test_any_other_difference_that_is_chosen_against_zero_is_done_in_halves(name, code, expected):
    x, y = all_pairs(name, name)
    found, body = run_glsl(code, name, x, y)
    np.testing.assert_array_equal(found, eval(expected, {**vars(np), "x": x, "y": y}))
    assert {number_width(i.type) for i in body if i.op in (Op.ISub, Op.IAdd)} == {32}


def test_other_64_bit_arithmetic_is_left_alone():
    code, inputs = "r = x > y ? x - y : y - x; r += T(double(x >> 8))", all_pairs("u64", "u64")
    bodies = [run_glsl(code, "u64", *inputs, driver=driver)[1] for driver in (NVIDIA, "other")]
    assert [i.op for i in bodies[0]] == [i.op for i in bodies[1]]


@pytest.mark.parametrize(
    ("name", "code", "expected"),
    [
        ("i8", "r = T(x >= -x)", "x >= -x"),
        ("i16", "r = T(x >= T(-int(x)))", "x >= -x"),
        ("i8", "r = T(x * T(-1) < y)", "-x < y"),
        ("i16", "r = T(~x + T(1) < y)", "-x < y"),
        ("i8", "r = T(-int(x) << 24 >> 24 < int(y))", "-x < y"),
        ("u16", "r = T((uint(x) - uint(y) & 0xFFFFu) < uint(y))", "x - y < y"),
        ("i8", "r = T(abs(x) < y)", "abs(x) < y"),
        ("u8", "r = T(uint64_t(x - y) >> 3) + T(x - y == T(200))", "(x - y >> 3) + (x - y == 200)"),
        ("i8", "r = T(float(x - y) < 0) - T(uint8_t(-x) / uint8_t(3))", None),
        ("i16", "r = max((T2(x, y) - T2(y, x)) * T(3) >> T(1), T2(y)).x", None),
        ("i8", "r = T(int16_t(x < y ? -x : y) * int16_t(3) > int16_t(0))", None),
    ],
)
def test_a_narrow_negation_is_wrapped_by_a_bit_field(name, code, expected):
    x, y = all_pairs(name, name)
    found, body = run_glsl(code, name, x, y)
    before, _ = run_glsl(code, name, x, y, driver="other")
    np.testing.assert_array_equal(found, eval(expected) if expected else before)
    fields = [i for i in body if i.op in (Op.BitFieldSExtract, Op.BitFieldUExtract)]
    assert {number_width(field.type) for field in fields} == {32}
    assert not narrow_negations(body)


def test_the_comparison_itself_takes_the_bit_field():
    _, body = run_glsl("r = T(x >= -x)", "i8", *all_pairs("i8", "i8"))
    (field,) = [i for i in body if i.op == Op.BitFieldSExtract]
    assert [scalar_of(user.type).op for user in field.users] == [Op.TypeBool]


@pytest.mark.parametrize(
    ("name", "code", "expected", "left"),
    [
        ("u64", "r = T(float(x & 7ul) * 3.0 + 1.0)", "(x & 7) * 3 + 1", 0),
        ("i64", "r = T2(-dvec2(T2(x, y) & T2(255))).y", "-(y & 255)", 0),
        ("u64", "r = T(double(x >> 40) + double(y % 9ul))", "(x >> 40) + y % 9", 0),
        (
            "u64",
            "r = x & 7ul; for (T k = y & 1ul; k > 0; k--) r = y & 3ul; r = T(float(r))",
            "np.where(y & 1, y & 3, x & 7)",
            0,
        ),
        (
            "u64",
            "r = x & 1ul; for (T k = y & 63ul; k > 0; k--) r *= 2ul; r = T(float(r))",
            "(x & 1) << (y & 63)",
            2,
        ),
        ("u64", "r = T(double(x & 0xFFFFFFFFul))", "x & 0xFFFFFFFF", 1),
        ("i64", "r = T(double(x >> 40))", "x >> 40", 2),
        ("u64", "r = T(double(x & 0x1FFFFFFFFul))", "x & 0x1FFFFFFFF", 2),
    ],
)
def test_a_small_integer_goes_through_floats_in_32_bits(name, code, expected, left):
    x, y = all_pairs(name, name)
    found, body = run_glsl(code, name, x, y)
    np.testing.assert_array_equal(found, eval(expected))
    assert len(long_conversions(body)) == left


def test_a_python_kernel_gets_them_too(tmp_path):
    parameters = "a: Array[u64], b: Array[u64], c: Array[i8], f: Array[f64]"
    body = "a[i], c[i], f[i] = saturating_sub(a[i], b[i]), c[i] >= -c[i], math.fmod(f[i], 0.1)"
    k = module_from(kernel_text(parameters, body), tmp_path).k
    a, b, c, f = (
        np.uint64([5, 1 << 40]),
        np.uint64([7, 1]),
        np.int8([-128, -1]),
        np.array([0.25, 7]),
    )
    with posing_as(NVIDIA) as device:
        k[2](a, b, c, f)
    assert (a.tolist(), c.tolist()) == ([0, (1 << 40) - 1], [1, 0])
    np.testing.assert_array_equal(f, np.fmod([0.25, 7], 0.1))
    body = device.last_instructions()
    assert not differences_chosen_against_zero(body) + narrow_negations(body)


def before_and_after(seeds):
    """For each random kernel, its instructions on another driver and on NVIDIA's."""
    modules = tools.glslc_all([*map(random_kernels.kernel, seeds)])
    for seed, spirv in zip(seeds, modules, strict=True):
        kernel, results, bodies = kernel_from(spirv, *PASSES), [], []
        for driver in ("other", NVIDIA):
            with posing_as(driver) as device:
                results.append(random_kernels.results(kernel, seed))
            bodies.append(device.last_instructions())
        assert np.array_equal(*results), seed
        yield bodies


@pytest.mark.parametrize(
    ("failed", "suspects"),
    [(WRONG_WHEN_NARROW, narrow_negations), (WRONG_THROUGH_FLOATS, long_conversions)],
)
def test_the_random_kernels_that_failed_lose_their_suspect_forms(failed, suspects):
    for before, after in before_and_after(failed):
        assert suspects(before)
        assert not suspects(after)


def test_no_result_of_a_random_kernel_changes(request):
    first, last = map(int, (request.config.getoption("seeds") or "0:6").split(":"))
    for _, after in before_and_after(range(first, last)):
        assert not narrow_negations(after)
