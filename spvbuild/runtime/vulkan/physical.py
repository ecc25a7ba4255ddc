"""The Vulkan instance, and what each physical device says about itself."""

from __future__ import annotations

import os
import sys
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from spvbuild.runtime.vulkan.api import ffi, lib, version_of, vk, vulkan_errors

_NEWEST = vk.VK_MAKE_VERSION(1, 3, 0)
_PORTABILITY = "VK_KHR_portability_enumeration"
PORTABILITY_SUBSET = "VK_KHR_portability_subset"
EXPORTS_MEMORY = "VK_KHR_external_memory_fd"
_KINDS = ("other", "integrated", "discrete", "virtual", "cpu")


class PhysicalDevice:
    """The properties, limits and extensions of one `VkPhysicalDevice`."""

    def __init__(self, instance: Any, handle: Any) -> None:
        self._instance, self.handle = instance, handle
        self._properties = ffi.new("VkPhysicalDeviceProperties *")
        lib.vkGetPhysicalDeviceProperties(handle, self._properties)
        self.name: str = _text(self._properties.deviceName)
        self.kind = _KINDS[self._properties.deviceType]
        self.version = version_of(min(self._properties.apiVersion, _NEWEST))
        # Seen in Mesa 22.3 and not in 26.2. To watch a release between them does no harm.
        is_old = self._properties.driverVersion < vk.VK_MAKE_VERSION(26, 2, 0)
        self.may_cut_loops = self.name.startswith("llvmpipe") and is_old
        self.limits = self._properties.limits
        self.extensions = _extensions(handle)
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(handle)
        computing = (at for at, f in enumerate(families) if f.queueFlags & vk.VK_QUEUE_COMPUTE_BIT)
        self.queue_family = family = next(computing, None)
        self.timestamp_bits: int = 0 if family is None else families[family].timestampValidBits

    @property
    def is_subset(self) -> bool:
        """Whether the device may lack parts of Vulkan, as one that runs on Metal does."""
        return PORTABILITY_SUBSET in self.extensions

    @property
    def polls_events(self) -> bool:
        """Whether a short wait polls an event. On a CPU that would take a core from the kernel."""
        return self.kind != "cpu" and not self.is_subset

    def has(self, extension: str | None, core_since: tuple[int, int] | None) -> bool:
        """Return whether the device has an extension, or a Vulkan version that includes it."""
        return extension in self.extensions or bool(core_since and self.version >= core_since)

    def properties(self, structure: str) -> Any:
        """Query one of the structures that extend `VkPhysicalDeviceProperties2`."""
        wanted = getattr(vk, structure)()
        chain = vk.VkPhysicalDeviceProperties2(pNext=ffi.addressof(wanted))
        lib.vkGetPhysicalDeviceProperties2(self.handle, ffi.addressof(chain))
        return wanted

    def fill_features(self, chain: Any) -> None:
        """Fill in a chain of feature structures with what the device supports."""
        lib.vkGetPhysicalDeviceFeatures2(self.handle, ffi.addressof(chain))

    def memory_types(self) -> list[tuple[int, int, int]]:
        """Return each (index, flags, bytes in its heap), except types for special uses."""
        found = vk.vkGetPhysicalDeviceMemoryProperties(self.handle)
        types = [found.memoryTypes[index] for index in range(found.memoryTypeCount)]
        return [
            (index, type.propertyFlags, found.memoryHeaps[type.heapIndex].size)
            for index, type in enumerate(types)
            if type.propertyFlags < vk.VK_MEMORY_PROPERTY_LAZILY_ALLOCATED_BIT
        ]

    def largest_buffer(self) -> int:
        """Return the size of the largest buffer that can be allocated."""
        sizes = [self.properties("VkPhysicalDeviceMaintenance3Properties").maxMemoryAllocationSize]
        if self.has("VK_KHR_maintenance4", (1, 3)):
            sizes.append(self.properties("VkPhysicalDeviceMaintenance4Properties").maxBufferSize)
        return int(min(sizes))

    def matrix_products(self) -> list[Any]:
        """Return each `VkCooperativeMatrixPropertiesKHR`."""
        name = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"
        ask = ffi.cast(f"PFN_{name}", lib.vkGetInstanceProcAddr(self._instance, name.encode()))
        count = ffi.new("uint32_t *")
        ask(self.handle, count, ffi.NULL)
        blank = {"sType": vk.VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR}
        self._products = ffi.new("VkCooperativeMatrixPropertiesKHR[]", [blank] * count[0])
        ask(self.handle, count, self._products)
        return list(self._products)

    @cached_property
    def cuda_obstacle(self) -> str | None:
        """The reason why arrays cannot be shared with CUDA, or None if they can."""
        if not self.driver().startswith("NVIDIA"):
            return f"{self.name} is not a card with NVIDIA's driver"
        if EXPORTS_MEMORY not in self.extensions:
            return f"{self.name} lacks {EXPORTS_MEMORY}, which only Linux has"
        return None if _has_cuda_bindings() else "it needs `pip install cuda-bindings`"

    def identity(self) -> tuple[object, ...]:
        """Return values that change whenever the device's compiled pipelines are outdated."""
        found = self._properties
        uuid = bytes(ffi.buffer(found.pipelineCacheUUID))
        # The system has the last compiler on macOS.
        system = os.uname().release if hasattr(os, "uname") else ""
        return found.vendorID, found.deviceID, found.driverVersion, uuid, system, sys.maxsize

    def driver(self) -> str:
        """Return the driver's name and version."""
        version = "Vulkan {}.{}".format(*version_of(self._properties.apiVersion))
        if not self.has("VK_KHR_driver_properties", (1, 2)):
            return f"{self.name}; {version}"  # Most devices' names start as their drivers' do.
        driver = self.properties("VkPhysicalDeviceDriverProperties")
        return f"{_text(driver.driverName)} {_text(driver.driverInfo)}; {version}"


