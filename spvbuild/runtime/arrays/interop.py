"""Views other libraries' host tensors and buffers as NumPy arrays, without a copy."""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spvbuild.errors import ArgumentTypeError

_HOST_DEVICE_TYPES = (1, 3, 11)
"""DLPack's device types for CPU memory, and for pinned CUDA and ROCm memory."""
_ON_ANOTHER_DEVICE = (
    "it is on another library's device; move it to the CPU, or from CUDA with spv.to_device"
)


def as_host_array(value: Any, name: str) -> Any:
    """A NumPy array on the value's memory, or the value itself if it exposes none."""
    try:
        if not hasattr(value, "__dlpack__") and hasattr(value, "__cuda_array_interface__"):
            raise ValueError(_ON_ANOTHER_DEVICE)
        if hasattr(value, "__dlpack__"):
            return _from_dlpack(value)
        if hasattr(value, "__array_interface__"):
            return np.asarray(value)
        try:
            buffer = memoryview(value)
        except TypeError:
            return value
        return np.asarray(buffer)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ArgumentTypeError(
            f"{name} cannot take this {type(value).__name__} as a host array: {error}"
        ) from None


def _from_dlpack(value: Any) -> NDArray[Any]:
    if (
        hasattr(value, "__dlpack_device__")
        and value.__dlpack_device__()[0] not in _HOST_DEVICE_TYPES
    ):
        raise ValueError(_ON_ANOTHER_DEVICE)
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        if value.is_neg():  # It would hand over the values without their pending sign.
            raise ValueError("it is only marked as negated; call its resolve_neg()")
        if value.dtype == torch.bfloat16 and not value.requires_grad:
            value = value.view(torch.uint16)  # NumPy has only their bits.
    array = np.from_dlpack(value)
    if array.flags.writeable or not _may_be_written(value, array):
        return array
    interface = array.__array_interface__
    interface["data"] = (interface["data"][0], False)
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


def _may_be_written(value: Any, array: NDArray[Any]) -> bool:
    """Before version 1, DLPack could not say, and so NumPy takes every such array as read-only."""
    if hasattr(value, "__array__"):
        own = np.asarray(value)
        return bool(own.flags.writeable and own.ctypes.data == array.ctypes.data)
    try:
        value.__dlpack__()  # A producer must refuse the old form for what is read-only.
    except BufferError:
        return False
    return True
