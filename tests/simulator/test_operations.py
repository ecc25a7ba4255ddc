"""Ordinary GLSL gives the same results on the simulator as on the driver."""

import numpy as np
import pytest

import spvbuild as spv
from tests.simulator.both import on_both
from tests.support import tools
from tests.support.modules import kernel_from
from tests.support.projects import shader

pytestmark = pytest.mark.usefixtures("simulator")

UNARY = "round roundEven trunc floor ceil fract abs sign radians degrees sin cos atan sinh cosh"
FLOATS = [
    *(f"{name}(3 * a)" for name in f"{UNARY} tanh asinh exp exp2 normalize".split()),
    *(f"{name}(a)" for name in ["tan", "asin", "acos", "atanh"]),
    *(f"{name}(b + 2.5)" for name in ["acosh", "log", "log2", "sqrt", "inversesqrt"]),
    *(f"{name}(a, b)" for name in ["atan", "min", "max", "step", "distance", "dot", "reflect"]),
    *(f"{name}(a, b, c)" for name in ["mix", "fma", "faceforward"]),
    *["a / (b + 2)", "mod(9 * a, b + 2)", "pow(a + 2, b)", "length(a)", "length(a.x)"],
    *["clamp(a, b - 1, c + 1.5)", "smoothstep(a - 1, b + 1.5, c)", "refract(a, b, c.x + 1)"],
    *["cross(a.xyz, b.xyz), 0", "ldexp(a, ivec4(b * 9))", "modf(5 * a, t)", "t"],
    *["frexp(9 * a, e)", "e", "a[i % 4]", "mix(a, b, lessThan(a, c))", "a.wzyx * b.x"],
    *["m * a", "a * m", "(m * transpose(m) * 2)[i % 4]", "outerProduct(a, b.xyz)[2]"],
    *["mat2x4(m) * mat3x2(m) * c.xyz", "c * mat2x4(m), 0, 0", "(m + m)[1]"],
    *["determinant(m), determinant(mat3(m)), determinant(mat2(m)), 0", "inverse(m)[i % 4]"],
    *["inverse(mat3(m))[1], 0", "inverse(mat2(m))[0], 0, 0"],
    *(f"unpack{kind}4x8(pack{kind}4x8(2 * a))" for kind in ["Snorm", "Unorm"]),
    *(f"unpack{k}2x16(pack{k}2x16(2 * a.xy)), 0, 0" for k in ["Snorm", "Unorm", "Half"]),
    "packUnorm4x8(a) % 1000, packSnorm2x16(a.xy) >> 24, 0, 0",
    "packDouble2x32(unpackDouble2x32(double(a.x)) ^ uvec2(0, 1 << 31))",
]


def test_float_functions_and_matrices(build):
    code = """vec4 a = given[3 * i], b = given[3 * i + 1], c = given[3 * i + 2], t; ivec4 e;
        mat4 m = mat4(a, b, c, a * b) + mat4(4);"""
    for at, text in enumerate(FLOATS):
        code += f"results[i * {len(FLOATS)} + {at}] = vec4({text});\n"
    buffers = "layout(binding = 0) buffer G { vec4 given[]; }; layout(binding = 1) buffer R { vec4 results[]; };"
    given = np.random.default_rng(0).uniform(-0.99, 0.99, (64 * 3, 4)).astype("f4")
    results = np.zeros((64 * len(FLOATS), 4), "f4")
    ours, theirs = (
        r.reshape(64, -1, 4) for r in on_both(build(shader(code, buffers))[64], given, results)
    )
    for at, text in enumerate(FLOATS):
        np.testing.assert_allclose(ours[:, at], theirs[:, at], 1e-3, 1e-3, err_msg=text)


STRUCTS = """#extension GL_EXT_shader_explicit_arithmetic_types : require
struct Inner { uint8_t tag; double weight; f16vec3 tint; };
struct Item { vec3 place; Inner inner[2]; mat2x3 turn; uint flag; int64_t big; };
layout(binding = 0, row_major) buffer Items { uint count; Item items[]; };
const int TABLE[5] = {3, 1, 4, 1, 5};
shared Item tile[16]; shared bool flags[16];
Item changed(Item item, uint i) {
    for (uint k = 0; ; k++) { if (k * k > i) return item; item.big += TABLE[k % 5]; }
}"""


