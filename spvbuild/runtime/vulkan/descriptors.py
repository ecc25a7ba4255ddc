"""Gives a pipeline its descriptors: as push descriptors, or else in descriptor sets.

Either way the driver reads them through an update template, from bytes with one entry for each
resource. An entry is three 64-bit words: a `VkDescriptorBufferInfo`, a `VkDescriptorImageInfo`, or
a `VkBufferView` with padding.
"""

from __future__ import annotations

import struct
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Any

from spvbuild.artifact.manifest import BUFFERS, Resource
from spvbuild.runtime.device.generated import define, tuple_of
from spvbuild.runtime.device.interface import Shader
from spvbuild.runtime.vulkan.api import as_argument, direct, ffi, lib, structure, vk, vulkan_errors
from spvbuild.runtime.vulkan.batch import Encoder
from spvbuild.runtime.vulkan.features import PUSH_DESCRIPTORS
from spvbuild.runtime.vulkan.logical import Handles, VulkanDeviceBase
from spvbuild.runtime.vulkan.requirements import descriptor_type

COMPUTE = vk.VK_PIPELINE_BIND_POINT_COMPUTE
COMPUTE_STAGE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_ENTRY_BYTES = 24
_MAX_PUSHED = 32
"""The least `maxPushDescriptors` that the extension allows."""
_PUSH_LAYOUT = _PUSH_TEMPLATE = 1
"""The flag of a set's layout, and the type of a template, for push descriptors."""
_LAUNCHES_PER_POOL = 64


class Descriptors:
    """One pipeline's layout and descriptors. Callers hold the queue's lock."""

    def __init__(self, device: VulkanDeviceBase, shader: Shader, owned: Handles) -> None:
        self._device, self._queue, self._owned = device.logical.handle, device.logical.queue, owned
        self._no_memory = f"{device.name} has no memory for the descriptors of {shader.name}"
        self._resources = resources = shader.entry.resources
        self.set_count = max((resource.set + 1 for resource in resources), default=0)
        self._is_pushed = (
            PUSH_DESCRIPTORS in device.logical.features.extensions
            and self.set_count == 1
            and len(resources) <= _MAX_PUSHED
            # Mesa 22.3 samples the wrong texels with pushed arrays of images and samplers.
            and all(each.kind in BUFFERS and not each.elements for each in resources)
        )
        layouts = [self._set_layout(number) for number in range(self.set_count)]
        self._set_layouts = ffi.new("VkDescriptorSetLayout[]", layouts)
        push = vk.VkPushConstantRange(COMPUTE_STAGE, 0, shader.push_bytes)
        info = vk.VkPipelineLayoutCreateInfo(
            pSetLayouts=layouts or None, pPushConstantRanges=[push] if shader.push_bytes else None
        )
        self.layout = owned.add(
            "PipelineLayout", vk.vkCreatePipelineLayout(self._device, info, None)
        )
        self._templates = {number: self._template(number) for number in {r.set for r in resources}}
        self._pools: dict[int, _SetPool] = {}
        """By `Encoder.depth`."""
        self.describe = _describer(shader)
        """Takes a launch's memories, offsets and extents; gives its reads, writes and entries."""
        self.push: Callable[..., None] | None = None
        """`vkCmdPushDescriptorSetWithTemplateKHR`, if the descriptors are pushed."""
        if self._is_pushed:
            name = b"vkCmdPushDescriptorSetWithTemplateKHR"
            self.push = direct(lib.vkGetDeviceProcAddr(self._device, name))
            self.template = as_argument(self._templates[0])

    def sets_for(self, entries: bytes, encoder: Encoder) -> Any:
        """Return descriptor sets with those entries, which last as long as the commands do."""
        if (sets := encoder.sets.get((self, entries))) is None:
            if (pool := self._pools.get(encoder.depth)) is None:
                pool = self._pools[encoder.depth] = _SetPool()
            is_free = pool.used and pool.used[0][0] <= self._queue.finished
            sets = pool.used.popleft()[1] if is_free else self._allocate(pool)
            encoder.hold_sets(pool.used, sets)
            for number, template in self._templates.items():
                lib.vkUpdateDescriptorSetWithTemplate(self._device, sets[number], template, entries)
            encoder.sets[self, entries] = sets
        return sets

    def _set_layout(self, number: int) -> Any:
        """An array has one resource for each element."""
        resources = (resource for resource in self._resources if resource.set == number)
        counts = Counter((resource.binding, descriptor_type(resource)) for resource in resources)
        bindings = [
            vk.VkDescriptorSetLayoutBinding(binding, type, count, COMPUTE_STAGE)
            for (binding, type), count in counts.items()
        ]
        flags = _PUSH_LAYOUT * self._is_pushed
        info = vk.VkDescriptorSetLayoutCreateInfo(flags=flags, pBindings=bindings or None)
        layout = vk.vkCreateDescriptorSetLayout(self._device, info, None)
        return self._owned.add("DescriptorSetLayout", layout)

    def _template(self, number: int) -> Any:
        entries, elements = [], Counter[int]()
        for at, resource in enumerate(self._resources):
            if resource.set == number:
                binding, type = resource.binding, descriptor_type(resource)
                entries.append(
                    (binding, elements[binding], 1, type, at * _ENTRY_BYTES, _ENTRY_BYTES)
                )
                elements[binding] += 1
        info = structure(
            "DescriptorUpdateTemplateCreateInfo",
            descriptorUpdateEntryCount=len(entries),
            pDescriptorUpdateEntries=(
                _kept := ffi.new("VkDescriptorUpdateTemplateEntry[]", entries)
            ),
            templateType=_PUSH_TEMPLATE * self._is_pushed,
            descriptorSetLayout=self._set_layouts[number],
            pipelineBindPoint=COMPUTE,
            pipelineLayout=self.layout,
            set=number,
        )
        template = vk.vkCreateDescriptorUpdateTemplate(self._device, info, None)
        return self._owned.add("DescriptorUpdateTemplate", template)

    def _allocate(self, pool: _SetPool) -> Any:
        sets = ffi.new("VkDescriptorSet[]", self.set_count)
        with vulkan_errors(self._no_memory):
            if not pool.left:
                pool.handle, pool.left = self._new_pool(), _LAUNCHES_PER_POOL
            pool.left -= 1
            info = structure(
                "DescriptorSetAllocateInfo",
                descriptorPool=pool.handle,
                descriptorSetCount=self.set_count,
                pSetLayouts=self._set_layouts,
            )
            vk.vkAllocateDescriptorSets(self._device, info, sets)
        return sets

    def _new_pool(self) -> Any:
        counts = Counter(map(descriptor_type, self._resources))
        sizes = [(type, count * _LAUNCHES_PER_POOL) for type, count in counts.items()]
        info = structure(
            "DescriptorPoolCreateInfo",
            maxSets=self.set_count * _LAUNCHES_PER_POOL,
            poolSizeCount=len(sizes),
            pPoolSizes=(_kept := ffi.new("VkDescriptorPoolSize[]", sizes)),
        )
        return self._owned.add(
            "DescriptorPool", vk.vkCreateDescriptorPool(self._device, info, None)
        )