def physical_devices() -> list[PhysicalDevice]:
    """Return the devices that have Vulkan 1.1 and a compute queue."""
    with vulkan_errors("Vulkan cannot start"):
        try:
            # To ask first whether the loader has the extension would open every driver once more.
            try:
                instance = _instance(portable=True)
            except vk.VkErrorExtensionNotPresent:
                instance = _instance(portable=False)
            handles = vk.vkEnumeratePhysicalDevices(instance)
        except (vk.VkErrorIncompatibleDriver, vk.VkErrorInitializationFailed):
            return []  # How the loader says that it has no driver, or no driver has a device.
        found = [PhysicalDevice(instance, handle) for handle in handles]
    return [p for p in found if p.version >= (1, 1) and p.queue_family is not None]


def _instance(portable: bool) -> Any:
    """MoltenVK is listed only for those who ask for drivers that are not fully conformant."""
    application = vk.VkApplicationInfo(pEngineName="spvbuild", apiVersion=_NEWEST)
    info = vk.VkInstanceCreateInfo(
        flags=vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR * portable,
        pApplicationInfo=application,
        ppEnabledExtensionNames=[_PORTABILITY] * portable or None,
    )
    return vk.vkCreateInstance(info, None)


def _has_cuda_bindings() -> bool:
    try:
        return "cuda.bindings" in sys.modules or find_spec("cuda.bindings") is not None
    except ImportError:
        return False


def _extensions(device: Any) -> frozenset[str]:
    count = ffi.new("uint32_t *", 1024)
    found = ffi.new("VkExtensionProperties[]", count[0])
    if lib.vkEnumerateDeviceExtensionProperties(device, ffi.NULL, count, found) < 0:
        return frozenset()
    return frozenset(_text(found[at].extensionName) for at in range(count[0]))


def _text(characters: Any) -> str:
    return str(ffi.string(characters).decode("utf-8", "replace"))
