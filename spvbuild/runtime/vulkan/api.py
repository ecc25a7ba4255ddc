"""The `vulkan` package, and its failures as ours.

Its wrappers serve for set-up. They do not keep nested structures alive, so callers hold each in a
variable. Launches use `lib`, which is several times quicker.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import vulkan as vk

from spvbuild.errors import DeviceError

ffi, lib = vk.ffi, vk.lib
OUT_OF_MEMORY = (vk.VkErrorOutOfDeviceMemory, vk.VkErrorOutOfHostMemory, vk.VkErrorTooManyObjects)

__all__ = ["OUT_OF_MEMORY", "failure", "ffi", "lib", "version_of", "vk", "vulkan_errors"]


@contextmanager
def vulkan_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except (vk.VkError, vk.VkException) as error:
        raise DeviceError(f"{doing}: {type(error).__name__}") from None


def failure(result: int) -> str:
    """The name of a `VkResult`."""
    return str(ffi.string(ffi.cast("VkResult", result)))


def version_of(packed: int) -> tuple[int, int]:
    return packed >> 22 & 0x7F, packed >> 12 & 0x3FF
