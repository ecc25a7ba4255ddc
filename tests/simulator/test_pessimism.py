"""The pessimistic simulator is as bad as Vulkan allows, and no worse."""

import operator
import os
from fractions import Fraction

import numpy as np
import pytest

import spvbuild as spv
from spvbuild.artifact.launch import Launch
from spvbuild.ir.names import Capability, ExecutionMode
from tests.support import tools
from tests.support.modules import compute_module, kernel_from
from tests.support.projects import shader

COUNT = 4096
TYPES = {"f2": "float16_t", "f4": "float", "f8": "double", "i8": "int64_t", "u4": "uint"}
EXTENSIONS = ["GL_EXT_shader_explicit_arithmetic_types", "GL_EXT_spirv_intrinsics"]
EXTENSIONS += [f"GL_KHR_shader_subgroup_{name}" for name in ("arithmetic", "shuffle")]
HEADER = "".join(f"#extension {name} : require\n" for name in EXTENSIONS)
FLOATS = ["f2", "f4", "f8"]


@pytest.fixture(autouse=True)
def worst(simulator):
    simulator.pessimistic, simulator.sanitize = True, False
    return simulator


@pytest.fixture
def random():
    return np.random.default_rng(0)


def evaluator(expressions, given="f4", result=None, modes=(), declarations=""):
    """A function from arrays `x`, `y` and `z` to each GLSL expression. No pass runs."""
    result = result or given
    declarations += "".join(
        f'spirv_execution_mode(extensions = ["SPV_KHR_float_controls"],'
        f" capabilities = [{getattr(Capability, mode)}], {getattr(ExecutionMode, mode)}, {width});\n"
        for mode, width in modes
    )
    declarations += f"layout(binding = 0) buffer G {{ {TYPES[given]} given[]; }};"
    declarations += f"layout(binding = 1) buffer R {{ {TYPES[result]} results[]; }};"
    code = f"{TYPES[given]} x = given[3 * i], y = given[3 * i + 1], z = given[3 * i + 2];"
    for at, text in enumerate(expressions):
        code += f"results[i * {len(expressions)} + {at}] = {TYPES[result]}({text});"
    kernel = kernel_from(tools.glslc(shader(code, HEADER + declarations)))

    def evaluate(x, y=1, z=1):
        rows = np.stack(np.broadcast_arrays(*(np.array(v, given, ndmin=1) for v in (x, y, z))), 1)
        padded = np.resize(rows, (len(rows) + -len(rows) % 64, 3))
        results = np.zeros(len(padded) * len(expressions), result)
        kernel[len(padded)](padded.ravel(), results)
        return results.reshape(len(padded), -1)[: len(rows)].T

    return evaluate


def spread(random, dtype, exponents, count=COUNT):
    signs = random.choice([-1, 1], count)
    return (signs * 2 ** random.uniform(-exponents, exponents, count)).astype(dtype)


def exactly(function, *arrays):
    return [
        function(*map(Fraction, row)) for row in zip(*(a.tolist() for a in arrays), strict=True)
    ]


def neighbours(value, dtype):
    """The floats next to an exact number: the nearer to zero, and the farther."""
    near = np.dtype(dtype).type(float(value))
    while abs(Fraction(float(near))) > abs(value):
        near = np.nextafter(near, near * 0)
    return near, np.nextafter(near, near * 2)


def truncated(values, dtype):
    return np.array([neighbours(value, dtype)[0] for value in values])


def ulps(found, exact):
    lower = np.nextafter(abs(exact), 0)
    gap = np.ldexp(1.0, np.frexp(lower)[1] - 1 - np.finfo(found.dtype).nmant)
    return abs(found - exact) / gap


