"""Compute pipelines, their descriptor sets, and the recording of one launch."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Sequence
from functools import partial
from typing import Any

from spvbuild.artifact.manifest import BUFFERS, Resource
from spvbuild.runtime.device.finalizers import clean_up_after, run_cleanups
from spvbuild.runtime.device.float_controls import with_float_controls
from spvbuild.runtime.device.interface import Binding, Groups, Pipeline, Shader, Span
from spvbuild.runtime.vulkan.allocator import Slot
from spvbuild.runtime.vulkan.api import ffi, lib, structure, vk, vulkan_errors
from spvbuild.runtime.vulkan.costs import BUDGET, Cost, LaunchClasses
from spvbuild.runtime.vulkan.images import describe
from spvbuild.runtime.vulkan.logical import Handles, VulkanDeviceBase
from spvbuild.runtime.vulkan.queue import reentrant
from spvbuild.runtime.vulkan.requirements import (
    check_requirements,
    descriptor_type,
    subgroup_request,
)

_COMPUTE_STAGE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_FULL_SUBGROUPS = 0x2  # The `vulkan` package has no value for this flag of a shader stage.
_NULL = ffi.NULL
_COMPUTE = vk.VK_PIPELINE_BIND_POINT_COMPUTE
_BINDINGS_PER_POOL = 64
_from_bytes = int.from_bytes
_bind_pipeline, _bind_sets = lib.vkCmdBindPipeline, lib.vkCmdBindDescriptorSets
_push_constants, _dispatch = lib.vkCmdPushConstants, lib.vkCmdDispatch


class VulkanPipeline(Pipeline):
    """A compute pipeline with its layout and its descriptor pools."""

    def __init__(self, device: VulkanDeviceBase, shader: Shader) -> None:
        check_requirements(shader, device)
        self.device, self._shader, resources = device, shader, shader.entry.resources
        self.queue, self._handle, owned = device.logical.queue, device.logical.handle, Handles()
        device.logical.discard_after(self, owned)
        self.classes = LaunchClasses(shader)
        # The validation layer takes a write to one element for a write to all.
        self._uses = [(r.kind in BUFFERS, r.written or r.written_elements) for r in resources]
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
        run_cleanups()
        with self.queue.lock:
            return self._bind(spans)

    def _bind(self, spans: Sequence[Any]) -> Binding:
        reads, writes, alive = list[Slot](), list[Slot](), []
        if (pool := self._pools.get(depth := self.queue.encoder.depth)) is None:
            pool = self._pools[depth] = self._new_pool()
        binding = VulkanBinding(self, sets := pool.take(), reads, writes, spans)
        for at, (is_buffer, is_written) in enumerate(self._uses):
            if is_buffer:
                slot, offset, nbytes = spans[at]
                # An empty binding is illegal; one byte holds no element of any wider type.
                pool.buffers[at] = (slot.block.buffer, slot.offset + offset, nbytes or 1)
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


class VulkanBinding(Binding):
    """A pipeline with its descriptor sets, and the memory that its launches read and write."""

    def __init__(
        self,
        pipeline: VulkanPipeline,
        sets: DescriptorSets,
        reads: list[Slot],
        writes: list[Slot],
        spans: Sequence[Any],
    ) -> None:
        clean_up_after(self, sets.retire)
        self._pipeline, self._queue, self._layout = pipeline, pipeline.queue, pipeline.layout
        self._sets, self._reads, self._writes = sets, reads, writes
        self._sizes = tuple([_nbytes(span).bit_length() for span in spans])
        self._class: tuple[Groups | None, int, int, Any] = (None, 0, 0, None)
        """The latest launch's groups and `LaunchClass`, unless uniform blocks have a say in it."""
        self.blocks = [
            (spans[at][0], 8 * spans[at][1], (1 << 8 * nbytes) - 1, first_bit)
            for at, first_bit, nbytes in pipeline.classes.blocks
        ]
        """For each uniform block: its slot, its shift and mask in that slot's head, and its first
        bit among the launch's scalars."""

    def cost(self, push: bytes, groups: Groups) -> Cost:
        """Return the estimated time of a launch."""
        scalars = _from_bytes(push, "little")
        for slot, shift, mask, first_bit in self.blocks:
            scalars |= (slot.head >> shift & mask) << first_bit
        mask, bits, cost = self._pipeline.classes.find(self._sizes, groups, scalars)
        if not self.blocks:
            self._class = groups, mask, bits, cost
        return cost

    def dispatch(self, push: bytes, groups: Groups) -> None:
        queue = self._queue
        grid, mask, bits, cost = self._class
        with queue.lock:
            if groups is not grid or _from_bytes(push, "little") & mask != bits:
                cost = self.cost(push, groups)
                if self.blocks:
                    queue.encoder.note_uniform_blocks(self, push, groups)
            encoder = queue.encoder
            if (seconds := encoder.seconds + cost.seconds) > BUDGET:
                queue.charge(cost)
                encoder = queue.encoder
            else:  # The same, without the call.
                encoder.seconds = seconds
                encoder.costs.append(cost)
            commands = encoder.commands
            if encoder.bound is self:
                encoder.count += 1
                encoder.barrier()
            else:
                pipeline, sets = self._pipeline, self._sets
                sets.batch = encoder.number
                encoder.order(self._reads, self._writes)
                encoder.push = b""
                encoder.binding = self
                _bind_pipeline(commands, _COMPUTE, pipeline.pipeline)
                if count := sets.count:
                    _bind_sets(commands, _COMPUTE, self._layout, 0, count, sets.handles, 0, _NULL)
                encoder.bound = self
            if push != encoder.push:
                try:
                    encoder.push = push
                    _push_constants(commands, self._layout, _COMPUTE_STAGE, 0, len(push), push)
                except BaseException:
                    encoder.bound = None  # After a Ctrl-C, the next launch sets all of its state.
                    raise
            x, y, z = groups
            _dispatch(commands, x, y, z)
        if encoder.count >= encoder.check_at:
            queue.launched()

    def bind_again(self, commands: Any, push: bytes) -> None:
        """Restore the state that `dispatch` sets in a command buffer."""
        _bind_pipeline(commands, _COMPUTE, self._pipeline.pipeline)
        if count := self._sets.count:
            _bind_sets(commands, _COMPUTE, self._layout, 0, count, self._sets.handles, 0, _NULL)
        if push:
            _push_constants(commands, self._layout, _COMPUTE_STAGE, 0, len(push), push)


