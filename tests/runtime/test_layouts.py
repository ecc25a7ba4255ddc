"""Offsets and strides here are those of the std430 and std140 rules."""

import numpy as np
import pytest

import spvbuild as spv
from tests.support.projects import shader

f32 = np.float32
OUT = "layout(binding = 9) buffer Out { float o[]; };"
pytestmark = pytest.mark.usefixtures("device")


def test_padded_vectors_get_right_values_or_both_strides(build):
    kernel = build(
        shader(
            "if (i < v.length()) v[i] = v[i].zxy;", "layout(binding = 0) buffer V { vec3 v[]; };"
        )
    )
    tight, padded = np.arange(12, dtype=f32).reshape(4, 3), spv.to_device(np.eye(4, dtype=f32))
    kernel[4](tight), kernel[4](padded)
    assert tight.tolist() == np.arange(12).reshape(4, 3)[:, [2, 0, 1]].tolist()
    assert padded.numpy().tolist() == np.eye(4)[:, [2, 0, 1, 3]].tolist()
    with pytest.raises(ValueError, match="stride of 16 bytes in the shader and 12 in the array"):
        kernel[4](spv.to_device(tight))
    with pytest.raises(ValueError, match="stride of 16 bytes in the shader and 4 in the array"):
        kernel[4](tight.ravel())


def test_a_part_of_an_element_is_rejected(build):
    kernel = build(shader("v[0] = vec4(1);", "layout(binding = 0) buffer V { vec4 v[]; };"))
    flat = np.zeros(8, f32)
    kernel[1](flat)
    assert flat.tolist() == [1] * 4 + [0] * 4
    with pytest.raises(ValueError, match="elements of 16 bytes, and 24 bytes are not"):
        kernel[1](flat[:6])


def test_structs_are_padded_on_the_way(build):
    kernel = build(
        shader(
            "if (i < s.length()) s[i].b += s[i].a;",
            "struct S { vec3 a; vec3 b; }; layout(binding = 0) buffer B { S s[]; };",
        )
    )
    exact = np.dtype(
        {"names": ["a", "b"], "formats": ["3f4"] * 2, "offsets": [0, 16], "itemsize": 32}
    )
    for dtype, place in [([("b", "3f4"), ("a", "3f4")], np.copy), (exact, spv.to_device)]:
        records = np.zeros(5, dtype)
        records["a"], records["b"] = [1, 2, 3], 10
        records = place(records)
        kernel[5](records)
        assert np.asarray(records)["b"].tolist() == [[11, 12, 13]] * 5
    with pytest.raises(TypeError, match=r"s\.a takes float32, not float64"):
        kernel[5](np.zeros(5, [("a", "3f8"), ("b", "3f4")]))


def test_a_uniform_block_takes_a_dict_or_a_struct(build):
    kernel = build(
        shader(
            "if (i < 3) o[i] = w[i] * scale + m[1][0];",
            f"layout(binding = 0) uniform U {{ float w[3]; int scale; mat2 m; }}; {OUT}",
        )
    )
    values = {"w": [1, 2, 3], "scale": 10, "m": [[0, 0], [0.5, 0]]}
    record = np.array(
        [tuple(values.values())], [("w", "3f4"), ("scale", "i4"), ("m", "f4", (2, 2))]
    )
    for block in (values, record, record[0]):
        out = np.zeros(3, f32)
        kernel[3](block, out)
        assert out.tolist() == [10.5, 20.5, 30.5]
    with pytest.raises(TypeError, match="U lacks m"):
        kernel[3]({"w": [1, 2, 3], "scale": 1}, out)
    with pytest.raises(TypeError, match="U has no member 'scael'; did you mean 'scale'"):
        kernel[3]({**values, "scael": 1}, out)
    with pytest.raises(ValueError, match=r"U\.w has shape \(3,\), not \(2,\)"):
        kernel[3]({**values, "w": [1, 2]}, out)