def test_a_shader_fails_as_it_did_on_an_h100(worst, random):
    evaluate = evaluator(["int(x / y)", "sqrt(x)", "sin(x)", "log(x)", "exp(x)"])
    whole = np.arange(1.0, 1001)
    near_one, small = (random.uniform(*ends, 1000).astype("f4") for ends in [(1, 1.001), (-9, 9)])

    def failures():
        return {
            "int(t / t)": (evaluate(whole, whole)[0] != 1).any(),
            "sqrt": (evaluate(whole**2)[1] != whole).mean() >= 0.17,
            "sin": abs(evaluate(whole)[2] - np.sin(whole)).max() >= 1.3e-4,
            "log": ulps(evaluate(near_one)[3], np.log(near_one, dtype="f8")).max() >= 1e6,
            "exp": ulps(evaluate(small)[4], np.exp(small, dtype="f8")).max() >= 7,
        }

    for worst.pessimistic in (True, False, True):
        assert failures() == dict.fromkeys(failures(), worst.pessimistic)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_each_function_reaches_its_bound_on_both_sides_and_never_passes_it(random, dtype):
    is_half = dtype == "f2"
    x, y = spread(random, dtype, 3), spread(random, dtype, 3)
    a, b = x.astype("f8"), y.astype("f8")
    angle, is_near_one = a.clip(-3, 3), (abs(a) >= 0.5) & (abs(a) <= 2)
    growth, angle_ulps = (1 if is_half else 3) + 2 * abs(a), 5 if is_half else 4096
    wave, flat = (2.0**-7, 2.0**-7) if is_half else (2.0**-11, 2.0**-21)
    clipped = f"clamp(x, {TYPES[dtype]}(-3), {TYPES[dtype]}(3))"
    bounds = {  # The exact value, the bound in ULP, and the absolute bound where that is not 0.
        "x / y": (a / b, 2.5, 0),
        "inversesqrt(abs(x))": (abs(a) ** -0.5, 2, 0),
        "exp(x)": (np.exp(a), growth, 0),
        "exp2(x)": (np.exp2(a), growth, 0),
        "log(abs(x))": (np.log(abs(a)), 3, flat * is_near_one),
        "log2(abs(x))": (np.log2(abs(a)), 3, flat * is_near_one),
        f"sin({clipped})": (np.sin(angle), 0, wave),
        f"cos({clipped})": (np.cos(angle), 0, wave),
        "atan(x)": (np.arctan(a), angle_ulps, 0),
        "atan(y, x)": (np.arctan2(b, a), angle_ulps, 0),
    }
    evaluate = evaluator(list(bounds), dtype)
    results = evaluate(x, y)
    np.testing.assert_array_equal(evaluate(x[::-1], y[::-1]), results[:, ::-1])
    for found, (text, (exact, in_ulps, absolute)) in zip(results, bounds.items(), strict=True):
        with np.errstate(all="ignore"):
            share = np.where(absolute, abs(found - exact) / absolute, ulps(found, exact) / in_ulps)
        assert share.max() <= 1, text
        assert min(share[found < exact].max(), share[found > exact].max()) > 0.95, text


def test_f64_division_has_only_the_accuracy_of_f32(random):
    x, y = spread(random, "f8", 300, 256), spread(random, "f8", 300, 256)
    (found,) = evaluator(["x / y"], "f8")(x, y)
    errors = exactly(lambda x, y, q, gap: abs(x / y - q) / gap, x, y, found, np.spacing(abs(x / y)))
    assert 2.4 < max(errors) / 2**29 <= 2.5


def test_formulas_inherit_the_errors_of_their_steps(random):
    x, y = random.uniform(0.1, 0.9, (2, 256)).astype("f4").astype("f8")
    expected = {
        "tan(x)": np.tan(x),
        "asin(x)": np.arcsin(x),
        "acos(x)": np.arccos(x),
        "sinh(x)": np.sinh(x),
        "cosh(x)": np.cosh(x),
        "tanh(x)": np.tanh(x),
        "asinh(x)": np.arcsinh(x),
        "acosh(x + 1)": np.arccosh(x + 1),
        "atanh(x)": np.arctanh(x),
        "pow(x, y)": x**y,
        "length(vec2(x, y))": np.hypot(x, y),
        "normalize(vec2(x, y)).x": x / np.hypot(x, y),
        "smoothstep(0, y + 1, x)": 3 * (x / (y + 1)) ** 2 - 2 * (x / (y + 1)) ** 3,
        "inverse(mat2(x, 0, 0, y))[0][0]": 1 / x,
    }
    for found, (text, exact) in zip(evaluator(list(expected))(x, y), expected.items(), strict=True):
        np.testing.assert_allclose(found, exact, rtol=1e-2, err_msg=text)
        assert ulps(found, exact).max() > 2.5, text


def test_nothing_holds_outside_the_promised_ranges():
    evaluate = evaluator(["x / y", "sin(x)", "sqrt(x)", "log(x)", "int(x)", "1 << int(x)"])
    assert evaluate(2.0**127, 2.0**127)[0] == 0 and evaluate([1, -1], 0)[0].tolist() == [
        np.inf,
        -np.inf,
    ]
    angles = np.arange(4.0, 68)
    assert abs(evaluate(angles)[1] - np.sin(angles)).mean() > 0.3
    assert np.isfinite(evaluate(-angles)[2:4]).all()
    assert len({*evaluate(angles * 1e10)[4]}) > 60 and len({*evaluate(angles + 32)[5]}) > 60