@pytest.mark.parametrize("passes", [(), ("normalize", "folding", "bounds")])
def test_structs_move_between_every_kind_of_memory(passes):
    code = """Item own[2] = {items[i], items[i]};
        own[i % 2].inner[i / 2 % 2].tint[i % 3] += 1.0hf;
        own[1].turn[i % 2] *= own[0].place;
        flags[i % 16] = own[0].inner[1].weight > 0.5 && own[1].inner[0].tag > 1;
        tile[i % 16] = changed(own[1], i);
        barrier();
        items[i] = tile[15 - i % 16];
        items[i].flag = uint(flags[i % 16 / 2]);
        if (i == 0) count = items.length();"""
    kernel = kernel_from(tools.glslc(shader(code, STRUCTS, size="16")), *passes)
    inner = [("tag", "u1"), ("weight", "f8"), ("tint", "f2", 3)]
    item = [
        ("place", "f4", 3),
        ("inner", inner, 2),
        ("turn", "f4", (3, 2)),
        ("flag", "u4"),
        ("big", "i8"),
    ]
    items, rng = np.zeros(48, item), np.random.default_rng(0)
    for field in [
        items["place"],
        items["turn"],
        items["big"],
        *(items["inner"][n] for n, *_ in inner),
    ]:
        field[...] = rng.integers(0, 4, field.shape)

    def launch(items, count=np.zeros(1, "u4")):  # noqa: B008
        kernel[48]({"count": count, "items": items})
        assert count == 48

    ours, theirs = on_both(launch, items)
    assert (ours == theirs).all() and (ours != items).all()


def test_lanes_that_leave_loops_in_different_iterations_keep_their_own_values(build):
    code = """uint n = i + 1, steps = 0, peak;
        while (true) { peak = n; if (n == 1) break; n = n % 2 == 0 ? n / 2 : 3 * n + 1; steps++;
            uint half_way; for (uint k = 0; ; k++) { half_way = k * k; if (half_way > n % 50) break; }
            if (half_way == 49 && steps > 90) { a[i] = 1000 + steps; return; } }
        a[i] = steps + peak;"""

    def expected(n):
        steps = 0
        while n != 1:
            n, steps = n // 2 if n % 2 == 0 else 3 * n + 1, steps + 1
            if 36 <= n % 50 < 49 and steps > 90:
                return 1000 + steps
        return steps + 1

    a = np.zeros(640, "u4")
    build(shader(code))[640](a)
    assert a.tolist() == [expected(n) for n in range(1, 641)]


def test_every_built_in_across_several_batches(build, monkeypatch):
    monkeypatch.setattr("spvbuild.runtime.simulator.machine.MAX_LANES", 7 * 24)
    code = """uvec3 g = gl_GlobalInvocationID, n = gl_NumWorkGroups * gl_WorkGroupSize;
        uint at = 3 * ((g.z * n.y + g.y) * n.x + g.x);
        a[at] = uvec4(gl_WorkGroupID, gl_LocalInvocationIndex);
        a[at + 1] = uvec4(gl_LocalInvocationID, gl_GlobalInvocationID[g.x % 3]);
        a[at + 2] = uvec4(n, 1);"""
    buffer = "layout(binding = 0) buffer A { uvec4 a[]; };"
    kernel = build(shader(code, buffer, "4, local_size_y = 3, local_size_z = 2"))
    np.testing.assert_array_equal(
        *on_both(kernel.groups(5, 3, 4), np.zeros((3 * 24 * 60, 4), "u4"))
    )


def test_specialization_constants_and_what_is_computed_from_them(build):
    declarations = """layout(binding = 0) buffer A { float a[]; };
        layout(constant_id = 0) const int N = 2; layout(constant_id = 1) const float F = 1;
        layout(constant_id = 2) const bool B = false; const int M = B ? N * 3 - 1 : N; shared float s[M];"""
    kernel = build(shader("s[i] = F * i; barrier(); a[i] = s[M - 1 - i];", declarations, "11"))
    a = np.zeros(11, "f4")
    kernel.specialize(N=4, F=0.5, B=True)[11](a)
    assert a.tolist() == [n / 2 for n in range(10, -1, -1)]


ATOMICS = {
    "atomicAdd(a[k], v)": lambda old, v: old + v,
    "atomicMin(a[k], v)": min,
    "atomicMax(a[k], v)": max,
    "atomicAnd(a[k], v)": lambda old, v: old & v,
    "atomicOr(a[k], v)": lambda old, v: old | v,
    "atomicXor(a[k], v)": lambda old, v: old ^ v,
    "atomicExchange(a[k], v)": lambda old, v: v,
    "atomicCompSwap(a[k], v / 30, v / 29)": lambda old, v: (
        int(v / 29) if old == int(v / 30) else old
    ),
}


