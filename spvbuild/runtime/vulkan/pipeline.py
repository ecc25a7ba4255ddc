"""Compute pipelines, their descriptor sets, and the recording of one launch."""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from spvbuild.errors import DeviceError
from spvbuild.runtime.device import Binding, Groups, Pipeline, Shader, Span
from spvbuild.runtime.vulkan.api import ffi, lib, vk, vulkan_errors

if TYPE_CHECKING:
    from spvbuild.runtime.vulkan.device import VulkanDevice

_DESCRIPTOR_TYPES = {
    "storage": vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
    "uniform": vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
}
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
        self._check_limits(shader)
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
            write.dstBinding, write.descriptorType = (
                resource.binding,
                _DESCRIPTOR_TYPES[resource.kind],
            )
            write.descriptorCount, write.pBufferInfo = 1, self._buffers + at

    def __del__(self) -> None:
        if owned := getattr(self, "_owned", None):
            self.device.logical.discard(owned)

    def bind(self, spans: Sequence[Span]) -> Binding:
        with self.device.logical.queue.lock:
            sets = self._take_sets()
            for at, (slot, offset, nbytes) in enumerate(spans):
                # An empty binding is illegal; one byte holds no element of any wider type.
                self._buffers[at] = (slot.block.buffer, slot.offset + offset, nbytes or 1)
                self._writes[at].dstSet = sets[self.resources[at].set]
            lib.vkUpdateDescriptorSets(self._handle, len(spans), self._writes, 0, _NULL)
            return VulkanBinding(self, sets, spans)

    def _check_limits(self, shader: Shader) -> None:
        limits, kinds = self.device.physical.limits, Counter(r.kind for r in self.resources)
        needs = [
            ("maxPushConstantsSize", shader.push_bytes),
            ("maxBoundDescriptorSets", self.set_count),
            ("maxPerStageDescriptorStorageBuffers", kinds["storage"]),
            ("maxPerStageDescriptorUniformBuffers", kinds["uniform"]),
            ("maxComputeSharedMemorySize", shader.entry.shared_bytes),
            ("maxComputeWorkGroupInvocations", math.prod(shader.entry.workgroup)),
        ]
        missing = [
            f"{n} of {need}, not {has}" for n, need in needs if need > (has := getattr(limits, n))
        ]
        if any(
            map(int.__gt__, shader.entry.workgroup, sizes := list(limits.maxComputeWorkGroupSize))
        ):
            missing.append(f"maxComputeWorkGroupSize of {shader.entry.workgroup}, not {sizes}")
        if function := shader.entry.function:
            missing += self._lacking_for_matrices(function.matrices, shader.entry.workgroup[0])
        if missing := self.device.logical.features.lacking(shader.binary) + missing:
            raise DeviceError(
                f"{self.name} cannot run on {self.device.name}: it needs {'; '.join(missing)}"
            )

    def _lacking_for_matrices(self, matrices: Sequence[str], row: int) -> list[str]:
        if not matrices or not self.device.has("cooperativeMatrix"):
            return []
        lanes = self.device.physical.properties("VkPhysicalDeviceSubgroupProperties").subgroupSize
        missing = [f"a workgroup of whole subgroups of {lanes} along x"] * bool(row % lanes)
        if absent := [name for name in matrices if not self.device.has(name)]:
            offered = sorted(name for name in self.device.logical.features.names if " by " in name)
            missing.append(f"{absent[-1]}, and it has {', '.join(offered)}")
        return missing

    def _own(self, kind: str, made: Any) -> Any:
        self._owned.append((getattr(lib, f"vkDestroy{kind}"), made))
        return made

    def _set_layout(self, index: int) -> Any:
        bindings = [
            vk.VkDescriptorSetLayoutBinding(r.binding, _DESCRIPTOR_TYPES[r.kind], 1, _COMPUTE_STAGE)
            for r in self.resources
            if r.set == index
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
            sets = ffi.new("VkDescriptorSet[]", self.set_count)
            vk.vkAllocateDescriptorSets(self._handle, self._allocate_info, sets)
        self._left_in_pool -= 1
        return sets

    def _add_pool(self) -> None:
        sizes = [
            vk.VkDescriptorPoolSize(_DESCRIPTOR_TYPES[kind], count * _BINDINGS_IN_A_POOL)
            for kind, count in Counter(resource.kind for resource in self.resources).items()
        ]
        most = self.set_count * _BINDINGS_IN_A_POOL
        info = vk.VkDescriptorPoolCreateInfo(maxSets=most, pPoolSizes=sizes)
        pool = self._own("DescriptorPool", vk.vkCreateDescriptorPool(self._handle, info, None))
        self._allocate_info = vk.VkDescriptorSetAllocateInfo(
            descriptorPool=pool, pSetLayouts=self._set_layouts
        )
        self._left_in_pool = _BINDINGS_IN_A_POOL


class VulkanBinding(Binding):
    def __init__(self, pipeline: VulkanPipeline, sets: Any, spans: Sequence[Span]) -> None:
        self.device, self._queue = pipeline.device, pipeline.device.logical.queue
        self._pipeline, self._sets, self._layout = pipeline, sets, pipeline.layout
        pairs = list(zip(spans, pipeline.resources, strict=True))
        self._reads = [span.memory for span, resource in pairs if not resource.written]
        self._writes = [span.memory for span, resource in pairs if resource.written]
        self._last_batch = 0

    def __del__(self) -> None:
        if self._sets is not None:
            self._pipeline.retired.append((self._last_batch, self._sets))

    def dispatch(self, push: bytes, groups: Groups) -> None:
        queue, pipeline = self._queue, self._pipeline
        with queue.lock:
            commands = queue.commands
            if queue.bound is self:
                queue.count += 1
                queue.barrier()
            else:
                queue.order(self._reads, self._writes)
                _bind_pipeline(commands, _COMPUTE, pipeline.pipeline)
                if count := pipeline.set_count:
                    _bind_sets(commands, _COMPUTE, self._layout, 0, count, self._sets, 0, _NULL)
                self._last_batch, queue.bound = queue.open_batch, self
            if push:
                _push_constants(commands, self._layout, _COMPUTE_STAGE, 0, len(push), push)
            _dispatch(commands, *groups)
            queue.launched(pipeline.name)
