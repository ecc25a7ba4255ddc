"""Device memory: a few large blocks, each cut into equal slots that are used again and again."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from spvbuild.errors import DeviceError
from spvbuild.runtime.vulkan.api import OUT_OF_MEMORY, ffi, lib, vk, vulkan_errors
from spvbuild.runtime.vulkan.physical import Physical

if TYPE_CHECKING:
    from numpy.typing import NDArray

ALIGNMENT = 256
"""No device asks for more, for a binding's offset or for flushing."""
_SMALLEST_BLOCK = 64 << 10
_LARGEST_SHARED_BLOCK = 32 << 20
_IDLE_BYTES_KEPT = 256 << 20
_USAGE = (
    vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
)
LOCAL = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
VISIBLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT
COHERENT = vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
CACHED = vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT


class Block:
    """One allocation, with one buffer over all of it."""

    def __init__(self, heap: Heap, size: int) -> None:
        self.size = size
        self._device = device = heap.device
        self.buffer = vk.vkCreateBuffer(
            device, vk.VkBufferCreateInfo(size=size, usage=_USAGE), None
        )
        self._memory = ffi.NULL
        self.bytes: NDArray[np.uint8] | None = None
        """The block as the host sees it, if it does."""
        try:
            needs = vk.vkGetBufferMemoryRequirements(device, self.buffer)
            index, wanted, flags = heap.choose_type(needs.memoryTypeBits, needs.size)
            info = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=index)
            self._memory = vk.vkAllocateMemory(device, info, None)
            vk.vkBindBufferMemory(device, self.buffer, self._memory, 0)
            if wanted & VISIBLE:
                self.bytes = np.frombuffer(
                    vk.vkMapMemory(device, self._memory, 0, size, 0), np.uint8
                )
        except BaseException:
            self.destroy()
            raise
        self._is_coherent = bool(flags & COHERENT)

    def flush(self, offset: int, size: int) -> None:
        """After the host writes. Both numbers are multiples of `ALIGNMENT`."""
        self._synchronize(vk.vkFlushMappedMemoryRanges, offset, size)

    def invalidate(self, offset: int, size: int) -> None:
        """Before the host reads."""
        self._synchronize(vk.vkInvalidateMappedMemoryRanges, offset, size)

    def destroy(self) -> None:
        self.bytes = None
        lib.vkDestroyBuffer(self._device, self.buffer, ffi.NULL)
        lib.vkFreeMemory(self._device, self._memory, ffi.NULL)

    def _synchronize(self, call: Any, offset: int, size: int) -> None:
        if not self._is_coherent:
            part = vk.VkMappedMemoryRange(memory=self._memory, offset=offset, size=size)
            with vulkan_errors("mapped memory failed"):
                call(self._device, 1, [part])


class Slot:
    """A part of a block. It outlives the arrays in it, so hazards are tracked across its reuse."""

    __slots__ = ("_free", "batch", "block", "offset", "read_in", "written_in")

    def __init__(self, block: Block, offset: int, free: list[Slot]) -> None:
        self.block, self.offset, self._free = block, offset, free
        self.batch = 0
        """The last batch of commands that uses it."""
        self.read_in = self.written_in = 0
        """The last stretches between barriers that do."""

    def release(self) -> None:
        """Needs no lock."""
        self._free.append(self)


class Heap:
    """Makes blocks of the first kind of memory in `preferences` that the device has."""

    def __init__(self, device: Any, physical: Physical, preferences: Sequence[int]) -> None:
        self.device, self.name, self._preferences = device, physical.name, preferences
        self._properties = vk.vkGetPhysicalDeviceMemoryProperties(physical.handle)
        self._largest = physical.properties(
            "VkPhysicalDeviceMaintenance3Properties"
        ).maxMemoryAllocationSize

    def block(self, size: int) -> Block:
        if size > self._largest:
            raise DeviceError(
                f"{self.name} cannot hold {size} bytes in one array; its limit is {self._largest}"
            )
        return Block(self, size)

    def choose_type(self, allowed: int, size: int) -> tuple[int, int, int]:
        """(its index, the flags that were asked for, the flags that it has)."""
        properties = self._properties
        for wanted in self._preferences:
            for index in range(properties.memoryTypeCount):
                type = properties.memoryTypes[index]
                fits = size <= properties.memoryHeaps[type.heapIndex].size
                if allowed >> index & 1 and type.propertyFlags & wanted == wanted and fits:
                    return index, wanted, type.propertyFlags
        raise vk.VkErrorOutOfDeviceMemory


class _SizeClass:
    def __init__(self) -> None:
        self.free: list[Slot] = []
        self.slots_cut: dict[Block, int] = {}
        """For each block. Only the last may have room for more."""

    def take_idle_blocks(self) -> list[Block]:
        """Those with no slot in use, which the class then forgets."""
        # Slots may be released meanwhile, so only those seen here are removed.
        seen = self.free[:]
        counts = Counter(slot.block for slot in seen)
        idle = [block for block, cut in self.slots_cut.items() if counts[block] == cut]
        for block in idle:
            del self.slots_cut[block]
        self.free[: len(seen)] = [slot for slot in seen if slot.block in self.slots_cut]
        return idle


class Pool:
    """Callers hold the device's lock."""

    def __init__(self, heap: Heap, wait_until_idle: Callable[[], None]) -> None:
        self._heap, self._wait_until_idle = heap, wait_until_idle
        self._classes: dict[int, _SizeClass] = defaultdict(_SizeClass)

    def take(self, nbytes: int) -> Slot:
        size = _slot_size(nbytes)
        sized = self._classes[size]
        if sized.free:
            return sized.free.pop()
        block = next(reversed(sized.slots_cut), None)
        if block is None or sized.slots_cut[block] * size == block.size:
            # Each block doubles what the class holds, so allocations stay few.
            held = max(sum(block.size for block in sized.slots_cut), _SMALLEST_BLOCK)
            block = self._new_block(max(1, min(held, _LARGEST_SHARED_BLOCK) // size) * size)
            sized.slots_cut[block] = 0
        sized.slots_cut[block] += 1
        return Slot(block, (sized.slots_cut[block] - 1) * size, sized.free)

    def blocks(self) -> list[Block]:
        return [block for sized in self._classes.values() for block in sized.slots_cut]

    def _new_block(self, size: int) -> Block:
        if sum(each * len(sized.free) for each, sized in self._classes.items()) > _IDLE_BYTES_KEPT:
            self._destroy_idle_blocks()
        with vulkan_errors(f"{self._heap.name} has no room for {size} more bytes"):
            try:
                return self._heap.block(size)
            except OUT_OF_MEMORY:
                self._destroy_idle_blocks()
                return self._heap.block(size)

    def _destroy_idle_blocks(self) -> None:
        idle = [block for sized in self._classes.values() for block in sized.take_idle_blocks()]
        self._wait_until_idle()
        for block in idle:
            block.destroy()


def _slot_size(nbytes: int) -> int:
    """Eight sizes for each doubling, so at most an eighth of a large slot is wasted."""
    step = max(ALIGNMENT, (1 << nbytes.bit_length()) >> 4)
    return -(-nbytes // step) * step or ALIGNMENT
