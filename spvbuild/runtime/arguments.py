"""Gets one launch's buffers onto the device, and its results back."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from spvbuild.errors import ArgumentValueError
from spvbuild.runtime.arrays import DeviceArray, native, overlap, roomy_copy, span_of
from spvbuild.runtime.buffers import BufferParameter
from spvbuild.runtime.device import Allocation, Device, Span
from spvbuild.runtime.devices import chosen_device
from spvbuild.runtime.faults import raise_faults
from spvbuild.runtime.packing import Packed

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Arguments:
    """Making one checks every buffer, before the device is touched."""

    def __init__(self, parameters: Sequence[BufferParameter], values: Sequence[Any]) -> None:
        self._pairs = [(p, p.accept(value)) for p, value in zip(parameters, values, strict=True)]
        self._on_device = [(p, v) for p, v in self._pairs if isinstance(v, DeviceArray)]
        self.has_host_values = len(self._on_device) < len(self._pairs)
        self.device = self._common_device()
        self.nbytes = [_bytes_of(v).nbytes for _, v in self._pairs]
        for parameter, nbytes in zip(parameters, self.nbytes, strict=True):
            _check_reach(parameter, nbytes, self.device)
        self._check_outputs()
        self.copies: list[tuple[BufferParameter, Any, Any]] = []
        """Each argument that could not be bound where it is, and what stands in for it."""

    def add_spilled(self, parameter: BufferParameter, scalars: bytes) -> None:
        """Unlike other host values, they do not make the launch wait."""
        self._pairs.append((parameter, np.frombuffer(scalars, np.uint8)))
        self.nbytes.append(len(scalars))

    def place(self, needs_an_element: bool) -> tuple[Span, ...]:
        """A guarded read lands on element 0, so with `needs_an_element` an empty array gets one."""
        spans = []
        for (parameter, value), nbytes in zip(self._pairs, self.nbytes, strict=True):
            size = max(nbytes, parameter.one_element_bytes) if needs_an_element else nbytes
            if isinstance(value, DeviceArray):
                spans.append(self._place_device_array(parameter, value, size))
            else:
                copy = Allocation(self.device, size)
                self.device.write(copy.memory, 0, _bytes_of(value))
                self.copies.append((parameter, value, copy))
                spans.append(Span(copy.memory, 0, size))
        return tuple(spans)

    @property
    def can_be_bound_again(self) -> bool:
        """After `place`: whether the same arrays would do as they are, for any module."""
        sizes = zip(self._pairs, self.nbytes, strict=True)
        return not self.copies and all(n >= p.one_element_bytes for (p, _), n in sizes)

    def host_bytes(self, position: int) -> bytes | None:
        value = self._pairs[position][1]
        if isinstance(value, DeviceArray):
            return None
        return bytes(_bytes_of(value).astype(native(_bytes_of(value).dtype)).tobytes())

    def collect(self) -> None:
        """After the launch is queued: copy back what it writes. With host values, wait for it."""
        written = [(value, copy) for p, value, copy in self.copies if p.resource.written]
        for value, copy in written:
            if isinstance(value, DeviceArray):
                value[...] = copy
        if self.has_host_values:
            self.device.wait()
            raise_faults(self.device)
        for value, copy in written:
            if isinstance(value, Packed):
                self.device.read(copy.memory, 0, value.bytes)
                value.unpack()
            elif not isinstance(value, DeviceArray):
                self.device.read(copy.memory, 0, value)

    def _place_device_array(
        self, parameter: BufferParameter, array: DeviceArray, size: int
    ) -> Span:
        span = span_of(array, self.device.limits.buffer_alignment[parameter.resource.kind])
        if (
            span is None
            or size > span.nbytes
            or (
                not parameter.resource.written
                and any(
                    p.resource.written and overlap(array, other) for p, other in self._on_device
                )
            )
        ):
            copy = roomy_copy(array, size)
            self.copies.append((parameter, array, copy))
            span = span_of(copy, 1)
        assert span is not None
        return span._replace(nbytes=size)

    def _common_device(self) -> Device:
        if not self._on_device:
            return chosen_device()
        first, array = self._on_device[0]
        for parameter, other in self._on_device:
            if other.device is not array.device:
                raise ArgumentValueError(
                    f"{first.name} and {parameter.short_name} are on different devices:"
                    f" {array.device.name} and {other.device.name}"
                )
        return array.device

    def _check_outputs(self) -> None:
        outputs: list[tuple[BufferParameter, Any]] = [
            (parameter, array)
            for parameter, value in self._pairs
            if parameter.resource.written
            for array in (value.outputs() if isinstance(value, Packed) else [value])
        ]
        for parameter, array in outputs:
            if isinstance(array, np.ndarray):
                _check_writable(array, parameter.name)
        for (first, a), (second, b) in combinations(outputs, 2):
            if _share_memory(a, b):
                raise ArgumentValueError(
                    f"{first.name} and {second.short_name} are both written, and they overlap"
                )


def _bytes_of(value: Any) -> Any:
    return value.bytes if isinstance(value, Packed) else value


def _check_reach(parameter: BufferParameter, nbytes: int, device: Device) -> None:
    kind = parameter.resource.kind
    if nbytes < parameter.least_bytes:
        raise ArgumentValueError(
            f"{parameter.name} needs at least {parameter.least_bytes} bytes, not {nbytes}"
        )
    if not nbytes and parameter.resource.measured and any(f.stride == 1 for f in parameter.forms):
        raise ArgumentValueError(
            f"{parameter.name} is empty, and Vulkan cannot give an array of bytes a length of 0"
        )
    if nbytes > device.limits.buffer_bytes[kind]:
        raise ArgumentValueError(
            f"{parameter.name} has {nbytes} bytes, and a {kind} buffer on {device.name}"
            f" can have {device.limits.buffer_bytes[kind]}; pass it in slices"
        )


def _check_writable(array: NDArray[Any], name: str) -> None:
    if not array.flags.forc and _overlaps_itself(array):
        problem = "its elements share memory"
    elif not array.flags.writeable:
        problem = "the array is read-only"
    elif not array.dtype.isnative:
        problem = "the array is not in this machine's byte order"
    else:
        return
    if array.size:
        raise ArgumentValueError(f"{name} is written, but {problem}; pass a plain copy")


def _overlaps_itself(array: NDArray[Any]) -> bool:
    covered = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < covered:
            return True
        covered += stride * (length - 1)
    return False


def _share_memory(a: Any, b: Any) -> bool:
    if isinstance(a, DeviceArray) or isinstance(b, DeviceArray):
        return type(a) is type(b) and overlap(a, b)
    return bool(np.shares_memory(a, b))
