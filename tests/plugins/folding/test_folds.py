import numpy as np
import pytest

from spvbuild import ir
from tests.support import tools
from tests.support.modules import after, compute_module, kernel_from, opcodes, remarks
from tests.support.projects import shader

PASSES = ("normalize", "folding")
DECLARATIONS = """#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(binding = 0) buffer A { uint a[]; }; layout(binding = 1) buffer F { float f[]; };
layout(constant_id = 0) const uint N = 4; struct S { uvec2 v; uint t[2]; };"""
PLUMBING = {"AccessChain", "Load", "Store", "Return", "Bitcast", "Branch"}


def folded(code):
    """What is left besides plumbing. The device must see no change."""
    spirv = tools.glslc(shader(code, DECLARATIONS, size="1"))
    results = []
    for passes in ((), PASSES):
        a, f = np.arange(20, 0, -1, dtype=np.uint32), np.arange(1, 9, dtype=np.float32)
        kernel_from(spirv, *passes)[1](a, f)
        results.append((a.tolist(), f.tolist()))
    assert results[0] == results[1]
    return [op for op in opcodes(after(spirv, *PASSES)) if op not in PLUMBING]


@pytest.mark.parametrize(
    "code",
    [
        # In a variable, so that the compiler leaves the folding to us.
        "uint x = 7; a[0] = (x * 9 - 70) / 3 % 1000 ^ x << 30;",
        "int x = -7; a[0] = x / 2 + (x >> 1) + abs(x) + sign(x) + findMSB(x) + bitCount(x);",
        "ivec3 v = ivec3(1, -2, 3); a[0] = clamp(v * v.zyx - 5, -3, 1).y + max(v, 0)[2];",
        "int8_t x = int8_t(100); a[0] = uint(x + x); a[1] = uint(uint64_t(x) << 40 >> 35);",
        "uint x = 0xFFFFFFFF, high, low; umulExtended(x, x, high, low); a[0] = high; a[1] = low;",
        "uint x = 0x1234; a[0] = bitfieldInsert(bitfieldReverse(x), bitfieldExtract(x, 4, 8), 3, 5);",
        "float x = 0.1; vec2 v = vec2(x, 3) * x - 1; f[0] = -v.x; f[1] = float(int(v.y * 90));",
        "double x = 0.1lf; f[0] = float(x * 3); a[0] = uint(x < 1) + uint(isnan(x));",
        "float x = 2; a[0] = floatBitsToUint(x); a[1] = uint(pack64(uvec2(x, 1)) >> 31);",
        "bvec2 b = bvec2(true, false); a[0] = uint(any(b)) + 2 * uint(all(b));",
        "S s = S(uvec2(1, 2), uint[](3, 4)); s.v.y = 9; int k = 1; a[0] = s.v[k] + s.t[k];",
        "uvec3 v; v.x = a[1]; v.z = a[2]; v.y = a[3]; a[0] = v.zyx.yz.x;",
    ],
)
def test_constants_and_composites_leave_nothing(code):
    assert folded(code) == []


@pytest.mark.parametrize(
    ("code", "gone"),
    [
        ("a[0] = (a[1] & 15) >> 4;", "ShiftRightLogical"),
        ("a[0] = uint((a[1] & 15) < 16);", "ULessThan"),
        ("a[0] = min(a[1] % 10, 9u) + max(a[2] % 10 + 20, a[3] % 21);", "ExtInst"),
        ("a[0] = clamp(int(a[1] >> 24), -1, 255);", "ExtInst"),
        ("uint x = a[1]; if (x < 30) a[0] = x > 40 ? 1 : x;", "Select"),
        ("uint x = a[1], y = a[2]; if (y < x) { if (x <= y) atomicAdd(a[0], 1); }", "AtomicIAdd"),
        (
            "uint x = a[1], y = a[2]; if (y < x) a[0] = min(x - y, x) + uint(y + 1 <= x);",
            "ULessThanEqual",
        ),
        ("for (int k = 0; k < 8; k++) a[k] = k / 3;", "SDiv"),
        ("int x = int(a[1]); if (x >= 0) a[0] = x % 8;", "SMod"),
        ("if (gl_LocalInvocationID.x > 0) atomicAdd(a[0], 1);", "AtomicIAdd"),
        (
            "uvec4 v = (a[1] & 7) + 2 * uvec4(0, 1, 2, 3); a[0] = uint(all(lessThan(v, uvec4(14))));",
            "All",
        ),
        ("a[0] = uint(a[1] > 3 && i < 7 || i == 9);", "LogicalNot"),
    ],
)
def test_ranges_decide(code, gone):
    assert gone not in folded(code)