@pytest.mark.parametrize("dtype", FLOATS)
def test_arithmetic_truncates_unless_its_width_is_declared_to_round(random, dtype):
    width, reach = 8 * np.dtype(dtype).itemsize, {"f2": 3, "f4": 40, "f8": 200}[dtype]
    x, y = spread(random, dtype, reach, 256), spread(random, dtype, reach, 256)
    operations = {"x + y": operator.add, "x - y": operator.sub, "x * y": operator.mul}
    others = [("RoundingModeRTE", other) for other in {16, 32, 64} - {width}]
    chopping = evaluator(list(operations), dtype, modes=others)
    rounding = evaluator(list(operations), dtype, modes=[("RoundingModeRTE", width)])
    for at, operation in enumerate(operations.values()):
        expected = truncated(exactly(operation, x, y), dtype)
        np.testing.assert_array_equal(chopping(x, y)[at], expected)
        np.testing.assert_array_equal(rounding(x, y)[at], operation(x, y))
    most = np.finfo(dtype).max
    assert chopping(most, most)[:, 0].tolist() == [most, 0, most]
    assert rounding(most, most)[0] == chopping(np.inf, 1)[0] == chopping(np.inf, 2)[2] == np.inf


@pytest.mark.parametrize(
    ("given", "result"), [("f4", "f2"), ("f8", "f4"), ("i8", "f4"), ("i8", "f8"), ("u4", "f4")]
)
def test_conversions_truncate_unless_declared_to_round(random, given, result):
    if given[0] == "f":
        x = spread(random, given, 10, 256)
    else:
        ends = np.iinfo(given).min, np.iinfo(given).max
        x = np.append(random.integers(*ends, 254, given), np.array(ends, given))
    modes = [("RoundingModeRTE", 8 * np.dtype(result).itemsize)]
    np.testing.assert_array_equal(evaluator(["x"], given, result, modes)(x)[0], x.astype(result))
    expected = truncated(exactly(operator.pos, x), result)
    np.testing.assert_array_equal(evaluator(["x"], given, result)(x)[0], expected)


@pytest.mark.parametrize(("decoration", "expected"), [("", 1), ("FPRoundingMode RTE", 1 + 2**-10)])
def test_a_conversion_may_declare_its_own_rounding(decoration, expected):
    code = """%bits = OpLoad %u32 %at0  %x = OpBitcast %f32 %bits  %h = OpFConvert %f16 %x
        %to = OpAccessChain %to_f16 %halves %c0  OpStore %to %h"""
    declarations = """%f32 = OpTypeFloat 32  %f16 = OpTypeFloat 16  %Half = OpTypeStruct %f16
        %to_half = OpTypePointer StorageBuffer %Half  %to_f16 = OpTypePointer StorageBuffer %f16
        %halves = OpVariable %to_half StorageBuffer"""
    annotations = """OpDecorate %Half Block  OpMemberDecorate %Half 0 Offset 0
        OpDecorate %halves DescriptorSet 0  OpDecorate %halves Binding 1 """
    annotations += decoration and f"OpDecorate %h {decoration}"
    text = "OpCapability StorageBuffer16BitAccess" + compute_module(code, declarations, annotations)
    half = np.zeros(1, "f2")
    kernel_from(text)[1](np.float32([1.0009] * 4).view("u4"), half)
    assert half == expected


@pytest.mark.parametrize("dtype", FLOATS)
def test_subnormals_are_flushed_unless_declared(dtype):
    tiny, expressions = np.finfo(dtype).tiny, ["x", "x + x", "y * z", "-x", "x > z - z", "x / z"]
    kept = [("DenormPreserve", 8 * np.dtype(dtype).itemsize)]
    for modes, expected in [([], [0.5, 0, 0, 0, 0, 0]), (kept, [0.5, 1, 0.25, -0.5, 1, 0])]:
        found = evaluator(expressions, dtype, modes=modes)(tiny / 2, tiny, 0.25)[:, 0]
        assert (found / [tiny, tiny, tiny, tiny, 1, tiny]).tolist() == expected


@pytest.mark.parametrize("dtype", FLOATS)
def test_fma_rounds_twice_unless_it_is_told_to_fuse(worst, random, dtype):
    x, y, z = (spread(random, dtype, 1, 256) + np.dtype(dtype).type(4) for _ in range(3))
    z[::2] = -(x * y)[::2]
    modes = [("RoundingModeRTE", 8 * x.itemsize), ("DenormPreserve", 8 * x.itemsize)]
    evaluate = evaluator(["fma(x, y, z)", "x / x"], dtype, modes=modes)
    np.testing.assert_array_equal(evaluate(x, y, z)[0], x * y + z)
    unfused, worst.exact = worst.driver, {f"f{8 * x.itemsize} fma"}
    found, ones = evaluate(x, y, z)
    for got, exact in zip(found, exactly(lambda x, y, z: x * y + z, x, y, z), strict=True):
        least = min(abs(Fraction(float(each)) - exact) for each in neighbours(exact, dtype))
        assert abs(Fraction(float(got)) - exact) == least
    assert (ones != 1).all() and worst.driver != unfused


