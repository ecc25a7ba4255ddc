"""Expected texels follow the specification's rules for formats, filters and address modes."""

import gc
import pickle

import numpy as np
import pytest

import spvbuild as spv
from tests.support.projects import shader

f32 = np.float32
PLACES = pytest.mark.parametrize(
    "place", [np.copy, spv.to_device, spv.Image], ids=["host", "device", "image"]
)
OUT = "layout(binding = 9) buffer O { vec4 o[]; };"
HERE = "ivec2 p = ivec2(gl_GlobalInvocationID.xy);"
PICTURE = np.arange(15, dtype=f32).reshape(3, 5)


@pytest.fixture
def mirror(build):
    return build(
        shader(
            f"{HERE} imageStore(dst, p, imageLoad(src, ivec2(imageSize(src).x - 1 - p.x, p.y)) + 1);",
            "layout(binding = 0, r32f) uniform image2D src; layout(binding = 1, r32f) uniform image2D dst;",
            size="1",
        )
    )


@pytest.fixture
def sample(build):
    declarations = f"layout(binding = 0) uniform sampler2D t; {OUT} layout(push_constant) uniform P {{ vec2 at; }};"
    kernel = build(shader("o[0] = textureLod(t, at, 0);", declarations, size="1"))

    def sample(texture, *at):
        kernel[1](texture, out := np.zeros(4, f32), at)
        return out.tolist()

    return sample


@PLACES
def test_storage_images_are_read_and_written(mirror, device, place):
    src, dst = place(PICTURE), place(np.full((4, 5), 9, f32))
    for _ in range(2):
        mirror[5, 3](src, dst)
    np.testing.assert_array_equal(dst, [*(PICTURE[:, ::-1] + 1), [9] * 5])


@PLACES
def test_an_image_that_is_also_the_output_is_read_as_it_was(mirror, device, place):
    picture = place(PICTURE)
    for _ in range(3):
        mirror[5, 3](picture, picture)
    np.testing.assert_array_equal(picture, PICTURE[:, ::-1] + 3)


def test_views_go_to_and_from_images(mirror, device):
    whole = spv.zeros((6, 6))
    mirror[3, 5](PICTURE.T, whole[1:, 1::2])
    np.testing.assert_array_equal(whole.numpy()[1:, 1::2], PICTURE.T[:, ::-1] + 1)


@PLACES
def test_a_texel_outside_an_image_raises(mirror, device, place):
    with pytest.raises(spv.OutOfBounds, match=r"src\[3\] is outside its 3") as caught:
        mirror[5, 4](place(PICTURE), dst := place(np.zeros((4, 5), f32)))
        np.asarray(dst)
    assert caught.value.line == 6
    with pytest.raises(spv.OutOfBounds, match=r"dst\[4\] is outside its 4"):
        mirror[5, 3](place(PICTURE), place(np.zeros((3, 4), f32)))
        spv.synchronize()


@pytest.mark.parametrize("bounds", ["raise", "zero"])
def test_a_fetch_checks_its_level_and_offset(build, bounds):
    declarations = f"layout(binding = 0) uniform sampler2D t; {OUT} layout(push_constant) uniform P {{ ivec3 p; }};"
    code = "o[0] = texelFetchOffset(t, p.xy, p.z, ivec2(1, 0));"
    kernel = build(shader(code, declarations, size="1"), f'bounds = "{bounds}"')
    kernel[1](PICTURE, out := np.zeros(4, f32), (-1, 2, 0))
    assert out.tolist() == [10, 0, 0, 1]
    for place, index in [((4, 0, 0), 5), ((0, -1, 0), -1), ((0, 0, 1), 1)]:
        if bounds == "zero":
            kernel[1](PICTURE, out := np.ones(4, f32), place)
            assert not out.any()
        else:
            with pytest.raises(spv.OutOfBounds, match=rf"t\[{index}\]"):
                kernel[1](PICTURE, out, place)


@pytest.mark.parametrize("bounds", ["raise", "zero"])
def test_atomics_on_texels_are_guarded(build, bounds):
    declarations = "layout(binding = 0, r32ui) uniform uimage2D counts;"
    code = "imageAtomicAdd(counts, ivec2(i % 4, 0), 1);"
    kernel, counts = (
        build(shader(code, declarations), f'bounds = "{bounds}"'),
        np.zeros((1, 4), "u4"),
    )
    kernel[64](counts)
    assert counts.tolist() == [[16] * 4]
    if bounds == "zero":
        kernel[64](counts[:, :3])
        assert counts.tolist() == [[32, 32, 32, 16]]
    else:
        with pytest.raises(spv.OutOfBounds, match=r"counts\[3\] is outside its 3"):
            kernel[64](counts[:, :3])


