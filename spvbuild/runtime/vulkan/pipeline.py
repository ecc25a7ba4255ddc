"""Compute pipelines, their descriptor sets, and the recording of one launch."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from spvbuild.artifact.manifest import BUFFERS
from spvbuild.runtime.device import Binding, Groups, Pipeline, Shader
from spvbuild.runtime.vulkan.api import ffi, lib, vk, vulkan_errors
from spvbuild.runtime.vulkan.needs import descriptor_type, require_what_it_needs

if TYPE_CHECKING:
    from spvbuild.runtime.vulkan.device import VulkanDevice
    from spvbuild.runtime.vulkan.memory import Slot

_COMPUTE_STAGE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_COMPUTE = vk.VK_PIPELINE_BIND_POINT_COMPUTE
_BINDINGS_IN_A_POOL = 64
_NULL = ffi.NULL
_bind_pipeline, _bind_sets = lib.vkCmdBindPipeline, lib.vkCmdBindDescriptorSets
_push_constants, _dispatch = lib.vkCmdPushConstants, lib.vkCmdDispatch


class VulkanPipeline(Pipeline):
    def __init__(self, device: VulkanDevice, shader: Shader) -> None:
        self.device, self.name, self.resources = device, shader.name, shader.entry.resources
        self.set_count = max((resource.set for resource in self.resources), default=-1) + 1
        require_what_it_needs(shader, device)
        self._handle = handle = device.logical.handle
        self._owned: list[tuple[Any, Any]] = []
        self.retired: deque[tuple[int, Any]] = deque()
        """Descriptor sets that no binding has, each with the last batch that may use it."""
        self._left_in_pool = 0
        with vulkan_errors(f"{device.name} cannot build a pipeline for {self.name}"):
            self._set_layouts = [self._set_layout(index) for index in range(self.set_count)]
            push = vk.VkPushConstantRange(_COMPUTE_STAGE, 0, shader.push_bytes)
            info = vk.VkPipelineLayoutCreateInfo(
                pSetLayouts=self._set_layouts or None,
                pPushConstantRanges=[push] if shader.push_bytes else None,
            )
            self.layout = self._own("PipelineLayout", vk.vkCreatePipelineLayout(handle, info, None))
            self.pipeline = self._own("Pipeline", self._create(shader))

        self._buffers = ffi.new("VkDescriptorBufferInfo[]", len(self.resources))
        self._writes = ffi.new("VkWriteDescriptorSet[]", len(self.resources))
        for at, (write, resource) in enumerate(zip(self._writes, self.resources, strict=True)):
            write.sType = vk.VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET
            write.dstBinding, write.dstArrayElement = resource.binding, resource.element
            write.descriptorType, write.descriptorCount = descriptor_type(resource), 1
            write.pBufferInfo = self._buffers + at

    def __del__(self) -> None:
        if owned := getattr(self, "_owned", None):
            self.device.logical.discard(owned)

    def bind(self, spans: Sequence[Any]) -> Binding:
        reads: list[Slot] = []
        writes: list[Slot] = []
        alive = []
        with self.device.logical.queue.lock:
            for at, (span, resource) in enumerate(zip(spans, self.resources, strict=True)):
                if resource.kind in BUFFERS:
                    slot, offset, nbytes = span
                    # An empty binding is illegal; one byte holds no element of any wider type.
                    self._buffers[at] = (slot.block.buffer, slot.offset + offset, nbytes or 1)
                else:
                    from spvbuild.runtime.vulkan.images import describe

                    alive.append(describe(self, spans, at, self._writes[at]))
                    slot = span[0] and span[0].slot
                if slot:
                    # The validation layer takes a write to one element for a write to all.
                    (writes if resource.written or resource.only_written else reads).append(slot)
            sets = self._take_sets()
            for write, resource in zip(self._writes, self.resources, strict=True):
                write.dstSet = sets[resource.set]
            lib.vkUpdateDescriptorSets(self._handle, len(spans), self._writes, 0, _NULL)
        return VulkanBinding(self, sets, reads, writes)

    def _own(self, kind: str, made: Any) -> Any:
        self._owned.append((getattr(lib, f"vkDestroy{kind}"), made))
        return made

    def _set_layout(self, index: int) -> Any:
        bindings = [
            vk.VkDescriptorSetLayoutBinding(
                r.binding, descriptor_type(r), r.elements or 1, _COMPUTE_STAGE
            )
            for r in self.resources
            if r.set == index and not r.element
        ]
        info = vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings or None)
        return self._own(
            "DescriptorSetLayout", vk.vkCreateDescriptorSetLayout(self._handle, info, None)
        )

    def _create(self, shader: Shader) -> Any:
        module_info = vk.VkShaderModuleCreateInfo(codeSize=len(shader.spirv), pCode=shader.spirv)
        entries = [
            vk.VkSpecializationMapEntry(id, 8 * at, len(value))
            for at, (id, value) in enumerate(shader.constants.items())
        ]
        data = ffi.from_buffer(b"".join(value.ljust(8) for value in shader.constants.values()))
        constants = vk.VkSpecializationInfo(
            pMapEntries=entries or None, dataSize=len(data), pData=data
        )
        module = vk.vkCreateShaderModule(self._handle, module_info, None)
        try:
            stage = vk.VkPipelineShaderStageCreateInfo(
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

    def _take_sets(self) -> Any:
        if not self.set_count:
            return None
        if self.retired and self.retired[0][0] <= self.device.logical.queue.finished:
            return self.retired.popleft()[1]
        with vulkan_errors(f"{self.device.name} has no room for the descriptors of {self.name}"):
            if not self._left_in_pool:
                self._add_pool()
            self._left_in_pool -= 1
            sets = ffi.new("VkDescriptorSet[]", self.set_count)
            vk.vkAllocateDescriptorSets(self._handle, self._allocate_info, sets)
        return sets

    def _add_pool(self) -> None:
        sizes = [
            vk.VkDescriptorPoolSize(type, count * _BINDINGS_IN_A_POOL)
            for type, count in Counter(map(descriptor_type, self.resources)).items()
        ]
        most = self.set_count * _BINDINGS_IN_A_POOL
        info = vk.VkDescriptorPoolCreateInfo(maxSets=most, pPoolSizes=sizes)
        pool = self._own("DescriptorPool", vk.vkCreateDescriptorPool(self._handle, info, None))
        self._allocate_info = vk.VkDescriptorSetAllocateInfo(
            descriptorPool=pool, pSetLayouts=self._set_layouts
        )
        self._left_in_pool = _BINDINGS_IN_A_POOL


class VulkanBinding(Binding):
    def __init__(
        self, pipeline: VulkanPipeline, sets: Any, reads: list[Slot], writes: list[Slot]
    ) -> None:
        self._sets, self._last_batch, self._pipeline = sets, 0, pipeline
        self.device, self._queue = pipeline.device, pipeline.device.logical.queue
        self._layout, self._reads, self._writes = pipeline.layout, reads, writes

    def __del__(self) -> None:
        if getattr(self, "_sets", None) is not None:
            self._pipeline.retired.append((self._last_batch, self._sets))

    def dispatch(self, push: bytes, groups: Groups) -> None:
        queue = self._queue
        with queue.lock:
            commands = queue.commands
            if queue.bound is self:
                queue.count += 1
                queue.barrier()
            else:
                pipeline, self._last_batch = self._pipeline, queue.open_batch
                queue.order(self._reads, self._writes)
                queue.kernels[pipeline.name] = None
                _bind_pipeline(commands, _COMPUTE, pipeline.pipeline)
                if count := pipeline.set_count:
                    _bind_sets(commands, _COMPUTE, self._layout, 0, count, self._sets, 0, _NULL)
                queue.bound = self
            if push:
                _push_constants(commands, self._layout, _COMPUTE_STAGE, 0, len(push), push)
            _dispatch(commands, *groups)
        if queue.count >= queue.look_at:
            queue.launched()