class _SetPool:
    def __init__(self) -> None:
        self.used: deque[tuple[int, Any]] = deque()
        """Each launch's sets, after the last batch that uses them."""
        self.handle, self.left = None, 0


def _describer(shader: Shader) -> Callable[..., Any]:
    resources = shader.entry.resources
    reads, writes, words = list[str](), list[str](), list[str]()
    for at, (resource, is_written) in enumerate(zip(resources, _written(shader), strict=True)):
        if resource.kind in BUFFERS:
            (writes if is_written else reads).append(f"m{at}")
            # An empty binding is illegal; one byte holds no element of any wider type.
            words.append(f"m{at}.block.address, m{at}.offset + o{at}, e{at} or 1")
        else:
            (writes if is_written else reads).extend([f"m{at}.slot"] * (resource.kind != "sampler"))
            words.append(f"*e{at}")
    names = [tuple_of(f"{letter}{at}" for at in range(len(resources))) for letter in "moe"]
    body = [
        *map("{} = {}".format, names, ("memories", "offsets", "extents")),
        f"return {tuple_of(reads)}, {tuple_of(writes)}, pack({', '.join(words)})",
    ]
    return define("memories, offsets, extents", body, pack=struct.Struct(f"{3 * len(words)}Q").pack)


def _written(shader: Shader) -> Sequence[bool]:
    """Whether a later command that uses each resource's memory must wait for a launch."""
    resources: Sequence[Resource] = shader.entry.resources
    # The validation layer takes a write to one element for a write to all.
    written = [bool(resource.written or resource.written_elements) for resource in resources]
    given = len(resources) - len(shader.launch.buffers)
    if any(written[:given]):
        # Two launches share a part of an error buffer only if they share their outputs too.
        written[given:] = [bool(buffer.messages) for buffer in shader.launch.buffers]
    return written