def test_a_sampler_filters_and_wraps(sample, device):
    row = np.array([[10, 20, 30, 50]], np.float16)
    assert sample(row, 0.7, 0.5) == [30, 0, 0, 1]
    assert sample((row, spv.Sampler("linear")), 0.75, 0.5)[0] == 40
    for address, expected in {"clamp": 50, "repeat": 20, "mirror": 30, "border": 0}.items():
        assert sample((spv.Image(row), spv.Sampler(address=address)), 1.3, 0.5)[0] == expected


@pytest.mark.parametrize(
    ("texel", "expected"),
    [
        (np.array([255, 51, 0, 102], "u1"), [1, 0.2, 0, 0.4]),
        (np.array([-127, 127], "i1"), [-1, 1, 0, 1]),
        (np.array([65535], "u2"), [1, 0, 0, 1]),
        (np.array([1, 2, 3, 4], ">f4"), [1, 2, 3, 4]),
    ],
)
def test_an_arrays_dtype_and_channels_choose_the_format(sample, texel, expected):
    assert sample(texel[None, None], 0, 0) == pytest.approx(expected, abs=1e-3)


def test_separate_textures_and_samplers_in_arrays(build, device):
    declarations = (
        f"layout(binding = 0) uniform utexture2D t[2]; layout(binding = 1) uniform sampler s; {OUT}"
    )
    code = "o[0] = textureLod(usampler2D(t[0], s), vec2(1.1), 0) + textureLod(usampler2D(t[1], s), vec2(0), 0);"
    kernel, out = build(shader(code, declarations, size="1")), spv.zeros(4)
    textures = [spv.Image(np.array([[3, 4]], "u1")), spv.Image(np.array([[100]], "u4"))]
    for address, expected in [("clamp", 104), ("repeat", 103), ("border", 100), ("clamp", 104)]:
        kernel[1](textures, spv.Sampler(address=address), out)
        assert out[0] == expected
    with pytest.raises(spv.Error, match="t needs r8ui texels that can be filtered"):
        kernel[1](textures, spv.Sampler("linear"), out)


@pytest.mark.parametrize(
    ("glsl", "place", "shape", "index"),
    [
        ("image1D", "4", (5,), (4,)),
        ("imageBuffer", "4", (5,), (4,)),
        ("image1DArray", "ivec2(4, 1)", (2, 5), (1, 4)),
        ("image2DArray", "ivec3(4, 2, 1)", (2, 3, 5), (1, 2, 4)),
        ("image3D", "ivec3(4, 2, 1)", (2, 3, 5), (1, 2, 4)),
        ("imageCube", "ivec3(2, 1, 5)", (6, 3, 3), (5, 1, 2)),
        ("imageCubeArray", "ivec3(2, 1, 10)", (2, 6, 3, 3), (1, 4, 1, 2)),
    ],
)
def test_each_shape_of_image(build, glsl, place, shape, index):
    code = f"imageStore(m, {place}, imageLoad(m, {place}).wzyx);"
    kernel = build(shader(code, f"layout(binding = 0, rgba8i) uniform i{glsl} m;", size="1"))
    texels = np.random.default_rng(0).integers(-128, 128, (*shape, 4), np.int8)
    expected = texels.copy()
    expected[index] = expected[index][::-1]
    kernel[1](texels)
    np.testing.assert_array_equal(texels, expected)
    with pytest.raises(spv.OutOfBounds):
        kernel[1](texels[:, :2, :2] if glsl == "imageCube" else texels[:-1])


def test_a_uniform_texel_buffer_is_fetched(build, device):
    declarations = f"layout(binding = 0) uniform samplerBuffer t; {OUT}"
    kernel = build(shader("o[i] = texelFetch(t, int(i));", declarations, size="1"))
    kernel[3](PICTURE[:, :2], out := np.zeros((3, 4), f32))
    assert out.tolist() == [[0, 1, 0, 1], [5, 6, 0, 1], [10, 11, 0, 1]]


