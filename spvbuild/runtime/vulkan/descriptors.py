"""A pipeline's descriptor sets, which are used again once the device is done with them."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Sequence
from functools import partial
from typing import Any

from spvbuild.artifact.manifest import Resource
from spvbuild.runtime.device.interface import Shader
from spvbuild.runtime.vulkan.api import ffi, structure, vk, vulkan_errors
from spvbuild.runtime.vulkan.logical import Handles, VulkanDeviceBase
from spvbuild.runtime.vulkan.requirements import descriptor_type

_BINDINGS_IN_A_POOL = 64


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
        sizes = [(type, count * _BINDINGS_IN_A_POOL) for type, count in counts.items()]
        info = structure(
            "DescriptorPoolCreateInfo",
            maxSets=len(self.layouts) * _BINDINGS_IN_A_POOL,
            poolSizeCount=len(sizes),
            pPoolSizes=(_alive := ffi.new("VkDescriptorPoolSize[]", sizes)),
        )
        pool = vk.vkCreateDescriptorPool(self._device, info, None)
        self._allocate_info.descriptorPool = self._owned.add("DescriptorPool", pool)
        self._left_in_pool = _BINDINGS_IN_A_POOL
