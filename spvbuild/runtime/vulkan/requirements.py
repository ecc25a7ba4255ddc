"""Checks a module's requirements against the device, before the driver can see the module."""

from __future__ import annotations

import math
from collections import Counter

from spvbuild.artifact.manifest import Resource
from spvbuild.errors import DeviceError, MissingFeatures
from spvbuild.runtime.device.float_controls import with_float_controls
from spvbuild.runtime.device.interface import Shader
from spvbuild.runtime.device.subgroups import SubgroupRequest, request, uses_matrices
from spvbuild.runtime.vulkan.api import vk
from spvbuild.runtime.vulkan.logical import VulkanDeviceBase
from spvbuild.runtime.vulkan.matrices import matrices_in

_KINDS = {
    "storage": (vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, "StorageBuffer"),
    "uniform": (vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, "UniformBuffer"),
    "storage image": (vk.VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, "StorageImage"),
    "sampled image": (vk.VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE, "SampledImage"),
    "combined image": (vk.VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER, "SampledImage", "Sampler"),
    "sampler": (vk.VK_DESCRIPTOR_TYPE_SAMPLER, "Sampler"),
}
"""For each kind of resource, its descriptor type and the limits that it counts towards."""
_TEXEL_BUFFERS = {
    "storage image": vk.VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER,
    "sampled image": vk.VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER,
}
_SIZE_MAY_VARY = (1, 6)
"""From this SPIR-V version on, full subgroups need not have the reported size."""
_MAX_BINDING = 0xFFFF
"""Vulkan sets no limit, but drivers make a table with a row for every number up to it."""


def descriptor_type(resource: Resource) -> int:
    """Return a resource's `VkDescriptorType`."""
    is_texel_buffer = resource.image[:1] == ("buffer",)
    return int(_TEXEL_BUFFERS[resource.kind] if is_texel_buffer else _KINDS[resource.kind][0])


def check_requirements(shader: Shader, device: VulkanDeviceBase) -> None:
    """Raise an error that names what a shader needs and the device does not have."""
    kinds = {(r.set, r.binding, descriptor_type(r)) for r in shader.entry.resources}
    if len({kind[:2] for kind in kinds}) < len(kinds):
        raise DeviceError(f"{shader.name} has several kinds of resource on one binding")
    if missing := unmet_requirements(shader, device):
        raise MissingFeatures(shader.name, device.name, missing, _advice(shader, device))


def unmet_requirements(shader: Shader, device: VulkanDeviceBase) -> list[str]:
    """Return the Vulkan names of what a shader needs and the device does not have."""
    binary = with_float_controls(shader._replace(spirv=b""), device).binary
    missing = device.logical.features.missing_for(binary) + _exceeded_limits(shader, device)
    missing += [name for names in shader.entry.features for name in names if not device.has(name)]
    if uses_matrices(shader) and device.has("cooperativeMatrix"):
        missing += _missing_for_matrices(shader, device)
    return missing + missing_for_subgroups(shader, device)


def _advice(shader: Shader, device: VulkanDeviceBase) -> str:
    buffers = sum(resource.kind == "storage" for resource in shader.entry.resources)
    limit = device.physical.limits.maxPerStageDescriptorStorageBuffers
    if not shader.launch.buffers or buffers != limit + 1:
        return ""
    return (
        ". One of those buffers is for reporting faults; put two arrays in one,"
        ' or build it with bounds = "zero"'
    )


def _exceeded_limits(shader: Shader, device: VulkanDeviceBase) -> list[str]:
    limits, entry = device.physical.limits, shader.entry
    counts = Counter(name for resource in entry.resources for name in _KINDS[resource.kind][1:])
    needed = [
        ("maxPushConstantsSize", shader.push_bytes),
        ("maxBoundDescriptorSets", max((r.set + 1 for r in entry.resources), default=0)),
        *((f"maxPerStageDescriptor{name}s", count) for name, count in counts.items()),
        ("maxPerStageResources", counts.total() - counts["Sampler"]),
        ("maxComputeSharedMemorySize", entry.shared_bytes),
        ("maxComputeWorkGroupInvocations", math.prod(entry.workgroup)),
    ]
    missing = [
        f"{name} of {need}, not {has}"
        for name, need in needed
        if need > (has := getattr(limits, name))
    ]
    if (highest := max((r.binding for r in entry.resources), default=0)) > _MAX_BINDING:
        missing.append(f"binding {highest}, past {_MAX_BINDING}")
    if any(map(int.__gt__, entry.workgroup, sizes := list(limits.maxComputeWorkGroupSize))):
        missing.append(f"maxComputeWorkGroupSize of {entry.workgroup}, not {sizes}")
    return missing


def _missing_for_matrices(shader: Shader, device: VulkanDeviceBase) -> list[str]:
    function = shader.entry.function
    needed = function.matrices if function else matrices_in(shader.spirv, shader.constants)
    if not (absent := [name for name in needed if not device.has(name)]):
        return []
    offered = sorted(name for name in device.logical.features.names if " by " in name)
    return [f"{absent[-1]}, and it has {'; '.join(offered)}"]


def subgroup_request(shader: Shader, device: VulkanDeviceBase) -> SubgroupRequest:
    """Fit what a shader asks of its subgroups to the device's subgroup size control."""
    full, size = request(shader, device)
    if not size or (full and shader.binary.version < _SIZE_MAY_VARY):
        return SubgroupRequest(full)
    if not full and uses_matrices(shader) and not shader.launch.full_subgroups:
        # AMD's GPUs report 64 lanes, and many shaders are written for their other size, 32.
        smaller = math.gcd(size, shader.entry.workgroup[0])
        if device.has("computeFullSubgroups") and _can_require(smaller, shader, device):
            return SubgroupRequest(True, smaller)
    return SubgroupRequest(full, size if _can_require(size, shader, device) else 0)


def missing_for_subgroups(shader: Shader, device: VulkanDeviceBase) -> list[str]:
    """Return what is missing for the full subgroups of a schedule or cooperative matrices."""
    if not (shader.launch.full_subgroups or uses_matrices(shader)):
        return []
    if not device.has("computeFullSubgroups"):
        return ["computeFullSubgroups"]
    full, size = subgroup_request(shader, device)
    if not full:
        return [f"a workgroup of whole subgroups of {device.subgroup_size} along x"]
    may_vary = not size and shader.binary.version >= _SIZE_MAY_VARY
    return ["subgroupSizeControl"] * (may_vary and shader.launch.full_subgroups)


def _can_require(size: int, shader: Shader, device: VulkanDeviceBase) -> bool:
    if not device.has("subgroupSizeControl"):
        return False
    control = device.physical.properties("VkPhysicalDeviceSubgroupSizeControlProperties")
    return bool(
        control.requiredSubgroupSizeStages & vk.VK_SHADER_STAGE_COMPUTE_BIT
        and control.minSubgroupSize <= size <= control.maxSubgroupSize
        and math.prod(shader.entry.workgroup) <= size * control.maxComputeWorkgroupSubgroups
    )
