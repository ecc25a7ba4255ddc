"""Fits what a pipeline asks of its subgroups to the device's subgroup size control."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from spvbuild.runtime.device.interface import Shader
from spvbuild.runtime.device.subgroups import Request, request, uses_matrices
from spvbuild.runtime.vulkan.api import vk

if TYPE_CHECKING:
    from spvbuild.runtime.vulkan.device import VulkanDevice

_SIZE_MAY_VARY = (1, 6)
"""From this SPIR-V on, full subgroups need not have the reported size."""


def granted(shader: Shader, device: VulkanDevice) -> Request:
    """What the pipeline is made with."""
    full, size = request(shader, device)
    if not size or (full and shader.binary.version < _SIZE_MAY_VARY):
        return Request(full)
    if not full and uses_matrices(shader) and not shader.launch.full_subgroups:
        # AMD's GPUs report 64 lanes, and many shaders are written for their other size, 32.
        smaller = math.gcd(size, shader.entry.workgroup[0])
        if device.has("computeFullSubgroups") and _can_require(smaller, shader, device):
            return Request(True, smaller)
    return Request(full, size if _can_require(size, shader, device) else 0)


def lacking_for_subgroups(shader: Shader, device: VulkanDevice) -> list[str]:
    """Schedules and cooperative matrices cannot do without full subgroups."""
    if not (shader.launch.full_subgroups or uses_matrices(shader)):
        return []
    if not device.has("computeFullSubgroups"):
        return ["computeFullSubgroups"]
    full, size = granted(shader, device)
    if not full:
        return [f"a workgroup of whole subgroups of {device.subgroup_size} along x"]
    may_vary = not size and shader.binary.version >= _SIZE_MAY_VARY
    return ["subgroupSizeControl"] * (may_vary and shader.launch.full_subgroups)


def _can_require(size: int, shader: Shader, device: VulkanDevice) -> bool:
    if not device.has("subgroupSizeControl"):
        return False
    control = device.physical.properties("VkPhysicalDeviceSubgroupSizeControlProperties")
    return bool(
        control.requiredSubgroupSizeStages & vk.VK_SHADER_STAGE_COMPUTE_BIT
        and control.minSubgroupSize <= size <= control.maxSubgroupSize
        and math.prod(shader.entry.workgroup) <= size * control.maxComputeWorkgroupSubgroups
    )
