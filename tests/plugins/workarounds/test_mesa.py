"""Forms that give wrong results on Mesa's CPU driver without the pass."""

import numpy as np
import pytest

import spvbuild as spv
from spvbuild import ir
from tests.support import random_loops, tools
from tests.support.modules import after, kernel_from, opcodes
from tests.support.projects import shader
from tests.support.python_kernels import kernel_text, module_from

PASSES = ("normalize", "folding", "workarounds")
DECLARATIONS = """#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(binding = 0) buffer A {{ {0} a[]; }}; layout(constant_id = 0) const {1} C = {1}(1);"""


def launched(code, element, a, type, constant, is_specialized):
    """`c` is the constant, in the source or given to the driver."""
    literal = f"{constant}l" if type == "int64_t" else constant
    start = f"{type} c = {'C' if is_specialized else literal};"
    source = shader(start + code, DECLARATIONS.format(element, type), size=len(a))
    kernel_from(tools.glslc(source), *PASSES).specialize(C=constant)[len(a)](a)
    return a


@pytest.mark.parametrize("is_specialized", [False, True])
@pytest.mark.parametrize("limit", [64, -2, 1 << 31, -(1 << 31), 1 << 40, -(1 << 40)])
@pytest.mark.parametrize(
    "tests",
    [
        ["x < c", "x <= c", "x > c", "c > x"],
        [
            "lessThan(i64vec2(x), i64vec2(c)).y",
            "all(lessThanEqual(i64vec2(x), i64vec2(c)))",
            "any(greaterThan(i64vec2(x, c), i64vec2(c)))",
            "greaterThan(i64vec3(c), i64vec2(i, x).yyx).x",
        ],
    ],
)
def test_a_widened_integer_is_compared_correctly_with_a_constant(tests, limit, is_specialized):
    code = "int64_t x = a[i]; a[i] = 0;"
    code += "".join(f"a[i] |= int({test}) << {bit};" for bit, test in enumerate(tests))
    values = [1, -1, 64, 65, -2, -3, 2**31 - 1, -(2**31)]
    found = launched(code, "int", np.int32(values), "int64_t", limit, is_specialized)
    assert found.tolist() == [9 * (x < limit) + 2 * (x <= limit) + 4 * (x > limit) for x in values]


@pytest.mark.parametrize("is_specialized", [False, True])
@pytest.mark.parametrize("divisor", [0.0, -0.0, 4.0])
@pytest.mark.parametrize(
    ("element", "dtype", "components"),
    [("float", "f4", 1), ("double", "f8", 1), ("float16_t", "f2", 1), ("vec2", "f4", 2)],
)
def test_a_float_divided_by_a_constant_zero_is_infinite(
    element, dtype, components, divisor, is_specialized
):
    a = np.array([1, -3, 0, np.inf], dtype).repeat(components).reshape(4, components)
    with np.errstate(all="ignore"):
        expected = a / np.array([divisor, 2][:components], dtype)
    code = f"a[i] /= {element}(c{', 2' * (components > 1)});"
    np.testing.assert_array_equal(
        launched(code, element, a, "float", divisor, is_specialized), expected
    )


def test_a_widened_integer_is_compared_correctly_after_a_clamp():
    code = "a[i] = int(clamp(int64_t(a[i]), 1l, 10l) >= c);"
    found = launched(code, "int", np.int32([-5, 7, 8, 99]), "int64_t", 8, is_specialized=False)
    assert found.tolist() == [0, 0, 1, 1]


def test_a_vendors_matrix_is_left_alone():
    declarations = """#extension GL_NV_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#define M fcoopmatNV<32, gl_ScopeSubgroup, 8, 8>
layout(binding = 0) buffer A { float a[]; };"""
    source = shader("coopMatStoreNV(M(a[0]) / M(0), a, 0, 8, false);", declarations)
    assert not after(tools.glslc(source), "workarounds").edit.changes


def around_whole_numbers():
    powers = 2.0 ** np.arange(-2, 56)
    near = np.add.outer(powers, np.arange(-6, 7) / 4).ravel()
    sizes = np.concatenate([near, np.nextafter(near, 0), np.nextafter(near, np.inf)])
    sizes = np.append(sizes[abs(sizes) > 1e-300], [0, 1e300, np.inf])
    return np.concatenate([sizes, -sizes])


