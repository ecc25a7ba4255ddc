"""A logical device, with all that is made once for it."""

from __future__ import annotations

from collections import deque
from functools import partial
from operator import attrgetter
from typing import Any

from spvbuild.runtime.device.unbroken import Unbroken
from spvbuild.runtime.vulkan.api import ffi, lib, vk, vulkan_errors
from spvbuild.runtime.vulkan.features import Features
from spvbuild.runtime.vulkan.memory import (
    ANY,
    CACHED,
    COHERENT,
    LOCAL,
    VISIBLE,
    Allocations,
    Heap,
    Pool,
)
from spvbuild.runtime.vulkan.physical import Physical
from spvbuild.runtime.vulkan.queue import Queue
from spvbuild.runtime.vulkan.transfers import Transfers

_SHARED_WITH_HOST = LOCAL | VISIBLE | COHERENT | CACHED
"""Arrays are mapped only where the host reads them at full speed."""


class Owned(list[tuple[str, Any]]):
    """Vulkan objects that go together, each with its kind, such as `ImageView`."""

    def add(self, kind: str, handle: Any) -> Any:
        self.append((kind, handle))
        return handle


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
        self.family, self.queue = family, Queue(self.handle, family, physical.name, self._trim)
        self.allocations = Allocations(self.handle, physical)
        self.pools: list[Pool] = []
        # What an integrated GPU calls local may be a small part of the memory that it shares.
        self.local = [LOCAL, ANY] if physical.kind == "integrated" else [LOCAL]
        self.pool = self.new_pool([_SHARED_WITH_HOST] * may_map_arrays + self.local)
        self.host_pool = self.new_pool([VISIBLE | COHERENT | CACHED, VISIBLE | COHERENT])
        self.transfers = Transfers(self.queue, self.new_pool([VISIBLE | CACHED, VISIBLE]))
        self.image_pools: dict[tuple[int, int], Pool] = {}
        self.samplers: dict[Any, Any] = {}
        self._discarded: deque[tuple[int, Owned]] = deque()
        """Each with the last batch that may use it."""
        self._needed: dict[int, Any] = {}

    def new_pool(self, preferences: list[int], *purpose: int) -> Pool:
        return Pool(Heap(self.allocations, preferences, *purpose), self.queue, self.pools)

    def discarder(self, owned: Owned, needed: Any = None) -> Unbroken:
        """Gives the call after which they are destroyed, once no queued work can use them.

        What is `needed` by them is held here until then, out of the garbage collector's reach.
        """
        self._needed[id(owned)] = needed
        batch_by_then = map(attrgetter("open_batch"), [self.queue])
        return partial(self._discarded.extend, zip(batch_by_then, [owned], strict=True))

    def destroy_discarded(self) -> None:
        """With the lock, before making more objects of any kind."""
        if self.queue.depth:
            return
        while self._discarded and self._discarded[0][0] <= self.queue.finished:
            _, owned = self._discarded.popleft()
            for kind, handle in reversed(owned):
                getattr(lib, f"vkDestroy{kind}")(self.handle, handle, ffi.NULL)
            del self._needed[id(owned)]

    def _trim(self) -> None:
        for pool in self.pools:
            pool.trim(self.queue.finished)
