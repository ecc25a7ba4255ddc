"""Tiled kernels give what NumPy does, and the very bits that they give untiled, at ragged sizes."""

import re

import numpy as np
import pytest

import spvbuild as spv
from benchmarks.reuse import shaders
from spvbuild import Array, Array2D, Const, f32, i32, ir
from tests.plugins.tiling.support import is_tiled, plain_and_tiled, shader
from tests.support import tools

pytestmark = pytest.mark.usefixtures("always", "either_device")
SIZES = [(1, 1, 1), (67, 9, 5), (8, 4, 0), (5, 35, 3)]
GUARD = "if (x >= w || y >= h) return;"
LOOP = "for (int k = 0; k < n; k++)"
STORE = "c[y * w + x] = total;"


def numbers(*shape):
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(np.int32)


def pairs(a, b):
    """By y, x and k."""
    return np.broadcast_arrays(a[:, None, :], b[None, :, :])


def product(a, b, c):
    return a @ b.T


def safe_quotients(a, b, c):
    a, b = pairs(a, b)
    return np.where(b > 0, abs(a) // np.maximum(b, 1), 0).sum(2)


TERM = "a[y * n + k] * b[x * n + k]"
KERNELS = {
    "an early return": (f"{GUARD} {LOOP} total += {TERM}; {STORE}", product),
    "a test around it all": (f"if (x < w && y < h) {{ {LOOP} total += {TERM}; {STORE} }}", product),
    "ids as a vector": (
        f"""ivec2 p = ivec2(gl_GlobalInvocationID.xy);
        if (p.x >= w || p.y >= h) return;
        x = p.x, y = p.y; {LOOP} total += {TERM}; {STORE}""",
        product,
    ),
    "a sum kept in the output": (
        f"{GUARD} {LOOP} c[y * w + x] += {TERM};",
        lambda a, b, c: c + a @ b.T,
    ),
    "a triangle": (
        f"{GUARD} if (x > y) return; {LOOP} total += {TERM}; {STORE}",
        lambda a, b, c: np.where(np.tri(*c.shape, dtype=bool), a @ b.T, c),
    ),
    "a loop whose end depends on y": (
        f"{GUARD} for (int k = 0; k < min(y, n); k++) total += {TERM}; {STORE}",
        lambda a, b, c: np.tril(a, -1) @ b.T,
    ),
    "a division that only some items reach": (
        f"""{GUARD} {LOOP} {{
            int p = abs(a[y * n + k]), q = b[x * n + k];
            if (q <= 0) continue;
            total += p / q;
        }} {STORE}""",
        safe_quotients,
    ),
    "a division by zero just past the edge": (
        f"{GUARD} {LOOP} total += abs({TERM}) / (w - x); {STORE}",
        lambda a, b, c: (abs(a[:, None] * b) // np.arange(len(b), 0, -1)[:, None]).sum(2),
    ),
    "a table and a switch": (
        f"""{GUARD} const int signs[2] = {{1, -1}};
        {LOOP} total += {TERM} * signs[k & 1];
        switch (x & 3) {{ case 0: total += 1; case 1: total *= 2; break; case 3: return; }}
        {STORE}""",
        lambda a, b, c: np.choose(
            np.arange(len(b)) & 3,
            [2 * (s := a * (-1) ** np.arange(a.shape[1]) @ b.T) + 2, 2 * s, s, c],
        ),
    ),
}


@pytest.mark.parametrize("name", KERNELS)
def test_every_item_does_what_it_did_alone(name):
    body, expected = KERNELS[name]
    _, tiled = plain_and_tiled(tools.glslc(shader(body)))
    for w, h, n in SIZES:
        a, b, c = numbers(h, n), numbers(w, n), numbers(h, w)
        wanted = expected(a, b, c.copy())
        assert is_tiled(tiled[w, h], a, b, c, w, h, n) or not n
        tiled[w, h](a, b, c, w, h, n)
        assert np.array_equal(c, wanted), (w, h, n)


@pytest.mark.parametrize("name", ["product_tn", "convolution", "distances", "n_body", "attention"])
@pytest.mark.parametrize("flags", [(), ("-O",)])
def test_floats_keep_their_bits(name, flags):
    kernels = plain_and_tiled(tools.glslc(shaders.SOURCES[name], *flags))
    generator = np.random.default_rng(0)
    grid, sizes = {"n_body": ((71,), (71,)), "attention": ((37, 9, 2), (37, 9, 5))}.get(
        name, ((37, 9), (37, 9, 5))
    )
    inputs = [generator.standard_normal(400, np.float32) for _ in range(2 - (name == "n_body"))]
    outputs = [np.zeros(700, np.float32) for _ in kernels]
    for kernel, out in zip(kernels, outputs, strict=True):
        kernel[grid](*inputs, out, *sizes)
    assert is_tiled(kernels[1][grid], *inputs, out, *sizes)
    assert outputs[0].any()
    assert outputs[0].tobytes() == outputs[1].tobytes()


@pytest.mark.parametrize(
    ("index", "weights"), [("x + k", slice(None)), ("x + n - 1 - k", slice(None, None, -1))]
)
def test_a_sliding_window_stays_inside_its_array(index, weights):
    body = f"if (x >= w) return; {LOOP} total += a[{index}] * b[k]; c[x] = total;"
    _, tiled = plain_and_tiled(tools.glslc(shader(body, size="local_size_x = 8")))
    assert any(v.checks.tile and v.checks.tile.lengths for v in tiled._loaded.build.versions)
    for w, n in [(1, 1), (3, 9), (67, 4)]:
        a, b, c = numbers(w + n - 1), numbers(n), np.zeros(w, np.int32)
        assert is_tiled(tiled[w], a, b, c, w, 1, n)
        tiled[w](a, b, c, w, 1, n)
        assert np.array_equal(c, np.correlate(a, b[weights]))


@pytest.mark.parametrize("column", ["i % w", "i - y * w"])
def test_a_flat_grid_is_tiled_along_its_rows_and_columns(column):
    start = f"int i = x; if (i >= w * h) return; y = i / w, x = {column};"
    source = shader(f"{start} {LOOP} total += {TERM}; c[i] = total;", size="local_size_x = 64")
    _, tiled = plain_and_tiled(tools.glslc(source))
    for w, h, n in [(1, 1, 1), (67, 9, 5), (5, 35, 3)]:
        a, b, c = numbers(h, n), numbers(w, n), numbers(h, w)
        assert re.search(r"tiles of \d+x[248]", tiled[w * h].plan(a, b, c, w, h, n).reason)
        tiled[w * h](a, b, c, w, h, n)
        assert np.array_equal(c, a @ b.T)


def test_pythons_division_keeps_its_meaning_on_a_flat_grid():
    @spv.kernel
    def outer(a: Array[i32], out: Array[i32], w: int) -> None:
        i = spv.global_id.x
        for k in range(len(a)):
            out[i] += a[k] * (i // w) + k * (i % w)

    a, i = numbers(6), np.arange(200)
    for w in (7, 1, 500, 0, -7, 2**31 - 1):
        out = np.zeros(201, np.int32)
        assert is_tiled(outer[200], a, out, w) == (0 < w < 2**30)
        outer[200](a, out, w)
        expected = a.sum() * (i // w) + 15 * (i % w) if w else 0 * i
        assert out.tolist() == [*expected, 0]


def test_an_output_that_a_loop_never_reaches_is_not_touched():
    _, tiled = plain_and_tiled(
        tools.glslc(shader(KERNELS["a sum kept in the output"][0])), bounds="off"
    )
    a, c = numbers(4), np.full(3, 5, np.int32)
    assert is_tiled(tiled[40, 9], a, a, c, 40, 9, 0)
    tiled[40, 9](a, a, c, 40, 9, 0)
    assert c.tolist() == [5, 5, 5]


def test_a_window_on_one_of_several_views_reaches_its_last_element():
    views = "layout(binding = 0) buffer Quads { ivec4 quads[]; };"
    body = f"if (x >= w) return; {LOOP} total += a[x + k] * quads[0].y; c[x] = total;"
    _, tiled = plain_and_tiled(tools.glslc(shader(body, views, size="local_size_x = 8")))
    a, c = np.arange(1, 11, dtype=np.int32), np.zeros(8, np.int32)
    assert is_tiled(tiled[8], a, a, c, 8, 1, 3)
    tiled[8](a, a, c, 8, 1, 3)
    assert np.array_equal(c, np.correlate(a, [2, 2, 2]))


def test_hlsl_is_tiled_in_a_build(build):
    source = """
        [[vk::binding(0)]] StructuredBuffer<int> a;
        [[vk::binding(1)]] StructuredBuffer<int> b;
        [[vk::binding(2)]] RWStructuredBuffer<int> c;
        struct Sizes { uint w; uint h; uint n; };
        [[vk::push_constant]] ConstantBuffer<Sizes> sizes;

        [numthreads(8, 8, 1)]
        void main(uint3 id : SV_DispatchThreadID) {
            if (any(id.xy >= uint2(sizes.w, sizes.h))) return;
            int total = 0;
            for (uint k = 0; k < sizes.n; k++) total += a[id.y * sizes.n + k] * b[id.x * sizes.n + k];
            c[id.y * sizes.w + id.x] = total;
        }"""
    a, b, c = numbers(9, 5), numbers(37, 5), numbers(9, 37)
    launcher = build(source, name="k.hlsl")[37, 9]
    assert is_tiled(launcher, a, b, c, 37, 9, 5)
    launcher(a, b, c, 37, 9, 5)
    assert np.array_equal(c, a @ b.T)


def test_only_the_items_of_the_rounded_up_grid_run_and_they_see_that_grid():
    body = f"""{LOOP} total += {TERM};
        c[y * w + x] = total + int(gl_WorkGroupID.x * 100 + gl_NumWorkGroups.y * gl_WorkGroupSize.y);"""
    size = "local_size_x = 8, local_size_y_id = 0"
    kernel = plain_and_tiled(tools.glslc(shader(body, size=size)))[1].specialize({0: 3})
    a, b, c = numbers(40, 3), numbers(80, 3), np.zeros((40, 80), np.int32)
    expected = c.copy()
    expected[:9, :24] = a[:9] @ b[:24].T + np.arange(24) // 8 * 100 + 9
    assert is_tiled(kernel[17, 7], a, b, c, 80, 40, 3)
    kernel[17, 7](a, b, c, 80, 40, 3)
    assert np.array_equal(c, expected)


def test_a_workgroup_size_may_be_a_signed_specialization_constant():
    body = f"{LOOP} total += a[k]; c[y * 8 + x] = total + int(gl_WorkGroupID[1]);"
    spirv = tools.glslc(
        shader(body, size="local_size_x = 8, local_size_y_id = 0"), "--target-env=vulkan1.3"
    )
    module = ir.read(spirv)
    edit, (mode,) = ir.Editor(module), module.execution_modes
    size = edit.declare_new(ir.Op.SpecConstant, edit.int_type(signed=True), 2)
    edit.decorate(size, ir.Decoration.SpecId, 1)
    edit.substitute(mode, mode.operands[3], size)
    a, c = numbers(5), np.zeros(48, np.int32)
    launcher = plain_and_tiled(ir.write(module))[1][8, 6]
    assert is_tiled(launcher, a, a, c, 0, 0, 5)
    launcher(a, a, c, 0, 0, 5)
    assert np.array_equal(c, a.sum() + np.arange(48) // 16)


def test_a_grid_that_runs_in_pieces(either_device, monkeypatch):
    monkeypatch.setattr(either_device, "limits", either_device.limits._replace(groups=(3, 2, 2)))
    _, tiled = plain_and_tiled(tools.glslc(shader(KERNELS["a sum kept in the output"][0])))
    a, b, c = numbers(19, 4), numbers(61, 4), np.ones((19, 61), np.int32)
    assert is_tiled(tiled[61, 19], a, b, c, 61, 19, 4)
    tiled[61, 19](a, b, c, 61, 19, 4)
    assert np.array_equal(c, 1 + a @ b.T)


def test_a_python_kernel_runs_its_exact_grid_at_each_launch_and_replay():
    @spv.kernel
    def add_product(a: Array2D[i32], b: Array2D[i32], c: Array2D[i32], N: Const[int]) -> None:
        x, y = spv.global_id.xy
        c[y, x] += sum_of_products(a[y], b[:, x], N)

    def sum_of_products(row, column, count):
        total = 0
        for k in range(count):
            total += row[k] * column[k]
        return total

    a, b, expected = numbers(20, 5), numbers(5, 70), np.zeros((20, 70), np.int32)
    on_device = [spv.to_device(each) for each in (a, b, expected)]
    for w, h in [(70, 20), (33, 7), (0, 5), (1, 1), (33, 7)]:
        assert is_tiled(add_product[w, h], *on_device, 4) or not w
        add_product[w, h](*on_device, 4)
        expected[:h, :w] += a[:h, :4] @ b[:4, :w]
    with spv.record() as steps:
        add_product[9, 9](*on_device, 5)
    steps.run()
    expected[:9, :9] += a[:9] @ b[:, :9]
    assert np.array_equal(on_device[2].numpy(), expected)


def test_a_launch_that_overruns_raises_what_it_did_untiled():
    @spv.kernel
    def multiply(a: Array2D[f32], b: Array2D[f32], c: Array2D[f32]) -> None:
        x, y = spv.global_id.xy
        for k in range(a.shape[1]):
            c[y, x] += a[y, k] * b[k, x]

    a, b, c = np.ones((9, 5), f32), np.ones((5, 40), f32), np.zeros((9, 40), f32)
    assert is_tiled(multiply[40, 9], a, b, c)
    with pytest.raises(spv.OutOfBounds, match=r"a\[y, k\] \* b\[k, x\]") as raised:
        multiply[40, 9](a, b[:4], c)
    assert (raised.value.array, raised.value.index, raised.value.length) == ("b", 4, 4)