@pytest.mark.parametrize(("element", "components"), [("double", 1), ("dvec2", 2)])
@pytest.mark.parametrize(("name", "function"), [("trunc", np.trunc), ("roundEven", np.rint)])
def test_a_double_of_any_size_is_rounded_correctly(name, function, element, components):
    a = np.resize(around_whole_numbers(), (8192, components))
    expected = function(a)
    declarations = f"layout(binding = 0) buffer A {{ {element} a[]; }};"
    source = shader(f"a[i] = {name}(a[i]);", declarations)
    kernel_from(tools.glslc(source), *PASSES)[len(a)](a)
    assert a.tobytes() == expected.tobytes()


def test_the_remainder_of_a_large_double_is_right():
    declarations = "layout(binding = 0) buffer A { double a[]; };"
    text = tools.spirv_dis(tools.glslc(shader("a[i] = mod(a[i], 4);", declarations, size=4)))
    a = np.array([7.5, -7.5, 2**40 + 3.5, -(2**40) - 1.25])
    expected = np.fmod(a, 4)
    kernel_from(text.replace("OpFMod", "OpFRem"), *PASSES)[len(a)](a)
    assert a.tolist() == expected.tolist()


SWAP = "int t = w[j]; w[j] = w[j - 1]; w[j - 1] = t;"
INSERTIONS = [
    f"while (j > 0 && w[j - 1] > w[j]) {{ {SWAP} j--; }}",
    "do { int t = w[j], u = w[j - 1]; w[j] = max(t, u); w[j - 1] = min(t, u); } while (--j > 0);",
    f"while (j > 0 && w[j - 1] > w[j]) {{ {SWAP} j = j - 1; }}".replace("j - 1", "j - 1 & 15"),
]


@pytest.mark.parametrize("insertion", INSERTIONS)
@pytest.mark.parametrize(("local", "private"), [("int w[9];", ""), ("", "int w[9];")])
def test_an_insertion_sort_of_a_local_array_sorts(insertion, local, private):
    code = f"""{local} for (int k = 0; k < 9; k++) w[k] = a[9 * i + k];
        for (int k = 1; k < 9; k++) {{ int j = k; {insertion} }}
        for (int k = 0; k < 9; k++) a[9 * i + k] = w[k];"""
    source = shader(code, "layout(binding = 0) buffer A { int a[]; };" + private)
    a = np.random.default_rng(0).integers(0, 99, (64, 9), np.int32)
    expected = np.sort(a)
    kernel_from(tools.glslc(source), *PASSES)[64](a)
    np.testing.assert_array_equal(a, expected)


@pytest.mark.parametrize(
    "loop",
    [
        "do { y = 3 * k + 1; } while (++k <= i % 8);",
        "while (true) { y = a[64 + k]; if (k >= i % 8) break; k++; }",
        "uint w[2]; do { for (int j = 0; j < 2; j++) w[j] = a[64 + k]; } while (++k <= i % 8); y = w[1];",
    ],
)
def test_an_invocation_that_leaves_a_loop_early_keeps_its_result(loop):
    a = np.uint32([0] * 64 + [3 * k + 1 for k in range(8)])
    kernel_from(tools.glslc(shader(f"uint y, k = 0; {loop} a[i] = y;")), *PASSES)[64](a)
    assert a[:64].tolist() == [3 * (i % 8) + 1 for i in range(64)]


@pytest.mark.parametrize(
    ("step", "expected"),
    [("w = v; v += 1;", lambda trips: max(trips - 1, 0)), ("w = ~w & 1;", lambda trips: trips % 2)],
)
def test_an_invocation_that_leaves_early_keeps_the_vector_it_carried(step, expected):
    code = f"uvec2 v = uvec2(a[i]), w = v; for (uint k = 0; k < i; k++) {{ {step} }} a[i] = w.y;"
    a = np.zeros(64, np.uint32)
    kernel_from(tools.glslc(shader(code)), *PASSES)[64](a)
    assert a.tolist() == [*map(expected, range(64))]


@pytest.mark.parametrize(
    "end",
    [
        "continue; y = 100; break;",
        "continue; else { y = 100; break; }",
        "{ y = 0; continue; } else { y = 100; break; }",
    ],
)
def test_a_loop_whose_body_ends_in_break_tells_which_lanes_took_it(end):
    loop = f"uint y = 0, k; for (k = i % 8; k < 6; k++) {{ if (a[64 + k] != i % 5) {end} }}"
    data = [3, 7, 4, 1, 9, 4]
    a = np.uint32([0] * 64 + data)
    kernel_from(tools.glslc(shader(f"{loop} a[i] = y + k;")), *PASSES)[64](a)
    found = [[100 + k for k in range(i % 8, 6) if data[k] == i % 5] for i in range(64)]
    assert a[:64].tolist() == [[*each, max(i % 8, 6)][0] for i, each in enumerate(found)]