@pytest.mark.parametrize(
    ("code", "kept"),
    [
        ("f[0] = f[1] * 0.0;", "FMul"),
        ("float x = f[1]; f[0] = x - x;", "FSub"),
        ("f[0] = f[1] + 0.0;", "FAdd"),
        ("float x = f[1]; a[0] = uint(x != x);", "FUnordNotEqual"),
        ("float x = 1; f[0] = x / 3;", "FDiv"),
        ("uint x = a[1]; if (x + 1 < 30) a[0] = uint(x < 30);", "Select"),
        (
            "uvec4 v = (a[1] & 7) + 2 * uvec4(0, 1, 2, 3); a[0] = uint(all(lessThan(v, uvec4(13))));",
            "All",
        ),
        ("uint k = 0, n = a[1]; while (k < n) k++; a[0] = uint(k >= n);", "UGreaterThanEqual"),
        ("if (a[1] < 30) { a[2] = 0; a[0] = uint(a[1] < 30); }", "Select"),
        ("a[0] = uint(7 % a[1] < 7 + 1);", "ULessThan"),
        ("a[0] = uint(1u >> a[1] <= 1);", "ULessThanEqual"),
        ("uint x; if (a[1] > 0) x = 3; a[0] = uint(x == 3);", "IEqual"),
    ],
)
def test_what_is_not_certain_stays(code, kept):
    assert kept in folded(code)


def test_components_loaded_from_one_address_are_one_load():
    code = """uint stride = 0; uvec4 at = a[1] % 8 + stride * uvec4(0, 1, 2, 3);
        f[0] = length(vec4(f[at.x], f[at.y], f[at.z], f[at.w]));
        bool never = stride > 0; a[0] = never ? a[5] : 3;"""
    assert folded(code)
    assert opcodes(after(tools.glslc(shader(code, DECLARATIONS)), *PASSES)).count("Load") == 2


def test_a_store_keeps_two_loads_apart():
    folded("uint k = a[19]; uint x = a[1]; a[k] = 77; a[0] = x + a[1];")


@pytest.mark.parametrize("from_a_buffer", [False, True])
@pytest.mark.parametrize("passes", [(), PASSES])
@pytest.mark.parametrize(
    ("type", "x", "expression", "expected"),
    [("uint", 9, "-(x / 3)", 4294967293), ("int", 0x80000000, "(-x) / 2", -1073741824 % 2**32)],
)
def test_negation_does_not_cross_a_division(type, x, expression, expected, passes, from_a_buffer):
    code = f"{type} x = {type}({'a[1]' if from_a_buffer else f'{x}u'}); a[0] = {expression};"
    a = np.array([0, x], np.uint32)
    kernel_from(tools.glslc(shader(code, size="1")), *passes)[1](a)
    assert a[0] == expected


@pytest.mark.parametrize("operand", ["%minus_6", "%loaded"])
@pytest.mark.parametrize("passes", [(), PASSES])
def test_signedness_comes_from_the_opcode(operand, passes):
    code = f"%loaded = OpLoad %u32 %at1  %q = OpSDiv %u32 {operand} %c2  OpStore %at0 %q"
    a = np.array([0, 0xFFFFFFFA, 0, 0], np.uint32)
    kernel_from(compute_module(code, "%minus_6 = OpConstant %u32 0xFFFFFFFA"), *passes)[1](a)
    assert a[0] == 0xFFFFFFFD


def test_a_division_by_zero_that_never_runs_builds():
    code = "uint zero = 0; if (a[1] == 12345) a[0] = 1 / zero;"
    assert "UDiv" in folded(code)
    assert "left UDiv alone" in remarks(after(tools.glslc(shader(code)), *PASSES))


def test_floats_fold_as_ieee_says():
    code = "float x = 1, big = 1e10, huge = 1e30; f[0] = (x + big) - big; huge *= huge; f[1] = huge - huge;"
    f = np.ones(2, np.float32)
    kernel_from(tools.glslc(shader(code, DECLARATIONS)), *PASSES)[1](np.zeros(1, np.uint32), f)
    np.testing.assert_array_equal(f, [0, np.nan])


def test_nothing_comes_from_a_specialization_constants_default():
    code = "a[0] = N * 3; a[1] = N < 5 ? 1 : 2; a[2] = min(a[2], N); for (uint k = 0; k < N; k++) a[3] += k / 4;"
    kernel = kernel_from(tools.glslc(shader(code, DECLARATIONS, size="1")), *PASSES)
    a = np.array([0, 0, 7, 0], np.uint32)
    kernel.specialize(N=8)[1](a, np.zeros(1, np.float32))
    assert a.tolist() == [24, 2, 7, 4]


def test_a_type_that_is_only_stored_gets_no_constants():
    declarations = "#extension GL_EXT_shader_8bit_storage : require\nlayout(binding = 0) buffer B { uint8_t b[]; };"
    unit = after(tools.glslc(shader("uint x = 3; b[0] = uint8_t(x);", declarations)), *PASSES)
    assert ir.Capability.Int8 not in unit.module.capabilities and "UConvert" in opcodes(unit)


def test_long_and_deep_kernels_meet_no_recursion_limit():
    chain = "x = x * 3 + (x >> 5);" * 3000
    nest = "".join(f"if (x > {n}) {{ x -= 1;" for n in range(300)) + "}" * 300
    loops = "".join(f"for (uint k{n} = 0; k{n} < x; k{n}++)" for n in range(200)) + "a[1]++;"
    for code in (chain, nest, loops):  # spirv-val would take far longer on all three together.
        unit = after(tools.glslc(shader(f"uint x = a[0]; {code} a[0] = x;")), *PASSES)
    assert opcodes(unit).count("LoopMerge") == 200
