import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import spvbuild as spv
from spvbuild.runtime.vulkan.pipeline import VulkanPipeline
from tests.support.projects import shader

f32 = np.float32
ONES = np.ones(4, f32)
VIEWS = [np.s_[::2], np.s_[::-1], np.s_[1:4, 2:5], np.s_[3], np.s_[:, 1], np.s_[2:]]
pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize("place", [np.copy, spv.to_device], ids=["host", "device"])
def test_views_are_read_and_written_through(saxpy, device, place):
    values = np.arange(42, dtype=f32).reshape(6, 7)
    for view in VIEWS:
        x, y, expected = place(values), place(values), values.copy()
        saxpy[values[view].size](x[view], y[view], 2)
        expected[view] *= 3
        np.testing.assert_array_equal(y, expected)


def test_a_transpose_is_taken_in_its_own_order(saxpy, device):
    y = np.zeros((2, 3), f32)
    saxpy[6](np.arange(6, dtype=">f4"), y.T, 1)
    assert y.T.ravel().tolist() == [0, 1, 2, 3, 4, 5]


def test_elements_that_are_not_written_keep_their_values(build, device):
    kernel = build(shader("a[1] = 1;", "layout(binding = 0) writeonly buffer A { int a[]; };"))
    out = np.full(3, 5, np.int32)
    kernel[1](out)
    assert out.tolist() == [5, 1, 5]


@pytest.mark.parametrize("place", [np.copy, spv.to_device], ids=["host", "device"])
def test_an_input_that_overlaps_an_output_is_read_as_it_was(shift, device, place):
    values = np.arange(5000, dtype=np.int32)
    a = place(values)
    for _ in range(2):
        shift[5000](a, a)
    np.testing.assert_array_equal(a, (values - 2).clip(0))


@pytest.mark.parametrize("place", [np.copy, spv.to_device], ids=["host", "device"])
def test_outputs_may_interleave_but_not_overlap(build, place):
    kernel = build(
        shader(
            "if (i < p.length()) { p[i] = 1; q[i] = 2; }",
            "layout(binding = 0) buffer P { float p[]; }; layout(binding = 1) buffer Q { float q[]; };",
        )
    )
    a = place(np.zeros(4, f32))
    kernel[2](a[::2], a[1::2])
    assert np.asarray(a).tolist() == [1, 2, 1, 2]
    with pytest.raises(ValueError, match="p and q are both written, and they overlap"):
        kernel[2](a[:2], a[1:3])


@pytest.mark.parametrize("bounds", ["raise", "off"])
@pytest.mark.parametrize(("glsl", "dtype"), [("float", f32), ("uint8_t", np.uint8)])
def test_a_shader_sees_each_arrays_own_length(build, device, glsl, dtype, bounds):
    declarations = f"""#extension GL_EXT_shader_8bit_storage : require
        layout(binding = 0) buffer A {{ {glsl} a[]; }}; layout(binding = 1) buffer N {{ int n; }};"""
    # Newer validation layers see a hazard in a buffer that is only measured.
    code = "n = n < 0 ? int(a[0]) : a.length();"
    kernel = build(shader(code, declarations), f'bounds = "{bounds}"')
    n, has_bytes = np.zeros((), np.int32), device.has("storageBuffer8BitAccess")
    for length in (60, 3, 1, 0):
        if (length, dtype, bounds) != (0, np.uint8, "off") and not (dtype is f32 or has_bytes):
            with pytest.raises(spv.Error, match="it needs storageBuffer8BitAccess"):
                kernel[1](np.zeros(length, dtype), n)
        elif (length, dtype, bounds) == (0, np.uint8, "off"):
            with pytest.raises(ValueError, match="a is empty"):
                kernel[1](np.zeros(0, dtype), n)
        else:
            kernel[1](np.zeros(length, dtype), n)
            assert n == length


