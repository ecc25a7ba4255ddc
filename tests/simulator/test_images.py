"""Image operations give the same results on the simulator as on the driver."""

import itertools

import numpy as np
import pytest

import spvbuild as spv
from tests.simulator.both import on_both
from tests.support.projects import shader

pytestmark = pytest.mark.usefixtures("simulator")
OUT = "layout(binding = 1) buffer O { vec4 o[]; };"


@pytest.mark.parametrize(
    ("format", "dtype", "channels", "unit"),
    [
        ("rgba8", "u1", 4, 1 / 255),
        ("rg16_snorm", "i2", 2, 1 / 32767),
        ("r16f", "f2", 1, 1e-3),
        ("rgba32f", "f4", 4, 0),
        ("rg8i", "i1", 2, 0),
        ("r16ui", "u2", 1, 0),
        ("rgb10_a2", "u4", 1, 1 / 1023),
        ("r11f_g11f_b10f", "u4", 1, 1 / 32),
    ],
)
def test_a_texel_is_written_and_read_in_its_format(build, format, dtype, channels, unit):
    prefix = "u" if format.endswith("ui") else "i" if format.endswith("i") else ""
    declarations = f"layout(binding = 0, {format}) uniform {prefix}image2D m; {OUT}"
    code = f"""ivec2 at = ivec2(i % 8, i / 8);
        if (o[i].x != 0) imageStore(m, at, {prefix}vec4(o[i])); else o[i] = imageLoad(m, at);"""
    launcher = build(shader(code, declarations))[64]
    rng = np.random.default_rng(0)
    values = rng.uniform(-0.5 * (prefix != "u"), 1.2, (64, 4)).astype("f4") * (99 if prefix else 1)

    def write_then_read(values):
        image = np.zeros((8, 8, channels), dtype)
        launcher(image, values)
        values[:], before = 0, image.copy()
        launcher(image, values)
        assert (image == before).all() and image.any()

    np.testing.assert_allclose(*on_both(write_then_read, values), atol=1.01 * unit, rtol=1e-6)


@pytest.mark.parametrize(
    ("sampler", "read", "shape"),
    [
        ("sampler1D", "textureLod(m, p.x, 0)", (5, 4)),
        ("sampler2D", "textureLodOffset(m, p.xy, 0, ivec2(-2, 1))", (3, 5, 2)),
        ("sampler2D", "textureGather(m, p.xy, 1)", (3, 5, 4)),
        ("sampler2DArray", "textureLod(m, p.xyz, 0) + vec4(textureSize(m, 0), 0)", (2, 3, 5, 4)),
        ("sampler3D", "textureLod(m, p.xyz, 0)", (2, 3, 5, 1)),
    ],
)
def test_each_filter_and_address_mode(build, sampler, read, shape):
    declarations = f"layout(binding = 0) uniform {sampler} m; {OUT}"
    launcher = build(shader(f"vec4 p = o[i]; o[i] = {read};", declarations))[64]
    rng = np.random.default_rng(0)
    image, points = rng.random(shape, "f4"), rng.uniform(-1.5, 2.5, (64, 4)).astype("f4")
    for modes in itertools.product(["nearest", "linear"], ["clamp", "repeat", "mirror", "border"]):
        found = on_both(launcher, (image, spv.Sampler(*modes)), points)
        np.testing.assert_allclose(*found, atol=1e-2, err_msg=str(modes))


def test_each_invocation_picks_its_own_image_and_buffer(build):
    declarations = """#extension GL_EXT_nonuniform_qualifier : require
        layout(binding = 0, r32ui) uniform uimage2D m[2]; layout(binding = 1) buffer B { uint x[]; } b[3];"""
    code = """uint at = i / 3; if (at < b[nonuniformEXT(i % 3)].x.length())
        b[nonuniformEXT(i % 3)].x[at] = imageAtomicAdd(m[nonuniformEXT(i % 3 / 2)], ivec2(i % 3, at), 1);"""
    images = [np.full((9, 2), 5, "u4"), np.full((4, 3), 7, "u4")]
    buffers = [np.zeros(length, "u4") for length in (9, 1, 4)]
    build(shader(code, declarations))[64](m=images, b=buffers)
    assert [b.tolist() for b in buffers] == [[5] * 9, [5], [7] * 4]
    assert [m.sum(0).tolist() for m in images] == [[54, 46], [28, 28, 32]]


def test_a_race_on_a_texel_and_a_texel_outside(build):
    declarations = "layout(binding = 0, r32f) uniform image2D m;"
    kernel = build(
        shader("imageStore(m, ivec2(i / 2, 1), vec4(i));", declarations), 'bounds = "off"'
    )
    with pytest.raises(spv.Error, match=r"a race on m\[0, 1\]"):
        kernel[64](np.zeros((2, 32), "f4"))
    with pytest.raises(spv.OutOfBounds, match=r"m\[31\] is outside its 31 elements"):
        kernel[64](np.zeros((2, 31), "f4"))
