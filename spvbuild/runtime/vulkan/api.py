"""The `vulkan` package, with its failures turned into `DeviceError`.

Its wrappers serve for set-up. They do not keep nested structures alive, so callers hold each in a
variable. Other calls use `lib`, which is several times quicker, and launches use `direct`.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from spvbuild.errors import DeviceError
from spvbuild.runtime.vulkan.loader import import_vulkan

vk = import_vulkan()
ffi, lib = vk.ffi, vk.lib
OUT_OF_MEMORY = (vk.VkErrorOutOfDeviceMemory, vk.VkErrorOutOfHostMemory, vk.VkErrorTooManyObjects)
_WATCHDOG = (
    " (a likely cause is the system's watchdog, which resets a GPU when a launch runs for about"
    " 2 s: split long launches into shorter ones)"
)


@contextmanager
def vulkan_errors(doing: str) -> Iterator[None]:
    """Turn a Vulkan error in the block into a `DeviceError` that starts with `doing`."""
    try:
        yield
    except (vk.VkError, vk.VkException) as error:
        cause = _WATCHDOG * isinstance(error, vk.VkErrorDeviceLost)
        raise DeviceError(f"{doing}: {type(error).__name__}{cause}") from None


def structure(kind: str, **fields: Any) -> Any:
    """Return a new `Vk...` structure, for what is made again and again.

    The package's own are slow, and are dropped by a weak reference, in which a Ctrl-C gets lost.
    """
    return ffi.new(f"Vk{kind} *", {"sType": _structure_type(kind), **fields})


@cache
def _structure_type(kind: str) -> int:
    return int(getattr(vk, f"Vk{kind}")().sType)


def address_of(handle: Any) -> int:
    """Return a handle or a function as an integer."""
    return int(ffi.cast("uint64_t", handle))


def direct(function: Any) -> Callable[..., None]:
    """Return a call of a `vkCmd...` function that takes half as long as one through `lib`.

    It keeps the GIL and checks no type. It takes 32-bit integers, bytes or None for pointers, and
    what `as_argument` makes of handles.
    """
    return ctypes.PYFUNCTYPE(None)(address_of(function))


def as_argument(handle: Any) -> Any:
    """Return a handle in the form that `direct` functions take."""
    return ctypes.c_void_p.from_param(address_of(handle))


def failure(result: int) -> str:
    """Return the name of a `VkResult`, with the likely cause if the device is lost."""
    cause = _WATCHDOG if result == vk.VK_ERROR_DEVICE_LOST else ""
    return f"{ffi.string(ffi.cast('VkResult', result))}{cause}"


def version_of(packed: int) -> tuple[int, int]:
    """Return (major, minor) of a packed Vulkan version."""
    return packed >> 22 & 0x7F, packed >> 12 & 0x3FF
