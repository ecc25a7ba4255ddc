"""The machine's device, made as weak as Vulkan allows a device to be."""

import functools
import mmap
from contextlib import contextmanager
from unittest import mock

import numpy as np

import spvbuild as spv
from spvbuild.runtime.vulkan import allocator, pipeline
from spvbuild.runtime.vulkan.allocator import CACHED, COHERENT, LOCAL, VISIBLE
from spvbuild.runtime.vulkan.api import direct, ffi
from spvbuild.runtime.vulkan.device import VulkanDevice
from spvbuild.runtime.vulkan.physical import PhysicalDevice
from tests.support.requirements import device_under_test

KINDS = ["least limits", "no features", "unmappable", "incoherent"]
MIN_LIMITS = {
    "maxBoundDescriptorSets": 4,
    "maxComputeSharedMemorySize": 16384,
    "maxComputeWorkGroupCount": [65535] * 3,
    "maxComputeWorkGroupInvocations": 128,
    "maxComputeWorkGroupSize": [128, 128, 64],
    "maxImageArrayLayers": 256,
    "maxImageDimension1D": 4096,
    "maxImageDimension2D": 4096,
    "maxImageDimension3D": 256,
    "maxImageDimensionCube": 4096,
    "maxMemoryAllocationCount": 4096,
    "maxPerStageDescriptorSampledImages": 16,
    "maxPerStageDescriptorSamplers": 16,
    "maxPerStageDescriptorStorageBuffers": 4,
    "maxPerStageDescriptorStorageImages": 4,
    "maxPerStageDescriptorUniformBuffers": 12,
    "maxPerStageResources": 44,
    "maxPushConstantsSize": 128,
    "maxStorageBufferRange": 1 << 27,
    "maxTexelBufferElements": 65536,
    "maxUniformBufferRange": 16384,
    "minStorageBufferOffsetAlignment": 256,
    "minUniformBufferOffsetAlignment": 256,
}
_MEMORY = {
    "unmappable": [LOCAL, VISIBLE | COHERENT | CACHED],
    # Every device has some memory that is coherent, but it need not be cached.
    "incoherent": [LOCAL, VISIBLE | CACHED, VISIBLE | COHERENT],
}


class Weakened(PhysicalDevice):
    def __init__(self, real, kinds, **limits):
        super().__init__(real._instance, real.handle)
        self._kinds = kinds
        limits = MIN_LIMITS | limits if "least limits" in kinds else limits
        for name, value in limits.items():
            setattr(self.limits, name, value)
        if "no features" in kinds:
            self.version, self.extensions = (1, 1), frozenset()

    @property
    def polls_events(self):
        """Staged memory stands for a discrete GPU, where a wait polls an event."""
        return "unmappable" in self._kinds or super().polls_events

    def fill_features(self, chain):
        if "no features" not in self._kinds:
            super().fill_features(chain)

    def properties(self, structure):
        found = super().properties(structure)
        if "no features" in self._kinds and "Subgroup" in structure:
            found.supportedOperations = 1
        return found

    def memory_types(self):
        """Each pretended type stands for every real one that can do as much, as a buffer or an
        image may accept only some of them. To call memory cached changes only its speed."""
        real = super().memory_types()
        return [
            (index, pretended, size)
            for kind in self._kinds
            for pretended in _MEMORY.get(kind, ())
            for index, flags, size in sorted(real, key=lambda type: ~type[1] & pretended)
            if (flags | CACHED) & pretended == pretended
        ] or real


class _CachedBlock(allocator.Block):
    """Where memory is not coherent, the host sees a cache that only a flush or invalidation moves."""

    def __init__(self, heap, size):
        super().__init__(heap, size)
        self._behind = None
        if self.bytes is not None and not self.is_coherent:
            self._behind, self.bytes = self.bytes, np.frombuffer(mmap.mmap(-1, size), np.uint8)

    def flush(self, offset, size):
        if self._behind is not None:
            self._behind[offset : offset + size] = self.bytes[offset : offset + size]
        super().flush(offset, size)

    def invalidate(self, offset, size):
        super().invalidate(offset, size)
        if self._behind is not None:
            self.bytes[offset : offset + size] = self._behind[offset : offset + size]


def as_direct(name, function):
    """Lets a function that stands for one of `vulkan.lib`'s take the place of a `direct` call."""
    callback = ffi.callback(f"PFN_{name}", function)
    call = direct(callback)
    call.keeps = callback
    return call


def real_device():
    """The Vulkan device that the suite runs on."""
    candidates = [device_under_test(), *spv.devices()]
    return next(device for device in candidates if isinstance(device, VulkanDevice))


def new_device(*kinds, **limits):
    return VulkanDevice(Weakened(real_device().physical, kinds, **limits))


@functools.cache
def device_of(kind):
    if kind == "two workgroups":  # Weaker than any may be, so that small grids are split.
        return new_device(maxComputeWorkGroupCount=[2, 2, 2])
    return real_device() if kind == "as it is" else new_device(kind)


@contextmanager
def in_use(device):
    """A device, or the name of a kind. The validation layer knows only the real limits, so the
    one that no set-up checks is held here."""
    restored = device_under_test()
    device = spv.use_device(device_of(device) if isinstance(device, str) else device)
    dispatch = pipeline._dispatch

    def limited(commands, *groups):
        assert all(map(int.__le__, groups, device.limits.groups))
        dispatch(commands, *groups)

    with (
        mock.patch.object(allocator, "Block", _CachedBlock),
        mock.patch.object(pipeline, "_dispatch", limited),
    ):
        try:
            yield device
        finally:
            spv.use_device(restored)
        device.wait()
