"""Compute pipelines."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from spvbuild.artifact.manifest import BUFFERS
from spvbuild.runtime.device.finalizers import run_cleanups
from spvbuild.runtime.device.float_controls import with_float_controls
from spvbuild.runtime.device.interface import Binding, Pipeline, Shader
from spvbuild.runtime.vulkan.allocator import Slot
from spvbuild.runtime.vulkan.api import ffi, lib, vk, vulkan_errors
from spvbuild.runtime.vulkan.binding import VulkanBinding
from spvbuild.runtime.vulkan.descriptors import DescriptorPool
from spvbuild.runtime.vulkan.images import describe
from spvbuild.runtime.vulkan.launch_classes import LaunchClasses
from spvbuild.runtime.vulkan.logical import Handles, VulkanDeviceBase
from spvbuild.runtime.vulkan.queue import reentrant
from spvbuild.runtime.vulkan.requirements import check_requirements, subgroup_request

_COMPUTE_STAGE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_FULL_SUBGROUPS = 0x2  # The `vulkan` package has no value for this flag of a shader stage.
_NULL = ffi.NULL


class VulkanPipeline(Pipeline):
    """A compute pipeline with its layout and its descriptor pools."""

    def __init__(self, device: VulkanDeviceBase, shader: Shader) -> None:
        check_requirements(shader, device)
        self.device, self._shader, resources = device, shader, shader.entry.resources
        self.queue, self._handle, owned = device.logical.queue, device.logical.handle, Handles()
        device.logical.discard_after(self, owned)
        self.classes = LaunchClasses(shader)
        # The validation layer takes a write to one element for a write to all.
        self._uses = [(r.kind in BUFFERS, r.written or r.only_written) for r in resources]
        with vulkan_errors(f"{device.name} cannot build a pipeline for {shader.name}"):
            self._new_pool = partial(DescriptorPool, device, shader, owned)
            self._pools = {0: self._new_pool()}
            """By `Encoder.depth`."""
            push = vk.VkPushConstantRange(_COMPUTE_STAGE, 0, shader.push_bytes)
            info = vk.VkPipelineLayoutCreateInfo(
                pSetLayouts=self._pools[0].layouts or None,
                pPushConstantRanges=[push] if shader.push_bytes else None,
            )
            layout = vk.vkCreatePipelineLayout(self._handle, info, None)
            self.layout = owned.add("PipelineLayout", layout)
            self.pipeline = owned.add("Pipeline", self._create(shader))

    @reentrant
    def bind(self, spans: Sequence[Any]) -> Binding:
        reads: list[Slot] = []
        writes: list[Slot] = []
        alive = []
        run_cleanups()
        with self.queue.lock:
            if (pool := self._pools.get(self.queue.encoder.depth)) is None:
                pool = self._pools[self.queue.encoder.depth] = self._new_pool()
            binding = VulkanBinding(self, sets := pool.take(), reads, writes, spans)
            buffers = pool.buffers
            for at, (is_buffer, is_written) in enumerate(self._uses):
                if is_buffer:
                    slot, offset, nbytes = spans[at]
                    # An empty binding is illegal; one byte holds no element of any wider type.
                    buffers[at] = (slot.block.buffer, slot.offset + offset, nbytes or 1)
                else:
                    alive.append(describe(self.device, self._shader, spans, at, sets.writes[at]))
                    slot = spans[at][0] and spans[at][0].slot
                if slot:
                    (writes if is_written else reads).append(slot)
            lib.vkUpdateDescriptorSets(self._handle, len(self._uses), sets.writes, 0, _NULL)
        return binding

    def _create(self, shader: Shader) -> Any:
        spirv = with_float_controls(shader, self.device).spirv
        module_info = vk.VkShaderModuleCreateInfo(codeSize=len(spirv), pCode=spirv)
        entries = [
            vk.VkSpecializationMapEntry(id, 8 * at, len(value))
            for at, (id, value) in enumerate(shader.constants.items())
        ]
        data = ffi.from_buffer(b"".join(value.ljust(8) for value in shader.constants.values()))
        constants = vk.VkSpecializationInfo(
            pMapEntries=entries or None, dataSize=len(data), pData=data
        )
        subgroups = subgroup_request(shader, self.device)
        size = vk.VkPipelineShaderStageRequiredSubgroupSizeCreateInfo(
            requiredSubgroupSize=subgroups.size
        )
        module = vk.vkCreateShaderModule(self._handle, module_info, None)
        try:
            stage = vk.VkPipelineShaderStageCreateInfo(
                pNext=ffi.addressof(size) if subgroups.size else None,
                flags=_FULL_SUBGROUPS * subgroups.full,
                stage=_COMPUTE_STAGE,
                module=module,
                pName=shader.entry.name,
                pSpecializationInfo=constants if entries else None,
            )
            info = vk.VkComputePipelineCreateInfo(stage=stage, layout=self.layout)
            made = ffi.new("VkPipeline[1]")
            vk.vkCreateComputePipelines(self._handle, _NULL, 1, [info], None, made)
            return made[0]
        finally:
            lib.vkDestroyShaderModule(self._handle, module, _NULL)