@pytest.mark.parametrize(("glsl", "dtype", "length"), [("uint", "u4", 0), ("uint16_t", "u2", 3)])
def test_a_driver_that_rounds_a_binding_up_spoils_no_neighbour(
    build, device, monkeypatch, glsl, dtype, length
):
    """As RADV does, to whole words."""
    bind = VulkanPipeline.bind

    def rounding(self, sizes, groups):
        return bind(self, tuple(-(-(size or 1) // 4) * 4 for size in sizes), groups)

    if dtype == "u2" and not device.has("storageBuffer16BitAccess"):
        return
    monkeypatch.setattr(VulkanPipeline, "bind", rounding)
    declarations = f"""#extension GL_EXT_shader_16bit_storage : require
        layout(binding = 0) buffer A {{ {glsl} a[]; }};"""
    kernel = build(shader(f"a[i] = {glsl}(7);", declarations), 'bounds = "zero"')
    kernel[64](spv.zeros(length, dtype))  # The next array gets its memory.
    a = spv.zeros(5, dtype)
    kernel[64](a[:length])
    assert a.numpy().tolist() == [7] * length + [0] * (5 - length)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "message"),
    [
        ((ONES, np.ones(4), 1), {}, TypeError, "y takes float32, not float64"),
        (([1.0], ONES, 1), {}, TypeError, "x takes a NumPy array or a DeviceArray, not list"),
        ((ONES, read_only(ONES.copy()), 1), {}, ValueError, "y is written.*read-only"),
        ((ONES, ONES.astype(">f4"), 1), {}, ValueError, "y is written.*byte order"),
        (
            (ONES, sliding_window_view(ONES, 2, writeable=True), 1),
            {},
            ValueError,
            "y is written.*share memory",
        ),
        ((ONES, ONES, "2"), {}, TypeError, "a takes float32, not str"),
        ((ONES, ONES, None), {}, TypeError, "a takes float32, not NoneType"),
        ((ONES, ONES, 1e40), {}, ValueError, "a takes float32, and 1e\\+40 does not fit"),
        ((ONES, ONES, ONES), {}, ValueError, "a has shape"),
        ((ONES, ONES), {}, TypeError, r"\(x, y, a\) is missing 'a'"),
        ((ONES, ONES, 1, 2), {}, TypeError, "takes 3 arguments, not 4"),
        ((ONES, ONES), {"alpha": 1}, TypeError, "no parameter 'alpha'"),
        ((ONES, ONES), {"x": ONES}, TypeError, "got 'x' twice"),
    ],
)
def test_a_wrong_argument_is_named(saxpy, args, kwargs, error, message):
    with pytest.raises(error, match=message) as caught:
        saxpy[4](*args, **kwargs)
    assert isinstance(caught.value, spv.Error)
    assert ONES.tolist() == [1, 1, 1, 1]


def test_a_wrong_scalar_is_rejected_on_a_repeated_launch_too(build):
    kernel = build(
        shader(
            "a[0] = n;",
            "layout(binding = 0) buffer A { uint a[]; };"
            "layout(push_constant) uniform P { uint n; };",
        )
    )
    a = spv.zeros(1, np.uint32)
    kernel[1](a, np.int64(4294967295))
    for wrong, error in [(-1, ValueError), (1 << 32, ValueError), (2.0, TypeError), (a, TypeError)]:
        with pytest.raises(error, match="n takes uint32"):
            kernel[1](a, wrong)
    assert a[0] == 4294967295


def test_an_array_past_the_devices_limit_is_rejected_with_both_numbers(saxpy, device):
    limit = device.limits.buffer_bytes["storage"]
    count = limit // 4 + 1
    with pytest.raises(ValueError, match=f"x has {4 * count} bytes.*can have {limit}"):
        saxpy[1](np.broadcast_to(f32(1), count), ONES.copy(), 1)


@pytest.mark.parametrize("offset", [1, 3, 63, 64, 65])
def test_a_slice_at_any_offset_is_read_and_written(saxpy, offset):
    x, y = np.arange(200, dtype=f32), np.ones(200, f32)
    on_device = spv.to_device(x), spv.to_device(y)
    for _ in range(2):
        saxpy[70](on_device[0][offset + 1 :], on_device[1][offset : offset + 70], 2)
    y[offset : offset + 70] += 4 * x[offset + 1 : offset + 71]
    np.testing.assert_array_equal(on_device[1], y)
