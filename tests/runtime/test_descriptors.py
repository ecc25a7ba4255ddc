"""Arrays of buffers, several sets and several entry points."""

import numpy as np
import pytest

import spvbuild as spv
from tests.runtime import weak
from tests.support.modules import compute_module
from tests.support.projects import shader

f32 = np.float32
THREE = "layout(binding = 0) buffer B { float x[]; } b[3];"
PLACES = pytest.mark.parametrize("place", [np.copy, spv.to_device], ids=["host", "device"])


@pytest.fixture
def add(build):
    return build(shader("if (i < b[2].x.length()) b[2].x[i] = b[0].x[i] + b[1].x[i];", THREE))


@PLACES
def test_an_array_of_buffers_takes_a_list(add, device, place):
    x, out = place(np.arange(70, dtype=f32)), place(np.zeros(70, f32))
    for _ in range(2):
        add[70]([x, x, out])
        add[70](b=(x, out, x))
    np.testing.assert_array_equal(x, 9 * np.arange(70))


def test_each_buffer_in_an_array_has_its_own_length(add, device):
    long, short = np.ones(9, f32), np.ones(4, f32)
    with pytest.raises(spv.OutOfBounds, match=r"\[4\] is outside its 4"):
        add[9]([long, short, long.copy()])
    with pytest.raises(spv.OutOfBounds, match=r"\[0\] is outside its 0"):
        add[9]([short[:0], long, long.copy()])


def test_a_wrong_list_is_named(add):
    x = np.ones(4, f32)
    with pytest.raises(TypeError, match="b takes a list of 3, not an array of float32"):
        add[4](x)
    with pytest.raises(ValueError, match="b takes a list of 3, not of 2"):
        add[4]([x, x])
    with pytest.raises(TypeError, match=r"b\[1\] takes float32, not float64"):
        add[4]([x, np.ones(4), x])


def test_a_buffer_is_chosen_as_the_shader_runs(build, device):
    declarations = """layout(constant_id = 0) const int N = 1;
        layout(set = 1, binding = 2) uniform U { float scale; } u[N];
        layout(set = 3, binding = 0) buffer B { float x[]; } b[2];
        layout(push_constant) uniform P { int n; };"""
    kernel = build(shader("b[n].x[0] = u[n].scale;", declarations, size="1")).specialize(N=2)
    scales, x, y = [{"scale": 2}, {"scale": 3}], np.zeros(1, f32), np.zeros(1, f32)
    if not device.has("shaderStorageBufferArrayDynamicIndexing"):
        with pytest.raises(spv.Error, match="shaderStorageBufferArrayDynamicIndexing"):
            kernel[1](scales, [x, y], 1)
        return
    kernel[1](scales, [x, y], 1)
    assert (x[0], y[0]) == (0, 3)
    with pytest.raises(spv.OutOfBounds, match=r"\[2\] is outside its 2"):
        kernel[1](scales, [x, y], 2)
    with pytest.raises(ValueError, match=r"b\[0\] and b\[1\] are both written"):
        kernel[1](scales, [x, x], 0)


def test_each_entry_point_runs_by_its_name(build, device):
    text = compute_module("OpStore %at0 %c1").replace(
        "OpExecutionMode",
        'OpEntryPoint GLCompute %other "other" OpExecutionMode %other LocalSize 1 1 1 OpExecutionMode',
    )
    text += """%other = OpFunction %void None %procedure  %start = OpLabel
        %second = OpAccessChain %to_u32 %buffer %c0 %c1  OpStore %second %c7  OpReturn  OpFunctionEnd"""
    a = np.zeros(4, np.uint32)
    for entry in ("main", "other"):
        build(text, name="k.spvasm", entry=entry)[1](a)
    assert a.tolist() == [1, 7, 0, 0]


def test_a_guarded_kernel_that_lacks_one_buffer_is_told_why(build):
    declarations = "layout(binding = 0) buffer B { int x[]; } b[4];"
    kernel = build(shader("b[0].x[b[1].x[0]] = 1;", declarations))
    with weak.in_use("least limits"), pytest.raises(spv.Error, match="for reporting faults; put"):
        kernel[1]([np.zeros(1, np.int32) for _ in range(4)])


def test_more_buffers_than_the_device_binds_are_rejected_with_both_numbers(build, device):
    kernel = build(shader("b[0].x = 1;", "layout(binding = 0) buffer B { int x; } b[5];"))
    buffers = [np.zeros(1, np.int32) for _ in range(5)]
    if device.physical.limits.maxPerStageDescriptorStorageBuffers > 4:
        kernel[1](buffers)
        assert buffers[0] == 1
    else:
        with pytest.raises(spv.Error, match="maxPerStageDescriptorStorageBuffers of 5, not 4"):
            kernel[1](buffers)