def _nbytes(span: Any) -> int:
    """Return the size of a buffer or an image, and 0 for a sampler."""
    return span[2] if type(span) is Span else span[0].nbytes if span[0] else 0


class DescriptorSets:
    """The descriptor sets for one set of bound arguments."""

    def __init__(self, handles: Any, writes: Any, retired: deque[DescriptorSets]) -> None:
        self.handles, self.count = handles, len(handles)
        self.writes = writes
        """A `VkWriteDescriptorSet` for each resource."""
        self.batch = 0
        """The last batch that uses the sets."""
        self.retire = partial(retired.append, self)


class DescriptorPool:
    """Allocates and reuses one pipeline's descriptor sets. Callers hold the queue's lock."""

    def __init__(self, device: VulkanDeviceBase, shader: Shader, owned: Handles) -> None:
        self._device, self._queue, self._owned = device.logical.handle, device.logical.queue, owned
        self._no_memory = f"{device.name} has no memory for the descriptors of {shader.name}"
        self._resources = resources = shader.entry.resources
        count = max((resource.set + 1 for resource in resources), default=0)
        self.layouts = [self._layout([r for r in resources if r.set == at]) for at in range(count)]
        self._layouts = ffi.new("VkDescriptorSetLayout[]", self.layouts)
        self._allocate_info = structure(
            "DescriptorSetAllocateInfo", descriptorSetCount=count, pSetLayouts=self._layouts
        )
        self._retired: deque[DescriptorSets] = deque()
        self._left_in_pool = 0
        self.buffers = ffi.new("VkDescriptorBufferInfo[]", len(resources))
        """The buffer descriptions that all the writes point to."""
        self._writes = ffi.new("VkWriteDescriptorSet[]", len(resources))
        before = Counter[tuple[int, int]]()
        for at, (write, resource) in enumerate(zip(self._writes, resources, strict=True)):
            place = resource.set, resource.binding
            write.sType = vk.VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET
            write.dstBinding, write.dstArrayElement = resource.binding, before[place]
            write.descriptorType, write.descriptorCount = descriptor_type(resource), 1
            write.pBufferInfo = self.buffers + at
            before[place] += 1

    def take(self) -> DescriptorSets:
        """Return sets that no queued work uses."""
        if self._retired and self._retired[0].batch <= self._queue.finished:
            return self._retired.popleft()
        handles = ffi.new("VkDescriptorSet[]", len(self.layouts))
        if self.layouts:
            with vulkan_errors(self._no_memory):
                if not self._left_in_pool:
                    self._add_pool()
                self._left_in_pool -= 1
                vk.vkAllocateDescriptorSets(self._device, self._allocate_info, handles)
        writes = ffi.new("VkWriteDescriptorSet[]", list(self._writes))
        for write, resource in zip(writes, self._resources, strict=True):
            write.dstSet = handles[resource.set]
        return DescriptorSets(handles, writes, self._retired)

    def _layout(self, resources: Sequence[Resource]) -> Any:
        """An array has one resource for each element."""
        counts = Counter((resource.binding, descriptor_type(resource)) for resource in resources)
        bindings = [
            vk.VkDescriptorSetLayoutBinding(binding, type, count, vk.VK_SHADER_STAGE_COMPUTE_BIT)
            for (binding, type), count in counts.items()
        ]
        info = vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings or None)
        layout = vk.vkCreateDescriptorSetLayout(self._device, info, None)
        return self._owned.add("DescriptorSetLayout", layout)

    def _add_pool(self) -> None:
        counts = Counter(map(descriptor_type, self._resources))
        sizes = [(type, count * _BINDINGS_PER_POOL) for type, count in counts.items()]
        info = structure(
            "DescriptorPoolCreateInfo",
            maxSets=len(self.layouts) * _BINDINGS_PER_POOL,
            poolSizeCount=len(sizes),
            pPoolSizes=(_alive := ffi.new("VkDescriptorPoolSize[]", sizes)),
        )
        pool = vk.vkCreateDescriptorPool(self._device, info, None)
        self._allocate_info.descriptorPool = self._owned.add("DescriptorPool", pool)
        self._left_in_pool = _BINDINGS_PER_POOL
