"""Checks the operands of an operation, and brings them to its device."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from spvbuild.errors import ArgumentTypeError, ArgumentValueError
from spvbuild.runtime.arrays.device_array import DeviceArray, as_array, upload
from spvbuild.runtime.device.interface import Device


def unsupported(what: str) -> ArgumentTypeError:
    """The error for anything that only the host could compute."""
    return ArgumentTypeError(
        f"{what} is not supported on the device; to compute on the host, call .numpy() on each"
        " device array first"
    )


def require_number(dtype: np.dtype[Any], name: str, may_be_complex: bool = False) -> np.dtype[Any]:
    """Returns the dtype in the device's byte order, or raises if no kernel computes with it."""
    is_complex = may_be_complex and dtype.char in "FD"
    if not is_complex and (dtype.kind not in "biuf" or dtype.itemsize > 8):
        raise unsupported(f"{name} with dtype {dtype}")
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def common_device(values: Iterable[Any], name: str) -> Device:
    """The device that holds all the device arrays among the values."""
    first, *others = [value.device for value in values if type(value) is DeviceArray]
    for other in others:
        if other is not first:
            raise ArgumentValueError(
                f"{name} has arrays on different devices: {first.name} and {other.name};"
                " copy one with spv.to_device"
            )
    return first


def on_device(value: Any, device: Device, name: str) -> DeviceArray:
    """A device array as it is, and a copy of any other array or number."""
    if type(value) is DeviceArray:
        return value
    array = np.asarray(as_array(value, name))
    if array.dtype.hasobject or array.dtype.kind not in "biufcV":
        raise unsupported(f"{name} of a {type(value).__name__} with dtype {array.dtype}")
    return upload(device, array)


def require_output(out: Any, name: str) -> DeviceArray:
    """Returns `out`, or raises if a kernel cannot write it."""
    if type(out) is not DeviceArray:
        raise unsupported(f"{name} into a {type(out).__name__} on the host")
    out._require_writable()
    return out


def around_axes(shape: tuple[int, ...], first: int, last: int) -> tuple[int, int, int]:
    """The shape as three lengths: before the axes from `first` to `last`, along them, and after."""
    end = last + 1
    return math.prod(shape[:first]), math.prod(shape[first:end]), math.prod(shape[end:])
