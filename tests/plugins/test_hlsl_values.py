"""HLSL's arithmetic, buffers and layouts."""

import inspect

import numpy as np
import pytest

import spvbuild as spv
from spvbuild import ir
from spvbuild.analysis.reflection import reflect
from spvbuild.runtime.arrays.packing import fields_of
from tests.support import tools

f32, u32 = np.float32, np.uint32
MAIN = "\n[numthreads(1, 1, 1)] void main(uint3 id : SV_DispatchThreadID) "
LAYOUTS = """
struct Small { float s; float2 t; };
struct Inner { float s; float3 t; };
struct Item { float a; float3 b; float2 c; half2 d; min16uint e; float f[3]; Small g; float2x3 h;
              row_major float2x3 i; float3x2 j[2]; float k; double l;
              row_major half2x3 y[2]; column_major float2x3 z[2]; };
RWStructuredBuffer<Item> items;
StructuredBuffer<float3> points;
float loose; float3 also_loose;
cbuffer Scalars { float m; float3 n; float o; float2 p; float2 q; float r[2]; Inner u; float2x3 v; };
cbuffer Placed { float w : packoffset(c0); float3 x : packoffset(c1); };
"""
USES_LAYOUTS = "{ items[0].a = points[0].x + loose + m + w; }"


@pytest.fixture
def hlsl(build):
    return lambda declarations, body, settings="": build(
        declarations + MAIN + body, settings, name="k.hlsl"
    )


def parameters(kernel):
    return list(inspect.signature(kernel[1]).parameters)


def test_remainders_take_the_sign_of_the_dividend(hlsl):
    a, b = np.array([-7, -7, 7.5], f32), np.array([-7, 7], np.int32)
    body = "{ a[0] = fmod(a[0], THREE); a[1] %= 3.0; a[2] %= -2; b[0] %= 3; b[1] %= b[0] - 2; }"
    declarations = "const float THREE = 3;\nRWStructuredBuffer<float> a; RWStructuredBuffer<int> b;"
    hlsl(declarations, body)[1](a, b)
    assert (a.tolist(), b.tolist()) == ([-1, -1, 1.5], [-1, 1])


def test_vectors_are_truncated_and_a_loop_keeps_its_variable_to_itself(hlsl):
    body = """{ float3 v = a[0]; int2 p = a[1]; int i = 1;
        for (int i = 0; i < 2; i++) v += p.y;
        a[i] = float4(v, p.x); }"""
    a = np.array([[1, 2, 3, 4], [5.5, 6.5, 0, 0]], f32)
    hlsl("RWStructuredBuffer<float4> a;", body)[1](a)
    assert a[1].tolist() == [13, 14, 15, 5]


def test_a_byte_address_buffer_takes_words_however_it_is_accessed(hlsl):
    body = """{ uint old; b.InterlockedAdd(0, 1, old);
        b.Store3(16, c.Load4(0).xyz + c.Load3(4 + 4 * id.x)); d.Store(4, -1); }"""
    b, c, d = np.full(7, 5, u32), np.arange(5, dtype=u32), np.zeros(3, u32)
    hlsl("RWByteAddressBuffer b, unused; ByteAddressBuffer c; RWByteAddressBuffer d;", body)[1](
        b, c, d
    )
    assert (b.tolist(), d.tolist()) == ([6, 5, 5, 5, 1, 3, 5], [0, 2**32 - 1, 0])


@pytest.mark.parametrize("pragma", ["", "#pragma pack_matrix(row_major)"])
def test_buffers_are_laid_out_as_by_glslang(hlsl, tmp_path, pragma):
    def layouts(spirv):
        blocks = (resource.views[0] for resource in reflect(ir.read(spirv))[0].resources)
        return [[(len(f.path), *f[1:]) for f in fields_of(block)] for block in blocks]

    (source := tmp_path / "k.comp").write_text(pragma + LAYOUTS + MAIN + USES_LAYOUTS)
    expected = tools.run("glslc", "-x", "hlsl", "-fauto-bind-uniforms", source, "-o", "-")
    kernel = hlsl(pragma + LAYOUTS, USES_LAYOUTS, 'bounds = "off"')
    assert layouts(kernel.spirv) == layouts(expected)
    assert parameters(kernel) == ["items", "points", "globals", "Scalars", "Placed"]