def test_atomics_apply_in_lane_order_in_long_and_short_queues(build):
    code = "int k, v = values[i];" + "".join(
        f"k = keys[i] * 8 + {at}; found[i * 8 + {at}] = {text};" for at, text in enumerate(ATOMICS)
    )
    names = ["keys", "values", "a", "found"]
    buffers = "".join(
        f"layout(binding = {at}) buffer B{at} {{ int {n}[]; }};" for at, n in enumerate(names)
    )
    rng = np.random.default_rng(0)
    keys, values = rng.geometric(0.2, 1024).astype("i4"), rng.integers(-99, 99, 1024, "i4")
    a, found = np.ones((keys.max() + 1, 8), "i4"), np.zeros((1024, 8), "i4")
    held, seen = a.tolist(), []
    build(shader(code, buffers))[1024](keys, values, a, found)
    for key, value in zip(keys, values.tolist(), strict=True):
        seen.append(held[key])
        held[key] = [f(old, value) for f, old in zip(ATOMICS.values(), held[key], strict=True)]
    assert found.tolist() == seen and a.tolist() == held


@pytest.mark.parametrize(
    "wait",
    [
        "while (atomicAdd(a[0], 0) != g);",
        "for (bool go = false; !go;) if (atomicOr(a[0], 0) == g) { go = true; memoryBarrier(); }",
        "while (true) { if (atomicMax(a[0], 0) != g) continue; memoryBarrier(); break; }",
    ],
)
def test_a_workgroup_may_wait_for_an_earlier_one(build, wait):
    code = f"""uint g = gl_WorkGroupID.x;
        if (i % 64 == 0) {{ {wait} memoryBarrierBuffer();
            a[2 + g] = a[1 + g] * 2 + 1; memoryBarrierBuffer(); atomicAdd(a[0], 1); }}"""
    a = np.zeros(12, "u4")
    build(shader(code)).groups(10)(a)
    assert a.tolist() == [10, *(2**n - 1 for n in range(11))]


@pytest.mark.parametrize(
    ("code", "who"),
    [
        ("while (atomicCompSwap(a[0], 0, 1) != 0); a[1]++; atomicExchange(a[0], 0);", 1),
        ("uint n = 0; if (i == 5) while (atomicOr(a[0], 0) == 0) n++; atomicAdd(a[0], n + 1);", 5),
        ("if (i == 0) while (atomicOr(a[0], 0) == 0); if (i == 64) atomicAdd(a[0], 1);", 0),
        ("if (i == 2) while (a[0] == 0) for (uint k = 0; k < a[1] + 3; k++) a[2] = k;", 2),
    ],
)
@pytest.mark.parametrize("sanitize", [False, True])
def test_a_spin_that_nothing_can_end_is_an_error(simulator, build, code, who, sanitize):
    simulator.sanitize = sanitize
    with pytest.raises(spv.Error, match=rf"invocation {who} would never leave the loop at \S+:6"):
        build(shader(code))[128](np.zeros(3, "u4"))


def test_a_long_loop_whose_state_is_in_memory_or_in_an_outer_loop_runs_on(simulator, build):
    simulator.sanitize = False
    code = """while (atomicAdd(a[0], 1) < 2500);
        uint n = 0; for (uint j = 0; j < 3; j++) for (uint k = 0; k < a[2]; k++) n++; a[1] = n;"""
    a = np.array([0, 0, 1100], "u4")
    build(shader(code, size="1"))[1](a)
    assert a.tolist() == [2501, 3300, 1100]


@pytest.mark.parametrize("takes_clock", [False, True])
def test_a_branch_that_a_constant_rules_out_is_not_lowered(takes_clock):
    declarations = """#extension GL_ARB_shader_clock : require
        layout(binding = 0) buffer A { uint a[]; }; layout(constant_id = 0) const bool C = false;
        uvec2 pick(uint x) { if (C) return clock2x32ARB(); return uvec2(x, 3); }
        uint odd(uint x) { for (;; x /= 2) if (C || x % 2 == 1) return x; }"""
    code = "uvec2 v = pick(i); a[i] = (C ? 0 : v.x * v.y) + odd(i + 1);"
    kernel = kernel_from(tools.glslc(shader(code, declarations))).specialize(C=takes_clock)
    a, i = np.zeros(64, "u4"), np.arange(64)
    if takes_clock:
        with pytest.raises(spv.Error, match="it needs OpReadClockKHR"):
            kernel[64](a)
    else:
        kernel[64](a)
        np.testing.assert_array_equal(a, 3 * i + (i + 1) // (i + 1 & -i - 1))