def test_short_random_loops_give_what_the_source_means(seeds, simulator):
    for seed, spirv in zip(seeds, tools.glslc_all([*map(random_loops.kernel, seeds)]), strict=True):
        expected, found = np.uint32([[0] * 64 + [*range(8)]] * 2)
        spv.use_device(simulator)
        kernel_from(spirv)[64](expected)
        spv.use_device(0)
        kernel_from(spirv, *PASSES)[64](found)
        assert found.tolist() == expected.tolist(), seed


def test_a_loop_that_only_sums_is_left_alone():
    spirv = tools.glslc(shader("uint y = 0; for (uint k = 0; k < i; k++) y += 3 * k; a[i] = y;"))
    assert opcodes(after(spirv, *PASSES)) == opcodes(after(spirv, *PASSES[:-1]))


@pytest.mark.parametrize(
    "loop", ["while x < {}:\n    {}", "while True:\n    {1}\n    if x >= {0}: break"]
)
@pytest.mark.parametrize(
    ("type", "step", "limit"),
    [("f64", "0.1", 1), ("f32", "0.3", 3), ("f64", "f64(1) / c", 1), ("f32", "f32(7 / c)", 7)],
)
def test_a_float_counter_makes_as_many_iterations_as_in_python(tmp_path, type, step, limit, loop):
    code = f"x = {type}(0)\n" + loop.format(limit, f"x += {step}; a[0] += 1")
    found, expected = np.zeros((2, 1), np.int32)
    exec(code, {"f32": np.float32, "f64": np.float64, "a": expected, "c": 10})
    module_from(kernel_text("a: Array[i32], c: Const[int]", code), tmp_path).k[1](found, 10)
    assert found == expected == 11


@pytest.mark.parametrize(
    ("loop", "trips"),
    [
        ("uint k = ~0u; k > 9; k++", 1),
        ("uint k = ~4u; k > 9; k += 2", 3),
        ("int k = 0x7FFFFFFD; k > -0x7FFFFFF0; k++", 3),
        ("int k = -0x7FFFFFFF; k < 0x7FFFFFF0; k--", 2),
        ("uint t[2] = {1, 2}, k = ~t[1] + 0 * t[i & 1]; 9 < k; k += 3", 1),
        ("uint k = ~1u; !(k <= 9); k++", 2),
    ],
)
def test_a_counter_can_end_its_loop_by_wrapping(loop, trips):
    a = np.zeros(64, np.uint32)
    kernel_from(tools.glslc(shader(f"for ({loop}) a[i]++;")), *PASSES)[64](a)
    assert a.tolist() == [trips] * 64


@pytest.mark.parametrize(
    "loop",
    ["uint k = 0; k < 8; k++", "int k = 7; k >= 0; k--", "float k = 0; k < 1; k += 0.25"],
)
def test_an_ordinary_loop_may_still_be_unrolled(loop):
    unit = after(tools.glslc(shader(f"for ({loop}) a[i]++;")), *PASSES)
    assert "DontUnroll" not in ir.disassemble(unit.module)


def test_an_insertion_sort_in_python_sorts(tmp_path):
    code = """w = spv.local(i32, 4)
for k in range(4):
    w[k] = a[k]
for k in range(1, 4):
    j = k
    while j > 0 and w[j - 1] > w[j]:
        w[j - 1], w[j] = w[j], w[j - 1]
        j -= 1
for k in range(4):
    a[k] = w[k]"""
    a = np.int32([4, 3, 2, 1])
    module_from(kernel_text("a: Array[i32]", code), tmp_path).k[1](a)
    assert a.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("type", ["f16", "f32", "f64"])
@pytest.mark.parametrize("given", [0.0, -0.0, 2.0])
def test_a_constant_zero_keeps_nan_and_signs_in_python(tmp_path, type, given):
    expressions = ["x * 0", "0.0 * x", "0 / x", "x * c", "c * x", "c / x", "x / c"]
    code = "x = a[i]\n" + "\n".join(f"out[{n}, i] = {each}" for n, each in enumerate(expressions))
    parameters = f"a: Array[{type}], out: Array2D[{type}], c: Const[float]"
    x = np.array([np.nan, np.inf, -np.inf, -0.0, 0.0, -2, 4], getattr(spv, type))
    out = np.ones((len(expressions), len(x)), x.dtype)
    module_from(kernel_text(parameters, code), tmp_path).k[len(x)](x, out, given)
    with np.errstate(all="ignore"):
        expected = np.array([eval(each, {"x": x, "c": given}) for each in expressions])
    assert str(out.tolist()) == str(expected.tolist())  # As text, so that the signs count.
