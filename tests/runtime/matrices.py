"""Shaders with cooperative matrices. tests/lang/test_matrices.py runs these where there are some."""

import numpy as np
import pytest

import spvbuild as spv
from tests.runtime import weak
from tests.support import tools
from tests.support.modules import kernel_from
from tests.support.posing import posing_as
from tests.support.python_kernels import kernel_text, module_from

HEADER = """#version 450
    #pragma use_vulkan_memory_model
    #extension GL_KHR_cooperative_matrix : require
    #extension GL_KHR_memory_scope_semantics : require
    #extension GL_KHR_shader_subgroup_basic : require
    #extension GL_EXT_shader_explicit_arithmetic_types : require
    #extension GL_EXT_null_initializer : require
    layout(local_size_x = 32) in;
    layout(binding = 0) buffer A { float a[]; };
    layout(constant_id = 0) const int N = 8;
    #define MATRIX(T, m, n, use) coopmat<T, gl_ScopeSubgroup, m, n, gl_MatrixUse##use>
"""
PASSES = ("normalize", "folding", "bounds", "workarounds")


def built(declarations, code, target="vulkan1.1"):
    source = f"{HEADER}{declarations}\nvoid main() {{ {code} }}"
    return kernel_from(tools.glslc(source, f"--target-env={target}"), *PASSES)


def product(rows="8", inner="8", factor="float16_t", total="float", flags="0", k="8"):
    left, right = f"MATRIX({factor}, {rows}, {inner}, A)", f"MATRIX({factor}, {inner}, 8, B)"
    code = f"{left}(2), {right}(3), MATRIX({total}, {rows}, 8, Accumulator)(1), {flags}"
    code = f"MATRIX(float, {rows}, 8, Accumulator)(coopMatMulAdd({code}))"
    return built(
        f"const int K = {k};", f"if (gl_SubgroupID == 0) coopMatStore({code}, a, 0, 8, 0);"
    )


@pytest.mark.parametrize(
    ("options", "size", "lacking"),
    [
        ({"rows": "24"}, 8, "products of 24x8 f16 by 8x8 f16 into f32"),
        ({"inner": "N"}, 40, "products of 8x40 f16 by 40x8 f16 into f32"),
        (
            {"inner": "K", "k": "N > 8 ? -N / -2 % 64 : 8"},
            48,
            "products of 8x24 f16 by 24x8 f16 into f32",
        ),
        ({"factor": "float"}, 8, "products of 8x8 f32 by 8x8 f32 into f32"),
        ({"factor": "int8_t", "total": "int", "flags": "16"}, 8, "i8 into i32, saturating"),
    ],
)
def test_a_shader_is_refused_by_the_name_of_what_the_device_lacks(options, size, lacking):
    with pytest.raises(spv.Error, match=f"cannot run on .*{lacking}, and it has .* 8x8 f16"):
        product(**options).specialize(N=size)[32](np.zeros(512, "f4"))


def test_a_shader_runs_once_it_is_specialized_to_a_shape_that_the_device_has():
    kernel, a = product(inner="K", k="(N << 1) - 24"), np.zeros(64, "f4")
    kernel.specialize(N=16)[32](a)
    assert set(a) == {2 * 3 * 8 + 1}


COPY = """
    uint i = gl_LocalInvocationID.x;
    if (i == 0) {{ {write}; }}
    {tile}[i] = a[i]; {tile}[i + 32] = a[int(a[i]) + 32];
    barrier();
    MATRIX(float, 8, 8, Accumulator) m;
    coopMatLoad(m, {tile}, 0, 8, 1);
    if (gl_SubgroupID == 0) coopMatStore(m, a, 64, 8, 0);
    a[128 + i] = float({read});
"""


@pytest.mark.parametrize(
    ("shared", "write", "read", "tile"),
    [
        ("shared uint n = {};", "n += 5", "n", "tile"),
        ("shared vec3 v[N - 5]; shared bool b;", "v[2].z = 4; b = true", "v[2].z + int(b)", "tile"),
        ("shared int16_t h[3][3];", "h[2][2] = 5s", "h[2][2]", "tile"),
        ("shared uint w[3];", "w = uint[3](1, 2, 5)", "w[2]", "tile"),
        ("struct S { uint n; float t[65]; }; shared S s;", "s.n = 5", "s.n", "s.t"),
        (
            "struct S { uint8_t n; mat3 m; }; shared S s;",
            "s = S(uint8_t(5), mat3(0))",
            "s.n",
            "tile",
        ),
    ],
)
def test_a_shaders_tile_is_right_beside_any_shared_variable(shared, write, read, tile):
    code = COPY.format(write=write, read=read, tile=tile)
    kernel = built(f"{shared} shared float tile[64];", code, "vulkan1.3")

    def check():
        kernel[32](a := np.arange(160, dtype="f4"))
        np.testing.assert_array_equal(a[64:128].reshape(8, 8).T.ravel(), np.arange(64))
        assert set(a[128:]) == {5}

    check()
    with posing_as(pessimistic=True):
        check()


def test_the_padding_counts_against_the_limit():
    code = COPY.format(write="n = 5", read="n", tile="tile")
    kernel = built("shared uint n; shared float tile[N];", code).specialize(N=4093)  # 16,376 bytes
    with weak.in_use("least limits"), pytest.raises(spv.Error, match="Size of 16400, not 16384"):
        kernel[32](np.arange(160, dtype="f4"))


@pytest.mark.parametrize("driver", [None, "NVIDIA"])
@pytest.mark.parametrize(("type", "total"), [("f16", "f32"), ("i8", "i32")])
def test_the_schedules_are_right_on_any_view(tmp_path, type, total, driver):
    parameters = f"a: Array2D[{type}], b: Array2D[{type}], c: Array2D[{total}], x: int"
    body = f"""
        y, total = global_id.y, {total}(0)
        for k in range(32):
            total += {total}(a[y, k + x]) * {total}(b[k, i])
        c[y, i] = total
    """
    k, seen = module_from(kernel_text(parameters, body, "fastmath=True"), tmp_path).k, set()
    for width, skipped, x in [(48, 0, 0), (48, 0, 3), (41, 1, 0)]:
        a, b = np.random.default_rng(0).integers(-4, 5, (2, 33, width)).astype(getattr(spv, type))
        with posing_as(driver, pessimistic=True):
            arrays = [spv.to_device(each)[skipped:] for each in (a, b)]
            c, launcher = spv.zeros((20, 40), getattr(spv, total)), k[40, 20]
            name = next(n for n in launcher.schedules(*arrays, c, x) if n.startswith("matrices-64"))
            launcher.using(name)(*arrays, c, x)
            expected = a[skipped:][:20, x : x + 32].astype(int) @ b[skipped:][:32, :40]
            np.testing.assert_array_equal(c.numpy(), expected)
        seen.add(name)
    assert "matrices-64-unaligned" in seen