def test_an_image_without_a_format_needs_its_feature(build, device):
    declarations = "layout(binding = 0) writeonly uniform image2D m;"
    kernel = build(shader("imageStore(m, ivec2(0), vec4(0.2));", declarations, size="1"))
    texels = np.zeros((1, 1, 4), np.uint8)
    if device.has("shaderStorageImageWriteWithoutFormat"):
        kernel[1](texels)
        assert texels.tolist() == [[[51] * 4]]
    else:
        with pytest.raises(spv.Error, match="it needs shaderStorageImageWriteWithoutFormat"):
            kernel[1](texels)


@PLACES
def test_launches_on_images_are_recorded(mirror, device, place):
    a, b = place(PICTURE), place(PICTURE)
    if isinstance(a, np.ndarray):
        with pytest.raises(TypeError, match="src is on the host"), spv.record():
            mirror[5, 3](a, b)
        return
    with spv.record() as steps:
        mirror[5, 3](a, b), mirror[5, 3](b, b), mirror[5, 3](b, a)
    np.testing.assert_array_equal(a, PICTURE)
    steps.run(), steps.run()
    np.testing.assert_array_equal(a, PICTURE + 6)


def test_dropped_images_are_destroyed_and_their_memory_reused(mirror, device):
    def held():
        return sum(b.size for pool in device.logical.image_pools.values() for b in pool.blocks())

    total, before = spv.Image(np.zeros((3, 5), f32)), held()
    for n in range(600):
        mirror[5, 3](spv.Image(PICTURE + n), total)
    np.testing.assert_array_equal(total, PICTURE[:, ::-1] + 600)
    assert held() <= before + (64 << 10)
    gc.collect()  # Or it might discard earlier tests' objects just before they are counted.
    spv.synchronize(), mirror[5, 3](PICTURE, total)
    assert len(device.logical._discarded) < 5


@pytest.mark.parametrize(
    ("src", "error", "message"),
    [
        (np.ones((3, 5)), TypeError, r"src \(r32f\) takes float32, not float64"),
        (np.ones((3, 5, 4), f32), ValueError, r"shape \(height, width\), not \(3, 5, 4\)"),
        (np.ones(5, f32), ValueError, "is a 2D image"),
        (np.ones((0, 5), f32), ValueError, "cannot be empty"),
        (np.ones((1, 300000), f32), spv.Error, r"maxImageDimension2D of 300000, not \d+"),
        (spv.Sampler(), TypeError, "src takes an array or a spv.Image, not Sampler"),
    ],
)
def test_a_wrong_image_is_named(mirror, src, error, message):
    with pytest.raises(error, match=message):
        mirror[1, 1](src, PICTURE.copy())


def test_other_mistakes_are_named(build, sample):
    with pytest.raises(ValueError, match=r"\(height, width, 1 or 2 or 4\), not \(1, 1, 3\)"):
        sample(np.ones((1, 1, 3), f32), 0, 0)
    with pytest.raises(TypeError, match=r"t takes float32, float16, or .*, not int32"):
        sample(np.ones((1, 1), np.int32), 0, 0)
    with pytest.raises(ValueError, match="no filter 'lineal'; did you mean 'linear'"):
        spv.Sampler("lineal")
    image = spv.Image(np.ones((1, 1), np.uint8))
    sample(image, 0, 0)
    declarations = f"layout(binding = 0) uniform usampler2D t; {OUT}"
    with pytest.raises(
        ValueError, match="of r8ui, and this one was first used as a 2D image of r8"
    ):
        build(shader("o[0] = texelFetch(t, ivec2(0), 0);", declarations))[1](image, spv.zeros(4))
    declarations = f"layout(binding = 0) uniform sampler2DShadow t; {OUT}"
    with pytest.raises(spv.Error, match=r"an image whose depths are compared \(t\)"):
        build(shader("o[0].x = textureLod(t, vec3(0), 0);", declarations))[1]


def test_images_and_samplers_pickle(sample):
    pair = (spv.Image(PICTURE), spv.Sampler(address="repeat"))
    assert (
        sample(pair, 1.3, 0.5) == sample(pickle.loads(pickle.dumps(pair)), 1.3, 0.5) == [6, 0, 0, 1]
    )


def test_a_packed_format_takes_one_word_for_each_texel(build):
    code = "imageStore(m, ivec2(0), uvec4(1, 2, 3, 1));"
    kernel = build(shader(code, "layout(binding = 0, rgb10_a2ui) uniform uimage2D m;", size="1"))
    kernel[1](texels := np.zeros((1, 1), np.uint32))
    assert texels[0, 0] == 1 | 2 << 10 | 3 << 20 | 1 << 30
