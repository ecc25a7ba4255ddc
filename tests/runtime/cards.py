"""Made-up tables of memory types, like those of discrete GPUs, laid over Mesa's one type."""

from types import SimpleNamespace
from typing import NamedTuple

import vulkan as vk

from spvbuild.runtime.vulkan.allocator import CACHED, COHERENT, LOCAL, VISIBLE

GIB, MAPPED = 1 << 30, VISIBLE | COHERENT
_AMD_ONLY = 0xC0  # DEVICE_COHERENT and DEVICE_UNCACHED, which need a feature.


class Card(NamedTuple):
    heaps: list
    types: list
    """Each (flags, heap)."""
    for_buffers: int
    for_images: int
    """The `memoryTypeBits` of each."""


CARDS = {
    "like NVIDIA's": Card(
        [80 * GIB, 96 * GIB, GIB // 4],
        [(0, 1), (LOCAL, 0), (LOCAL, 0), (MAPPED, 1), (MAPPED | CACHED, 1), (LOCAL | MAPPED, 2)],
        0b111011,
        0b000101,
    ),
    "like AMD's": Card(
        [8 * GIB, 16 * GIB, GIB // 4],
        [
            *[(LOCAL, 0), (LOCAL, 0), (MAPPED, 1), (LOCAL | MAPPED, 2), (LOCAL | MAPPED, 2)],
            *[(MAPPED | CACHED, 1), (MAPPED | CACHED, 1), (LOCAL | _AMD_ONLY, 0)],
        ],
        0b10101101,
        0b10101101,
    ),
    "with nothing cached": Card([GIB, GIB], [(LOCAL, 0), (LOCAL, 0), (MAPPED, 1)], 0b110, 0b001),
}


def pretend(monkeypatch, card):
    """Holds Vulkan's rules for that card. Gives the type of each allocation, as they are made."""
    types, real = {}, SimpleNamespace(**vars(vk))
    properties = SimpleNamespace(
        memoryTypeCount=len(card.types),
        memoryTypes=[SimpleNamespace(propertyFlags=f, heapIndex=h) for f, h in card.types],
        memoryHeaps=[SimpleNamespace(size=size) for size in card.heaps],
    )

    def vkGetPhysicalDeviceMemoryProperties(_):
        return properties

    def vkGetBufferMemoryRequirements(*arguments):
        needs = real.vkGetBufferMemoryRequirements(*arguments)
        needs.memoryTypeBits = card.for_buffers
        return needs

    def vkGetImageMemoryRequirements(*arguments):
        needs = real.vkGetImageMemoryRequirements(*arguments)
        needs.memoryTypeBits = card.for_images
        return needs

    def vkAllocateMemory(device, info, allocator):
        index, info.memoryTypeIndex = info.memoryTypeIndex, 0
        flags, heap = card.types[index]
        assert info.allocationSize <= card.heaps[heap] and not flags & _AMD_ONLY
        types[memory := real.vkAllocateMemory(device, info, allocator)] = index
        return memory

    def vkBindBufferMemory(device, buffer, memory, offset):
        assert card.for_buffers >> types[memory] & 1
        real.vkBindBufferMemory(device, buffer, memory, offset)

    def vkBindImageMemory(device, image, memory, offset):
        assert card.for_images >> types[memory] & 1
        real.vkBindImageMemory(device, image, memory, offset)

    def vkMapMemory(device, memory, *part):
        assert card.types[types[memory]][0] & VISIBLE
        return real.vkMapMemory(device, memory, *part)

    for name, call in list(locals().items()):
        if name.startswith("vk"):
            monkeypatch.setattr(vk, name, call)
    return types