def test_a_written_dict_gets_its_results(build):
    kernel = build(
        shader(
            "if (i < data.length()) { data[i] *= 2; atomicAdd(count, 1); }",
            "layout(binding = 0) buffer B { uint count; float data[]; };",
        )
    )
    block = {"count": 10, "data": np.ones(3, f32)}
    kernel[3](block)
    assert (block["count"], block["data"].tolist()) == (13, [2, 2, 2])


def test_push_constants_may_be_vectors_and_arrays(build):
    kernel = build(
        shader(
            "o[0] = flag ? v.z + steps[1] + last : 0;",
            f"layout(push_constant) uniform P {{ bool flag; vec3 v; int steps[2]; float last; }}; {OUT}",
        )
    )
    out = np.zeros(1, f32)
    kernel[1](out, True, (0, 0, 0.5), np.array([0, -20]), 100)
    assert out[0] == 80.5


def test_a_binding_seen_as_several_types_takes_any(build):
    kernel = build(
        shader(
            "u[1] = floatBitsToUint(f[0] * 2);",
            "layout(binding = 0) buffer F { float f[]; }; layout(binding = 0) buffer U { uint u[]; };",
            size="1",
        )
    )
    a = np.array([3, 0], f32)
    kernel[1](a)
    assert a[1] == 6
    a[0] = 4
    kernel[1](u=a.view(np.uint32))
    assert a[1] == 8
    with pytest.raises(TypeError, match="takes uint32 or float32, not int32"):
        kernel[1](a.view(np.int32))


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("layout(binding = 0) uniform sampler2DMS picture;", r"a multisampled image \(picture\)"),
        (
            "layout(binding = 0) buffer B { int x; } one; layout(binding = 0) uniform sampler other;",
            r"several kinds of resource on one binding \(one/other\)",
        ),
        (
            "layout(constant_id = 0) const int N = 2; layout(push_constant) uniform P { int x[N]; };",
            "a push constant whose length is a specialization constant",
        ),
    ],
)
def test_what_cannot_be_bound_is_rejected_by_name(build, declaration, message):
    with pytest.raises(spv.Error, match=message):
        build(shader("", declaration))[1]


def test_an_array_that_specialization_sizes_must_be_that_large(build):
    declarations = (
        "layout(constant_id = 0) const int N = 2; layout(binding = 0) buffer X { float x[2 * N]; };"
    )
    kernel, x = build(shader("x[i] = 7;", declarations, size="1")), np.zeros(4, f32)
    kernel[4](x)
    assert x.tolist() == [7] * 4
    with pytest.raises(ValueError, match="x needs at least 800 bytes, not 16"):
        kernel.specialize(N=100)[200](x)


def test_every_views_fixed_part_must_be_there(build):
    declarations = (
        "layout(binding = 0) buffer F { float f[]; }; layout(binding = 0) buffer H { float h[8]; };"
    )
    with pytest.raises(ValueError, match="needs at least 32 bytes, not 8"):
        build(shader("f[0] = h[7];", declarations))[1](np.zeros(2, f32))


def test_padded_matrices_are_taken_as_they_are(build):
    kernel = build(shader("m[1][2] = vec3(1);", "layout(binding = 0) buffer M { mat3 m[]; };"))
    for shape, place in [((2, 3, 4), spv.to_device), ((2, 3, 3), np.copy)]:
        m = place(np.zeros(shape, f32))
        kernel[1](m)
        assert np.argwhere(np.asarray(m)).tolist() == [[1, 2, 0], [1, 2, 1], [1, 2, 2]]


def test_members_that_are_written_must_not_overlap(build):
    kernel, x = (
        build(shader("p[0] = 1;", "layout(binding = 0) buffer B { float p[2], q[2]; };")),
        np.zeros(2, f32),
    )
    with pytest.raises(ValueError, match="overlap"):
        kernel[1]({"p": x, "q": x})
