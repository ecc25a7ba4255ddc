"""Keeps compiled pipelines in the user's cache, for drivers that keep none on disk themselves.

Each pipeline has an entry of its own, so processes never merge data, and trimming drops only what
is unused. Drivers may crash on data that is damaged or another's: the cache's checksum catches the
one, and the key, which identifies the driver, the other.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from spvbuild.cache import Cache
from spvbuild.digests import cache_key, digest
from spvbuild.runtime.vulkan.api import ffi, lib, vk
from spvbuild.runtime.vulkan.logical import VulkanDeviceBase

HAVE_THEIR_OWN = ("NVIDIA", "AMD", "Intel", "radv", "NVK", "llvmpipe")
"""How the names of the drivers with a disk cache of their own start. Mesa's share one."""
_HEADER_BYTES = 32


def create_cached(
    device: VulkanDeviceBase, spirv: bytes, options: object, create: Callable[[Any], Any]
) -> Any:
    """Make a pipeline by `create`, which takes a `VkPipelineCache` or null.

    `options` has plain values for all else that the pipeline is made from.
    """
    if device.driver.startswith(HAVE_THEIR_OWN):
        return create(ffi.NULL)
    key = cache_key("pipeline", device.driver, device.physical.identity(), digest(spirv), options)
    if stored := Cache().read(key):
        with suppress(vk.VkError, vk.VkException):  # The driver may refuse even its own data.
            return _create_from(device.logical.handle, key, stored, create)
    return _create_from(device.logical.handle, key, b"", create)


def _create_from(handle: Any, key: str, stored: bytes, create: Callable[[Any], Any]) -> Any:
    initial = ffi.from_buffer(stored) if stored else None
    info = vk.VkPipelineCacheCreateInfo(initialDataSize=len(stored), pInitialData=initial)
    cache = vk.vkCreatePipelineCache(handle, info, None)
    try:
        pipeline = create(cache)
        if len(data := _data_of(handle, cache)) > _HEADER_BYTES and data != stored:
            Cache().write(key, data)
        return pipeline
    finally:
        lib.vkDestroyPipelineCache(handle, cache, ffi.NULL)


def _data_of(handle: Any, cache: Any) -> bytes:
    """The cache's content, or nothing if the driver does not give all of it."""
    size = ffi.new("size_t *")
    if lib.vkGetPipelineCacheData(handle, cache, size, ffi.NULL) != vk.VK_SUCCESS:
        return b""
    data = ffi.new("char[]", size[0])
    is_whole = lib.vkGetPipelineCacheData(handle, cache, size, data) == vk.VK_SUCCESS
    return bytes(ffi.buffer(data, size[0])) if is_whole else b""
