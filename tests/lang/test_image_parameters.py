"""Images as parameters of Python kernels."""

import numpy as np
import pytest

import spvbuild as spv
from tests.support.python_kernels import dtype_of, edge_values

BOTH = "src: Image2D[f32], dst: Image2D[f32]"
XY = "x, y = global_id.xy\n"


@pytest.mark.parametrize(
    ("type", "channels"), [("u8", 4), ("u16", 1), ("i8", 2), ("u32", 4), ("f16", 2)]
)
def test_texels_are_the_elements_of_the_array(kernel, type, channels):
    texel = f"Vec{channels}[{type}]" if channels > 1 else type
    parameters = f"src: Image2D[{texel}], dst: spv.Image[{texel}], out: Array2D[{texel}]"
    launch = kernel(parameters, XY + "dst[x, y] = out[y, x] = src[y, x]")[256, 3]
    values = np.arange(256 * 257)[:: 85 if type == "u16" else 1] if type[0] == "u" else []
    values = np.concatenate([edge_values(type), np.array(values).astype(dtype_of(type))])
    src = np.resize(values, (3, 256, channels)[: 2 + (channels > 1)])
    dst, out = np.zeros_like(src.swapaxes(0, 1), order="C"), np.zeros_like(src)
    launch(src, dst, out)
    np.testing.assert_array_equal(out, src)
    np.testing.assert_array_equal(dst, src.swapaxes(0, 1))
    assert not launch.plan(src, dst, out).checked


def test_an_image_is_changed_in_place_by_a_helper_that_also_takes_arrays(kernel):
    helper = """
        def darken(image, line, z, y, x):
            for _ in range(len(line) - 1):
                image[z, y, x] = image[z, y, x] * line[-1] + image[z, y, x, 0] + image.shape[1]
    """
    parameters = "image: Image3D[Vec4[f32]], line: Image1D[f32]"
    k = kernel(parameters, "darken(image, line, *global_id.zyx)", before=helper)
    expected, line = np.arange(96, dtype="f4").reshape(2, 3, 4, 4), np.float32([9, 9, 0.5])
    image, weights = spv.Image(expected), spv.Image(line)
    for _ in range(2):
        k[4, 3, 2](image, weights)
        for index in np.ndindex(2, 3, 4):
            k.definition.function.__globals__["darken"](expected, line, *index)
    np.testing.assert_array_equal(image.numpy(), expected)


def test_sampling_is_in_the_units_of_indices_and_elements(kernel):
    body = "out[i] = src.sample(at[i].x, at[i].y)"
    k = kernel("src: Image2D[Vec4[u8]], at: Array[Vec2[f32]], out: Array[Vec4[f32]]", body)
    src = np.random.default_rng(0).integers(0, 256, (3, 5, 4), np.uint8)
    at, out = np.float32([[1, 3], [0.25, 4], [1.75, 0.25], [2, 6]]), np.zeros((4, 4), "f4")
    k[4](src, at, out)
    np.testing.assert_allclose(out, src[[1, 0, 2, 2], [3, 4, 0, 4]], atol=1e-3)
    k[4]((spv.Image(src), spv.Sampler("linear", "repeat")), at, out)
    weights = np.outer([0.25, 0.75], [0.75, 0.25])[..., None]
    between = [0.75 * src[0, 4] + 0.25 * src[1, 4], (weights * src[1:, :2]).sum((0, 1))]
    np.testing.assert_allclose(out, [src[1, 3], *between, src[2, 1]], atol=1.5)


def test_texels_are_checked_as_elements_are(kernel):
    src, dst = np.ones((3, 5), "f4"), np.zeros((4, 5), "f4")
    k = kernel(BOTH, XY + "dst[y, x] = src[y, x] + 1")
    with pytest.raises(spv.OutOfBounds, match="index 3 is outside the 3 elements of axis 0 of src"):
        k[5, 4](src, dst)
    with pytest.raises(spv.OutOfBounds, match="index 3 is outside the 3 elements of axis 0 of dst"):
        k[5, 4](dst, src)
    with pytest.raises(spv.OutOfBounds, match=r"index -1 .* axis 1 of src"):
        kernel(BOTH, "unused = src[0, i - 1]")[1](src, dst)
    kernel(BOTH, XY + "dst[y, x] = src[y, x] + 1", "bounds='zero'")[6, 4](np.ones_like(src), dst)
    assert dst.tolist() == [[2] * 5] * 3 + [[1] * 5]
    with pytest.raises(spv.Error, match=r"src .* takes float32, not uint8"):
        k[1, 1](src.astype("u1"), dst)


def test_beside_scalars_that_are_too_many_to_push(kernel):
    many = ", ".join(f"v{n}: Vec4[f32]" for n in range(8))
    k = kernel(f"{BOTH}, a: Array[f32], {many}", XY + "dst[y, x] = src[y, x] * a[x] + v7.w")
    src, dst = np.arange(6, dtype="f4").reshape(2, 3), np.zeros((2, 3), "f4")
    k[3, 2](src, dst, np.float32([1, 9, 2, 9, 3])[::2], *[(0, 0, 0, 7)] * 8)
    np.testing.assert_array_equal(dst, src * [1, 2, 3] + 7)


def test_as_a_field_and_as_an_optional_parameter(kernel):
    before = "from typing import NamedTuple\nclass Scene(NamedTuple):\n    sky: Image1D[f32]\n"
    body = "out[i] = scene.sky.sample(i)\nif more is not None:\n    out[i] += more[i]"
    k = kernel("scene: Scene, more: Image1D[f32] | None, out: Array[f32]", body, before=before)
    line, out = np.float32([3, 4]), np.zeros(2, "f4")
    for more, expected in [(None, [3, 4]), (line, [6, 8])]:
        k[2](k.definition.function.__globals__["Scene"](line), more, out)
        assert out.tolist() == expected


def test_a_generic_image_across_a_barrier(kernel):
    body = "a[0, i] = i\nbarrier()\na[1, i] = a[0, 15 - i]"
    before = "from typing import TypeVar\nT = TypeVar('T', i32, f32)\n"
    k = kernel("a: Image2D[T]", body, "workgroup=16", before)
    for dtype in ("i4", "f4"):
        k[16](image := spv.Image(np.zeros((2, 16), dtype)))
        assert image.numpy()[1].tolist() == [*range(16)][::-1]


@pytest.mark.parametrize(
    ("parameters", "body", "message"),
    [
        ("a: Image2D[Vec3[f32]]", "pass", "three channels must be padded"),
        ("a: Image2D[f32]", "a[0, i] = a.sample(0, 0)", "both sampled and written"),
        ("a: Image2D[f32]", "a[0, i] = 1\na.sample(0, 0)", "both sampled and written"),
        ("a: Image2D[f32]", "a.sample(Vec2(0.5, 0.5))", r"a.sample\(y, x\) takes a number for"),
        ("a: Image2D[f32]", "a[0, 0] += 1", "cannot be atomic"),
        ("a: Image2D[Vec2[f32]]", "a[0, 0].x += 1", "cannot be atomic"),
        ("a: Image2D[Vec2[f32]]", "a[0, i, 1] = 1", "written whole"),
        ("a: Image2D[f32]", "a[i]", r"as in a\[y, x\]"),
        ("a: Image2D[u8]", "a[0, i] = 0.5", "a holds u8, and this is f32"),
    ],
)
def test_mistakes(kernel, parameters, body, message):
    with pytest.raises(spv.Error, match=message):
        kernel(parameters, body)[1]