def test_division_and_roots_can_be_made_exact_by_width(worst, random):
    worst.exact = {"f32 sqrt", "f64 division"}
    for dtype, expected in [("f4", [False, True]), ("f8", [True, False])]:
        x, y = random.uniform(1, 9, (2, 64)).astype(dtype)
        found = evaluator(["x / y", "sqrt(x)"], dtype)(x, y)
        assert (found == [x / y, np.sqrt(x)]).all(1).tolist() == expected
    with pytest.raises(spv.Error, match="did you mean 'f32 sqrt'"):
        worst.exact = {"f32 sqr"}


def test_sums_of_vectors_and_subgroups_truncate():
    expressions = ["dot(vec2(x, y), vec2(z))", "subgroupAdd(i % 8 == 0 ? x : y)"]
    assert (evaluator(expressions)(1, 0.9 * 2**-23) == 1).all()


def test_uninitialized_memory_is_garbage(worst):
    declarations = "shared uint s[64]; uint p[64];"
    evaluate = evaluator(["s[i]", "p[i]", "subgroupShuffle(x, 20)"], "u4", None, (), declarations)
    assert evaluate(np.zeros(64)).all() and spv.empty(100, "u4").numpy().all()
    assert np.isnan(spv.empty(100, "f4").numpy()).any() and not spv.zeros(100).numpy().any()
    worst.pessimistic = False
    assert not evaluate(np.zeros(64)).any()


@pytest.mark.parametrize(
    ("target", "is_full", "size", "lanes"),
    [("1.1", False, 32, 8), ("1.1", True, 32, 32), ("1.3", False, 8, 8), ("1.3", True, 32, 32)],
)
def test_subgroups_are_short_unless_the_pipeline_asks(worst, target, is_full, size, lanes):
    code = """s[i] = i; subgroupBarrier();
        a[i] = uvec4(gl_SubgroupSize, gl_NumSubgroups, subgroupAdd(1),
                     s[gl_SubgroupID * subgroupAdd(1)] + gl_SubgroupInvocationID);"""
    declarations = HEADER + "layout(binding = 0) buffer A { uvec4 a[]; }; shared uint s[64];"
    module = tools.glslc(shader(code, declarations), f"--target-env=vulkan{target}")
    kernel = kernel_from(module, launch=Launch(full_subgroups=is_full))
    a, worst.sanitize = np.zeros((64, 4), "u4"), True
    kernel[64](a)
    assert a.tolist() == [[size, 64 // lanes, lanes, i] for i in range(64)]


def test_the_sanitizer_allows_for_short_subgroups(worst):
    code = "s[i] = i; subgroupBarrier(); a[i] = s[i ^ 8];"
    declarations = HEADER + "layout(binding = 0) buffer A { uint a[]; }; shared uint s[64];"
    launch, worst.sanitize = kernel_from(tools.glslc(shader(code, declarations)))[64], True
    with pytest.raises(spv.Error, match="a race on s"):
        launch(np.zeros(64, "u4"))
    worst.pessimistic = False
    launch(np.zeros(64, "u4"))


def test_a_change_of_mode_reaches_bound_arguments_but_not_a_recording(worst):
    @spv.kernel
    def careful(a: spv.Array[spv.f32], out: spv.Array[spv.f32]) -> None:
        out[spv.global_id.x] = a[spv.global_id.x] / 3

    fast = spv.kernel(fastmath=True)(careful.__wrapped__)
    values, worst.pessimistic = np.arange(1, 65, dtype="f4"), False
    a, out = spv.to_device(values), spv.zeros(64, "f4")
    with spv.record() as recording:
        careful[64](a, out)

    def is_exact(launch, *arguments):
        launch(*arguments)
        return np.array_equal(out.numpy(), values / np.float32(3))

    for worst.pessimistic in (False, True, False):
        assert is_exact(fast[64], a, out) != worst.pessimistic and is_exact(careful[64], a, out)
        assert is_exact(recording.run)


def test_the_environment_turns_it_on():
    code = "import spvbuild as spv; d = spv.use_device('simulator'); print(d.pessimistic, d.driver)"
    output = tools.python(code, env=os.environ | {"SPVBUILD_PESSIMISTIC": "1"})
    assert output.startswith("True pessimistic simulator, NumPy")
