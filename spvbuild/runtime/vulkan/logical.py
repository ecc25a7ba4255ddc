"""A logical device, with all that is made once for it, and its opening on first use."""

from __future__ import annotations

import atexit
import os
from collections import deque
from functools import cached_property
from typing import Any

from spvbuild.errors import DeviceError
from spvbuild.runtime.device.finalizers import clean_up_after, reentrant_lock, run_cleanups
from spvbuild.runtime.device.interface import Device
from spvbuild.runtime.vulkan.allocator import (
    ANY,
    CACHED,
    COHERENT,
    LOCAL,
    OPAQUE_FD,
    VISIBLE,
    Allocations,
    Heap,
    Pool,
)
from spvbuild.runtime.vulkan.api import ffi, lib, vk, vulkan_errors
from spvbuild.runtime.vulkan.features import Features
from spvbuild.runtime.vulkan.physical import PhysicalDevice
from spvbuild.runtime.vulkan.queue import Queue
from spvbuild.runtime.vulkan.transfers import Transfers

_SHARED_WITH_HOST = LOCAL | VISIBLE | COHERENT | CACHED
"""Arrays are mapped only where the host reads them at full speed."""
_FORKED = (
    "Vulkan does not survive a fork, and this process's parent had started it;"
    ' use multiprocessing.get_context("spawn")'
)


class Handles(list[tuple[str, Any]]):
    """Vulkan objects that are destroyed together, each with its kind, such as `ImageView`."""

    def add(self, kind: str, handle: Any) -> Any:
        """Add a handle, and return it."""
        self.append((kind, handle))
        return handle


class LogicalDevice:
    """A `VkDevice` with its queue, its memory pools and its samplers."""

    def __init__(self, physical: PhysicalDevice, may_map_arrays: bool) -> None:
        self.physical, self.features = physical, Features(physical)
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
        self.family = family
        self.queue = Queue(self.handle, family, physical.name, physical.polls_events, self._trim)
        self.allocations = Allocations(self.handle, physical)
        self.pools: list[Pool] = []
        # What an integrated GPU calls local may be a small part of the memory that it shares.
        self.local = [LOCAL, ANY] if physical.kind == "integrated" else [LOCAL]
        self.pool = self.new_pool(
            [_SHARED_WITH_HOST] * may_map_arrays + self.local,
            exported_as=0 if physical.cuda_obstacle else OPAQUE_FD,
        )
        self.host_pool = self.new_pool([VISIBLE | COHERENT | CACHED, VISIBLE | COHERENT])
        staging = self.new_pool([VISIBLE | CACHED, VISIBLE])
        is_cached = any(flags & CACHED for _, flags, _ in physical.memory_types())
        downloads = self.new_pool([VISIBLE | CACHED]) if is_cached else None
        self.transfers = Transfers(self.queue, staging, downloads)
        self.image_pools: dict[tuple[int, int], Pool] = {}
        self.samplers: dict[Any, Any] = {}
        self._discarded: deque[tuple[int, Handles, object]] = deque()
        """The arguments of each `discard`, after the last batch that may use them."""

    def new_pool(self, preferences: list[int], *purpose: int, exported_as: int = 0) -> Pool:
        """Return a new pool. `purpose` is the `usage` and `image_types` of its `Heap`."""
        heap = Heap(self.allocations, preferences, *purpose)._replace(exported_as=exported_as)
        return Pool(heap, self.queue, self.pools)

    def discard(self, handles: Handles, needed: object = None) -> None:
        """Destroy objects once no queued work can use them, and keep `needed` alive until then."""
        self._discarded.append((self.queue.open_batch, handles, needed))

    def discard_after(self, owner: object, handles: Handles, needed: object = None) -> None:
        """Discard objects when their owner is gone."""
        clean_up_after(owner, lambda: self.discard(handles, needed))

    def destroy_discarded(self) -> None:
        """Destroy what the device is done with, before making more objects. Hold the lock."""
        run_cleanups()
        if self.queue.encoder.depth:
            return
        while self._discarded and (batch := self._discarded[0][0]) <= self.queue.completed:
            self.queue.wait_for_fences(batch)  # A fence follows its event within microseconds.
            for kind, handle in reversed(self._discarded.popleft()[1]):
                getattr(lib, f"vkDestroy{kind}")(self.handle, handle, ffi.NULL)

    def _trim(self) -> None:
        for pool in self.pools:
            pool.trim(self.queue.finished)


class VulkanDeviceBase(Device):
    """The part of a Vulkan device that its pipelines and images use."""

    def __init__(self, physical: PhysicalDevice, may_map_arrays: bool) -> None:
        self.physical, self._may_map_arrays = physical, may_map_arrays
        self._opened: list[LogicalDevice] = []
        self._opening, self._process = reentrant_lock(), os.getpid()

    @cached_property
    def logical(self) -> LogicalDevice:
        """The logical device. It is opened on first use, so that listing devices wakes none."""
        if os.getpid() != self._process:
            raise DeviceError(_FORKED)
        with self._opening:
            if not self._opened:
                # A finalizer may open the device meanwhile, and then its arrays must stay valid.
                self._opened.append(LogicalDevice(self.physical, self._may_map_arrays))
                queue = self._opened[0].queue
                atexit.register(queue.prepare_for_exit)
                if hasattr(os, "register_at_fork"):  # Not on Windows.
                    os.register_at_fork(after_in_child=lambda: queue.close(_FORKED))
            return self._opened[0]

    @cached_property
    def queue(self) -> Queue:
        """The logical device's queue."""
        return self.logical.queue

    @property
    def features(self) -> frozenset[str]:
        names = self.logical.features.names  # It also has matrix types, and a rounding property.
        return frozenset(n for n in names if n.isidentifier() and not n.startswith("rounding"))

    def has(self, feature: str) -> bool:
        return feature in self.logical.features.names
