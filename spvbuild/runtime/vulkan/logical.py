"""A logical device, with all that is made once for it."""

from __future__ import annotations

from collections import deque
from typing import Any

from spvbuild.runtime.vulkan.api import ffi, vk, vulkan_errors
from spvbuild.runtime.vulkan.features import Features
from spvbuild.runtime.vulkan.memory import CACHED, COHERENT, LOCAL, VISIBLE, Allocations, Heap, Pool
from spvbuild.runtime.vulkan.physical import Physical
from spvbuild.runtime.vulkan.queue import Queue
from spvbuild.runtime.vulkan.transfers import Transfers

_SHARED_WITH_HOST = LOCAL | VISIBLE | COHERENT | CACHED
"""Arrays are mapped only where the host reads them at full speed."""


class Logical:
    def __init__(self, physical: Physical, may_map_arrays: bool) -> None:
        self.features = Features(physical)
        family = physical.queue_family
        assert family is not None
        queue_info = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=family, pQueuePriorities=[1.0])
        info = vk.VkDeviceCreateInfo(
            pNext=ffi.addressof(self.features.chain),
            pQueueCreateInfos=[queue_info],
            ppEnabledExtensionNames=self.features.extensions or None,
        )
        with vulkan_errors(f"{physical.name} cannot be opened"):
            self.handle = vk.vkCreateDevice(physical.handle, info, None)
        self.family, self.queue = family, Queue(self.handle, family, physical.name)
        self.allocations = Allocations(self.handle, physical)
        self.pools: list[Pool] = []
        self.pool = self.new_pool([_SHARED_WITH_HOST, LOCAL] if may_map_arrays else [LOCAL])
        self.host_pool = self.new_pool([VISIBLE | COHERENT | CACHED, VISIBLE | COHERENT])
        self.transfers = Transfers(self.queue, self.new_pool([VISIBLE | CACHED, VISIBLE]))
        self.image_pools: dict[tuple[int, int], Pool] = {}
        self.samplers: dict[Any, Any] = {}
        self._discarded: deque[tuple[int, list[tuple[Any, Any]], Any]] = deque()

    def new_pool(self, preferences: list[int], *purpose: int) -> Pool:
        return Pool(Heap(self.allocations, preferences, *purpose), self.queue.wait, self.pools)

    def discard(self, objects: list[tuple[Any, Any]], needed: Any = None) -> None:
        """Destroy each (destructor, handle) once no queued work can use it. Takes no lock.

        What is `needed` by them is kept until then.
        """
        self._discarded.append((self.queue.open_batch, objects, needed))

    def destroy_discarded(self) -> None:
        """With the lock, before making more objects of any kind."""
        while self._discarded and self._discarded[0][0] <= self.queue.finished:
            _, objects, _needed = self._discarded.popleft()
            for destroy, handle in reversed(objects):
                destroy(self.handle, handle, ffi.NULL)
