"""Gets one launch's buffers onto the device, and its results back."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from spvbuild.errors import ArgumentTypeError, ArgumentValueError
from spvbuild.runtime.arrays import DeviceArray, as_array, native, overlap, roomy_copy, span_of
from spvbuild.runtime.buffers import BufferParameter
from spvbuild.runtime.device import Allocation, Device, Span
from spvbuild.runtime.devices import chosen_device
from spvbuild.runtime.faults import raise_faults
from spvbuild.runtime.packing import Packed

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Arguments:
    """Making one checks every buffer, before the device is touched."""

    def __init__(
        self,
        parameters: Sequence[BufferParameter],
        values: Sequence[Any],
        images: Sequence[tuple[BufferParameter, Any]] = (),
    ) -> None:
        self._given = [(p, as_array(v, p.name)) for p, v in zip(parameters, values, strict=True)]
        self._pairs = [(p, p.accept(value)) for p, value in self._given]
        self._on_device = [(p, v) for p, v in self._pairs if isinstance(v, DeviceArray)]
        self._waits = len(self._on_device) < len(self._pairs)
        self.device = _common_device([*self._on_device, *images])
        self.nbytes = [_bytes_of(v).nbytes for _, v in self._pairs]
        for parameter, nbytes in zip(parameters, self.nbytes, strict=True):
            parameter.check_reach(nbytes, self.device)
        self._check_outputs([*self._pairs, *images])
        self.copies: list[tuple[BufferParameter, Any, Any]] = []
        """Each argument that could not be bound where it is, and what stands in for it."""

    def shapes(self) -> bytes:
        """Those that a Python kernel takes."""
        return b"".join(
            struct.pack(f"<{array.axes}I", *value.shape[: array.axes])
            for parameter, value in self._given
            if (array := parameter.array) and array.axes > 1
        )

    def prepare_to_record(self) -> None:
        """A uniform block is taken as it is now, like a scalar."""
        for parameter, value in self._pairs:
            if not isinstance(value, DeviceArray) and parameter.resource.kind != "uniform":
                raise ArgumentTypeError(
                    f"{parameter.name} is on the host, and a recording takes only device arrays;"
                    " pass it through spv.to_device"
                )
        self._waits = False

    def add_spilled(self, parameter: BufferParameter, scalars: bytes) -> None:
        """Unlike other host values, they do not make the launch wait."""
        self._pairs.append((parameter, np.frombuffer(scalars, np.uint8)))
        self.nbytes.append(len(scalars))

    def place(self, needs_an_element: bool) -> tuple[Any, ...]:
        """A guarded read lands on element 0, so with `needs_an_element` an empty array gets one."""
        spans = []
        for (parameter, value), nbytes in zip(self._pairs, self.nbytes, strict=True):
            size = max(nbytes, parameter.one_element_bytes) if needs_an_element else nbytes
            if isinstance(value, DeviceArray):
                spans.append(self._place_device_array(parameter, value, size))
            else:
                copy = Allocation(self.device, self.device.allocate(size))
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
        if self._waits:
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
        span = span_of(array, parameter.alignment(self.device))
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

    def _check_outputs(self, pairs: list[tuple[BufferParameter, Any]]) -> None:
        outputs: list[tuple[BufferParameter, Any]] = [
            (parameter, array)
            for parameter, value in pairs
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


def _common_device(residents: list[tuple[BufferParameter, Any]]) -> Device:
    if not residents:
        return chosen_device()
    first, device = residents[0][0], residents[0][1].device
    for parameter, other in residents:
        if other.device is not device:
            raise ArgumentValueError(
                f"{first.name} and {parameter.short_name} are on different devices:"
                f" {device.name} and {other.device.name}"
            )
    return device  # type: ignore[no-any-return]


def _bytes_of(value: Any) -> Any:
    return value.bytes if isinstance(value, Packed) else value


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
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return bool(np.shares_memory(a, b))
    return a is b
