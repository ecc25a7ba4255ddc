"""Refuses a module that needs more than the device has, before the driver can see it."""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING

from spvbuild.artifact.manifest import Resource
from spvbuild.errors import DeviceError, MissingFeatures
from spvbuild.runtime.device.float_controls import with_float_controls
from spvbuild.runtime.device.interface import Shader
from spvbuild.runtime.device.subgroups import uses_matrices
from spvbuild.runtime.vulkan.api import vk
from spvbuild.runtime.vulkan.subgroups import lacking_for_subgroups

if TYPE_CHECKING:
    from spvbuild.runtime.vulkan.device import VulkanDevice

_KINDS = {
    "storage": (vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, "StorageBuffer"),
    "uniform": (vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, "UniformBuffer"),
    "storage image": (vk.VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, "StorageImage"),
    "sampled image": (vk.VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE, "SampledImage"),
    "combined image": (vk.VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER, "SampledImage", "Sampler"),
    "sampler": (vk.VK_DESCRIPTOR_TYPE_SAMPLER, "Sampler"),
}
"""Each with its descriptor type, and the limits that it counts towards."""
_TEXEL_BUFFERS = {
    "storage image": vk.VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER,
    "sampled image": vk.VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER,
}
_HIGHEST_BINDING = 0xFFFF
"""Vulkan sets no limit, but drivers make a table with a row for every number up to it."""


def descriptor_type(resource: Resource) -> int:
    is_texel_buffer = resource.image[:1] == ("buffer",)
    return int(_TEXEL_BUFFERS[resource.kind] if is_texel_buffer else _KINDS[resource.kind][0])


def require_what_it_needs(shader: Shader, device: VulkanDevice) -> None:
    kinds = {(r.set, r.binding, descriptor_type(r)) for r in shader.entry.resources}
    if len({kind[:2] for kind in kinds}) < len(kinds):
        raise DeviceError(f"{shader.name} has several kinds of resource on one binding")
    if missing := unmet_requirements(shader, device):
        raise MissingFeatures(shader.name, device.name, missing, _way_out(shader, device))


def unmet_requirements(shader: Shader, device: VulkanDevice) -> list[str]:
    """What the shader needs and the device does not have, by its name in Vulkan."""
    binary = with_float_controls(shader._replace(spirv=b""), device).binary
    missing = device.logical.features.lacking(binary) + _past_limits(shader, device)
    missing += [name for names in shader.entry.features for name in names if not device.has(name)]
    if uses_matrices(shader) and device.has("cooperativeMatrix"):
        missing += _lacking_for_matrices(shader, device)
    return missing + lacking_for_subgroups(shader, device)


def _way_out(shader: Shader, device: VulkanDevice) -> str:
    buffers = sum(resource.kind == "storage" for resource in shader.entry.resources)
    most = device.physical.limits.maxPerStageDescriptorStorageBuffers
    if not shader.launch.buffers or buffers != most + 1:
        return ""
    return (
        ". One of those buffers is for reporting faults; put two arrays in one,"
        ' or build it with bounds = "zero"'
    )


def _past_limits(shader: Shader, device: VulkanDevice) -> list[str]:
    limits, entry = device.physical.limits, shader.entry
    counts = Counter(name for resource in entry.resources for name in _KINDS[resource.kind][1:])
    needs = [
        ("maxPushConstantsSize", shader.push_bytes),
        ("maxBoundDescriptorSets", max((r.set + 1 for r in entry.resources), default=0)),
        *((f"maxPerStageDescriptor{name}s", count) for name, count in counts.items()),
        ("maxPerStageResources", counts.total() - counts["Sampler"]),
        ("maxComputeSharedMemorySize", entry.shared_bytes),
        ("maxComputeWorkGroupInvocations", math.prod(entry.workgroup)),
    ]
    missing = [
        f"{name} of {need}, not {has}"
        for name, need in needs
        if need > (has := getattr(limits, name))
    ]
    if (highest := max((r.binding for r in entry.resources), default=0)) > _HIGHEST_BINDING:
        missing.append(f"binding {highest}, past {_HIGHEST_BINDING}")
    if any(map(int.__gt__, entry.workgroup, sizes := list(limits.maxComputeWorkGroupSize))):
        missing.append(f"maxComputeWorkGroupSize of {entry.workgroup}, not {sizes}")
    return missing


def _lacking_for_matrices(shader: Shader, device: VulkanDevice) -> list[str]:
    from spvbuild.runtime.vulkan.matrices import matrices_in

    function = shader.entry.function
    needed = function.matrices if function else matrices_in(shader.spirv, shader.constants)
    if not (absent := [name for name in needed if not device.has(name)]):
        return []
    offered = sorted(name for name in device.logical.features.names if " by " in name)
    return [f"{absent[-1]}, and it has {'; '.join(offered)}"]