def test_structs_with_arrays_and_matrices_are_copied_whole(hlsl):
    declarations = """struct S { float v[2]; float2x2 m[2]; }; RWStructuredBuffer<S> s;
        cbuffer C { row_major float2x3 rows; float2x3 columns; };"""
    body = """{ S t = s[0]; t.v = s[1].v; t.m[id.x + 1][0] = mul(rows + columns, float3(1, 10, 100));
        s[1] = t; }"""
    given = np.arange(20, dtype=f32).view([("v", f32, 2), ("m", f32, (2, 2, 2))])
    on_device, matrix = spv.to_device(given), np.arange(6, dtype=f32).reshape(2, 3)
    hlsl(declarations, body)[1](on_device, {"rows": matrix, "columns": matrix.T})
    given["m"][1] = given["m"][0]
    given["m"][1, 1, :, 0] = 2 * matrix @ [1, 10, 100]
    assert on_device.numpy().tobytes() == given.tobytes()


def test_unbound_resources_fill_the_gaps_and_unused_ones_are_no_parameters(hlsl):
    declarations = """#define AT(n) register(u##n)
        RWStructuredBuffer<float> a, unused; RWStructuredBuffer<float> b : AT(1);
        cbuffer One { float only; }; StructuredBuffer<float> bias; float loose;"""
    body = "{ b[0] = a[0] + only + loose; if (BIAS) b[0] += bias[0]; }"
    kernel = hlsl(declarations, body, "defines = { BIAS = 0 }")
    assert parameters(kernel) == ["a", "b", "only", "loose"]
    kernel[1](np.ones(1, f32), b := np.zeros(1, f32), 2.0, 4.0)
    assert b[0] == 7


def test_a_counter_is_a_buffer_of_its_own(hlsl):
    declarations = "AppendStructuredBuffer<float> kept; RWStructuredBuffer<uint> ids;"
    kernel = hlsl(declarations, "{ kept.Append(2); ids[ids.IncrementCounter()] += 7; }")
    assert parameters(kernel) == ["kept", "kept_count", "ids", "ids_count"]
    arrays = np.zeros(3, f32), np.ones(1, u32), np.ones(3, u32), np.zeros(1, u32)
    kernel[2](*arrays)
    assert [each.tolist() for each in arrays] == [[0, 2, 2], [3], [8, 8, 1], [2]]


def test_a_storage_image_has_a_format_and_a_sampled_one_has_none(hlsl):
    declarations = "Texture2D<uint4> a; Texture2D<uint> b; RWTexture2D<T> c;"
    kernel = hlsl(declarations, "{ c[id.xy] += a[id.xy].y + b[id.xy]; }", 'defines = {T = "float"}')
    kernel[1](np.ones((1, 1, 4), np.uint8), np.ones((1, 1), np.uint16), c := np.ones((1, 1), f32))
    assert c[0, 0] == 3


@pytest.mark.parametrize(
    ("declarations", "message"),
    [
        (
            "cbuffer A { float2x2 a; };\n#pragma pack_matrix(row_major)",
            "must hold for every matrix",
        ),
        (
            "#define M float2x2\ncbuffer A { row_major M a[2]; };",
            "would ignore `row_major` on .* a",
        ),
        ("tbuffer T { float t; };", "`tbuffer T` is not supported"),
        ('\n#include "missing.h"', r"(?s)k\.hlsl:2.*missing\.h"),
    ],
)
def test_what_cannot_be_compiled_is_named(hlsl, declarations, message):
    with pytest.raises(spv.Error, match=message):
        hlsl(declarations, "{}")
