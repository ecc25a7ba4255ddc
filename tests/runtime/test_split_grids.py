import numpy as np
import pytest

import spvbuild as spv
from tests.support.projects import filling, shader

BUFFER = "layout(binding = 0) buffer A { uint a[]; };"
FULL = "layout(push_constant) uniform P { uint full[32]; };"
WHERE_AM_I = """
uvec3 g = gl_GlobalInvocationID, size = gl_NumWorkGroups * gl_WorkGroupSize;
uint at = 4 * ((g.z * size.y + g.y) * size.x + g.x);
atomicAdd(a[at], 1);
for (int axis = 0; axis < 3; axis++) a[at + 1 + axis] = gl_WorkGroupID[axis] * 100 + gl_NumWorkGroups[axis];
"""


def test_more_workgroups_than_the_device_takes_each_run_once(build, device):
    if device.limits.groups[0] > 1 << 20:
        pytest.skip("the grid would not fit in memory; the device of least limits covers it")
    count = device.limits.groups[0] * 2 + 5
    kernel = build(shader("atomicAdd(a[i], gl_NumWorkGroups.x + gl_WorkGroupID.x);", size="2"))
    a = spv.zeros(2 * count, np.uint32)
    assert not kernel[2 * count].plan(a).checked
    for _ in range(2):
        kernel[2 * count](a)
    np.testing.assert_array_equal(a, 2 * (count + np.arange(2 * count) // 2))


@pytest.mark.parametrize("push", ["", FULL], ids=["pushed", "no room to push"])
def test_every_axis_is_split(build, tiny, push):
    kernel = build(shader(WHERE_AM_I, BUFFER + push, size="2, local_size_y = 3"))
    for groups in [(7, 5, 3), (2, 2, 2), (4, 1, 1), (7, 5, 3), (1, 1, 5)]:
        shape = (groups[2], groups[1] * 3, groups[0] * 2)
        a = spv.zeros((*shape, 4), np.uint32)
        kernel.groups(*groups)(a, *[[0] * 32] * bool(push))
        z, y, x = np.indices(shape)
        ids = np.stack([x // 2, y // 3, z], axis=-1)
        np.testing.assert_array_equal(a.numpy()[..., 0], 1)
        np.testing.assert_array_equal(a.numpy()[..., 1:], ids * 100 + groups)


@pytest.mark.parametrize("push", ["", FULL], ids=["pushed", "no room to push"])
def test_a_fault_in_a_later_dispatch_has_its_true_index(build, tiny, push):
    kernel = build(shader("a[i] = 1;", BUFFER + push, size="8"))
    a = spv.zeros(50, np.uint32)
    kernel[200](a, *[[0] * 32] * bool(push))
    with pytest.raises(spv.OutOfBounds, match=r"a\[50\] is outside its 50"):
        spv.synchronize()
    assert a.numpy().all()


def test_push_constants_that_are_never_read_do_not_move_the_implicit_ones(build, tiny):
    unused = "layout(push_constant) uniform P { uint n; vec4 v; };"
    a = np.zeros(300, np.uint32)
    build(shader("if (i < a.length()) a[i] = i;", BUFFER + unused))[300](a, 7, [1, 2, 3, 4])
    assert a.tolist() == list(range(300))


def test_a_split_launch_is_recorded_and_timed(build, tiny):
    kernel, a = build(filling("a[i] + i")), spv.zeros(1000, np.uint32)
    with spv.record() as steps:
        kernel[1000](a)
    steps.run()
    assert spv.device_time(kernel[1000], a) > 0
    assert a.numpy().tolist() == list(range(0, 2000, 2))


def test_a_grid_that_is_empty_along_another_axis_runs_nothing(build, tiny):
    a = np.zeros(4, np.uint32)
    build(shader(WHERE_AM_I, BUFFER, size="2, local_size_y = 3")).groups(9, 0)(a)
    assert not a.any()


@pytest.mark.parametrize("bounds", ["zero", "off"])
def test_a_shader_without_implicit_arguments_rejects_with_both_numbers(build, tiny, bounds):
    with pytest.raises(ValueError, match=r'4 workgroups along x, and .* takes 2; .*"raise"'):
        build(shader("a[i] = 1;"), f'bounds = "{bounds}"')[256](np.zeros(256, np.uint32))
