"""A logical device, with all that is made once for it."""

from __future__ import annotations

from collections import deque
from typing import Any

from spvbuild.runtime.vulkan.api import ffi, vk, vulkan_errors
from spvbuild.runtime.vulkan.features import Features
from spvbuild.runtime.vulkan.memory import CACHED, COHERENT, LOCAL, VISIBLE, Heap, Pool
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
        self.queue = Queue(self.handle, family, physical.name)
        for_arrays = [_SHARED_WITH_HOST, LOCAL] if may_map_arrays else [LOCAL]
        self.pool = Pool(Heap(self.handle, physical, for_arrays), self.queue.wait)
        near_host = [VISIBLE | COHERENT | CACHED, VISIBLE | COHERENT]
        self.host_pool = Pool(Heap(self.handle, physical, near_host), self.queue.wait)
        staging = Heap(self.handle, physical, [VISIBLE | CACHED, VISIBLE])
        self.transfers = Transfers(self.queue, staging)
        self._discarded: deque[tuple[int, list[tuple[Any, Any]]]] = deque()

    def discard(self, objects: list[tuple[Any, Any]]) -> None:
        """Destroy each (destructor, handle) once no queued work can use it. Takes no lock."""
        self._discarded.append((self.queue.open_batch, objects))

    def destroy_discarded(self) -> None:
        while self._discarded:
            batch, objects = self._discarded.popleft()
            self.queue.wait(batch)
            for destroy, handle in reversed(objects):
                destroy(self.handle, handle, ffi.NULL)
