import numpy as np
import pytest

from benchmarks.saxpy.bare import prepare_any
from spvbuild import ir
from spvbuild.analysis.reflection import reflect
from tests.support import tools
from tests.support.modules import after, opcodes, remarks
from tests.support.projects import shader

ZERO = 'bounds = "zero"'
A = "layout(binding = 0) buffer A { uint a[]; };"
MOVES = shader(
    "b[i] = a[i + 2] + s + 1;",
    A + "layout(binding = 1) buffer B { uint b[]; }; layout(push_constant) uniform P { uint s; };",
)


def test_any_vulkan_host_runs_a_zero_module(build):
    arrays = [np.arange(10, 50, 10, dtype=np.uint32), np.zeros(4, np.uint32)]
    launch, wait, result = prepare_any(build(MOVES, ZERO).spirv, arrays, "I", groups=1)
    launch(100), wait()
    assert result().tolist() == [131, 141, 101, 101]


@pytest.mark.parametrize("bounds", ["zero", "off"])
def test_the_interface_is_the_sources(build, bounds):
    kernel = build(MOVES, f'bounds = "{bounds}"')
    assert reflect(ir.read(kernel.spirv)) == reflect(ir.read(tools.glslc(MOVES)))
    assert kernel[1].plan(*np.zeros((2, 4), np.uint32), 0).checked == (bounds == "zero")


def test_a_bad_write_is_dropped_and_does_not_land_elsewhere(build):
    a = np.zeros(4, np.uint32)
    build(shader("atomicAdd(a[i], 1);"), ZERO)[64](a)
    assert a.tolist() == [1, 1, 1, 1]


def test_a_bad_read_of_any_kind_gives_zero(build):
    code = """uint k = a[0]; s[0] = 5; uvec2 v = uvec2(k, 5); v[k] = 9; S t[2] = {S(5, 5), S(5, 5)};
        a[0] = s[k]; a[1] = (v + 1)[k]; S got = t[k]; a[2] = got.x + got.y; a[3] = atomicAdd(a[k], 1); a[4] = v.y;"""
    a = np.full(5, 7, np.uint32)
    build(shader(code, A + "shared uint s[2]; struct S { uint x, y; };", size="1"), ZERO)[1](a)
    assert a.tolist() == [0, 0, 0, 0, 5]


@pytest.mark.parametrize(
    ("glsl", "dtype", "wide"), [("int8_t", "i1", "int"), ("float16_t", "f2", "float")]
)
def test_a_type_that_is_only_stored_needs_no_more_features(build, glsl, dtype, wide):
    extensions = "".join(f"#extension GL_EXT_shader_{n}bit_storage : require\n" for n in (8, 16))
    declarations = f"{extensions}layout(binding = 0) buffer A {{ {glsl} a[]; }}; layout(binding = 1) buffer B {{ int b[]; }};"
    kernel, out = (
        build(shader(f"b[i] = int({wide}(a[i]));", declarations), ZERO),
        np.ones(5, np.int32),
    )
    kernel[5](np.array([-3, 4, 5, 6], dtype), out)
    assert out.tolist() == [-3, 4, 5, 6, 0]
    assert not {ir.Capability.Int8, ir.Capability.Float16} & set(ir.read(kernel.spirv).capabilities)


def test_other_stages_get_zero_in_place_of_raise():
    source = """#version 450
        layout(binding = 0) readonly buffer P { vec4 places[]; }; layout(binding = 1) uniform sampler2D maps[2];
        void main() { gl_Position = places[gl_VertexIndex] + textureLod(maps[gl_InstanceIndex], vec2(0), 0); }"""
    spirv = tools.glslc(source, stage="vert")
    unit = after(spirv, "normalize", "bounds")
    assert reflect(unit.module) == reflect(ir.read(spirv)) and opcodes(unit).count("Phi") == 2


@pytest.mark.parametrize("bounds", ["raise", "zero"])
@pytest.mark.parametrize(
    ("declaration", "code", "checks"),
    [
        (
            "layout(binding = 1, r32ui) uniform uimage2D p;",
            "a[0] = imageLoad(p, ivec2(i, 1)).x;",
            2,
        ),
        (
            "layout(binding = 1, r32ui) uniform uimage2DArray p;",
            "imageStore(p, ivec3(i), uvec4(1));",
            3,
        ),
        ("layout(binding = 1, r32ui) uniform uimageCube p;", "imageAtomicAdd(p, ivec3(i), 1u);", 3),
        (
            "layout(binding = 1, r32ui) uniform uimage2DMS p;",
            "a[0] = imageLoad(p, ivec2(i), int(i)).x;",
            3,
        ),
        (
            "layout(binding = 1) uniform usampler1D p;",
            "a[0] = texelFetchOffset(p, int(i), int(i), 1).x;",
            2,
        ),
        ("layout(binding = 1) buffer B { uint x[]; } p[2];", "a[0] = p[a[1]].x[i];", 2),
    ],
)
def test_texels_and_arrays_of_resources_are_guarded(declaration, code, checks, bounds):
    unit = after(
        tools.glslc(shader(code, A + declaration)), "normalize", "folding", "bounds", bounds=bounds
    )
    assert (
        remarks(unit).count(" p: guarded") >= checks and opcodes(unit).count("ULessThan") >= checks
    )
