"""Kernels on a device that reports 32 lanes, and runs 8 unless it is asked for more."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from spvbuild.artifact.launch import Launch
from spvbuild.runtime.vulkan import pipeline
from spvbuild.runtime.vulkan.requirements import missing_for_subgroups, subgroup_request
from tests.runtime import weak
from tests.support.posing import posing_as
from tests.support.projects import shader
from tests.support.python_kernels import kernel_text, module_from

BODY = """
    total = 0
    for at in range(lane_id, len(values), subgroup_size):
        total += values[at]
    out[0, local_id.flat] = subgroup_sum(total)
    out[1, local_id.flat] = subgroup_id * subgroup_size + lane_id
    out[2, local_id.flat] = subgroup_size
"""


def launch(folder, workgroup):
    text = kernel_text("values: Array[i32], out: Array2D[i32]", BODY, f"workgroup={workgroup}")
    out = np.zeros((3, np.prod(workgroup)), "i4")
    module_from(text, folder).k.groups(1)(np.arange(100, dtype="i4"), out)
    return out


@pytest.mark.parametrize(
    ("workgroup", "lacking", "size"),
    [
        (64, (), 32),
        (64, ("computeFullSubgroups",), 8),
        ((8, 8), (), 8),
        (48, (), 8),
        (16, (), 8),
        (44, (), 8),
    ],
)
def test_a_python_kernel_is_told_the_size_that_it_runs_with(tmp_path, workgroup, lacking, size):
    with posing_as(lacking=lacking, pessimistic=True):
        sums, places, sizes = launch(tmp_path, workgroup)
    assert set(sizes) == {size}
    assert set(sums[: len(sums) // size * size]) == {sum(range(100))}
    assert places.tolist() == list(range(len(places)))


@pytest.mark.parametrize("workgroup", [1, 7, 33, 48, (5, 20)])
def test_a_device_that_runs_what_it_reports_keeps_its_size(tmp_path, workgroup):
    with posing_as(lacking=("computeFullSubgroups",)):
        assert set(launch(tmp_path, workgroup)[2]) == {32}


@pytest.mark.vulkan
@pytest.mark.needs("computeFullSubgroups")
def test_the_driver_is_asked_for_python_kernels_and_not_for_shaders(tmp_path, build):
    extension = "#extension GL_KHR_shader_subgroup_basic : require\n"
    buffer = "layout(binding = 0) buffer A { uint a[]; };"
    glsl = build(shader("a[i] = gl_SubgroupSize;", extension + buffer, size=128))
    stage = mock.patch.object(
        pipeline.vk,
        "VkPipelineShaderStageCreateInfo",
        wraps=pipeline.vk.VkPipelineShaderStageCreateInfo,
    )
    with weak.in_use(weak.new_device()) as device, stage as made:
        sums, _, sizes = launch(tmp_path, 128)
        launch(tmp_path, device.subgroup_size + 1)
        glsl[128](np.zeros(128, "u4"))
    assert (set(sums), set(sizes)) == ({sum(range(100))}, {device.subgroup_size})
    assert [call.kwargs["flags"] for call in made.call_args_list][-3:] == [2, 0, 0]


def gpu(size, least, stages=0x20, features=("computeFullSubgroups", "subgroupSizeControl")):
    control = SimpleNamespace(
        requiredSubgroupSizeStages=stages,
        minSubgroupSize=least,
        maxSubgroupSize=size,
        maxComputeWorkgroupSubgroups=8,
    )
    physical = SimpleNamespace(properties=lambda _: control)
    return SimpleNamespace(subgroup_size=size, has=features.__contains__, physical=physical)


INTEL, AMD, APPLE, OLD = gpu(32, 8), gpu(64, 32), gpu(32, 4, stages=0), gpu(32, 8, features=())
NOT_WHOLE = "a workgroup of whole subgroups of 64 along x"


@pytest.mark.parametrize(
    ("device", "kind", "version", "workgroup", "asked", "lacking"),
    [
        (INTEL, "python", 3, (64,), (True, 0), None),
        (INTEL, "python", 3, (8, 8), (False, 32), None),
        (INTEL, "python", 3, (24, 24), (False, 0), None),
        (APPLE, "python", 3, (48,), (False, 0), None),
        (OLD, "python", 3, (64,), (False, 0), None),
        (INTEL, "matrices", 3, (64,), (True, 0), None),
        (INTEL, "matrices", 6, (64,), (True, 32), None),
        (AMD, "matrices", 6, (32, 4), (True, 32), None),
        (AMD, "matrices", 3, (16, 4), (False, 64), NOT_WHOLE),
        (OLD, "matrices", 3, (64,), (False, 0), "computeFullSubgroups"),
        (INTEL, "schedule", 6, (128,), (True, 32), None),
        (APPLE, "schedule", 3, (128,), (True, 0), None),
        (APPLE, "schedule", 6, (128,), (True, 0), "subgroupSizeControl"),
        (OLD, "schedule", 3, (128,), (False, 0), "computeFullSubgroups"),
    ],
)
def test_a_pipeline_asks_only_what_vulkan_allows(device, kind, version, workgroup, asked, lacking):
    capability = "CooperativeMatrixKHR" if kind == "matrices" else "GroupNonUniform"
    module = SimpleNamespace(
        binary=SimpleNamespace(version=(1, version), capabilities=(capability,)),
        entry=SimpleNamespace(workgroup=workgroup, function=kind == "python"),
        launch=Launch(full_subgroups=kind == "schedule"),
    )
    assert subgroup_request(module, device) == asked
    assert missing_for_subgroups(module, device) == [lacking] * bool(lacking)
