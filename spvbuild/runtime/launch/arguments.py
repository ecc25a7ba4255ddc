"""Gets one launch's buffers onto the device, and its results back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from spvbuild.errors import ArgumentTypeError, ArgumentValueError, Error
from spvbuild.runtime.arrays.claims import share_host_memory
from spvbuild.runtime.arrays.device_array import (
    DeviceArray,
    allocate,
    as_array,
    copy_work,
    ends_its_memory,
    native,
    overlap,
    span_of,
)
from spvbuild.runtime.arrays.packing import Packed
from spvbuild.runtime.device.faults import raise_faults
from spvbuild.runtime.device.interface import Allocation, Device, Span
from spvbuild.runtime.device.streams import Taker, Work, perform
from spvbuild.runtime.devices import chosen_device
from spvbuild.runtime.launch.buffers import BufferParameter

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Arguments:
    """Making one checks every buffer, before the device is touched."""

    def __init__(
        self,
        parameters: Sequence[BufferParameter],
        values: Sequence[Any],
        images: Sequence[tuple[BufferParameter, Any]] = (),
        device: Device | None = None,
    ) -> None:
        """`device` takes the place of the chosen one, for a call on host arrays."""
        self._pairs: list[tuple[BufferParameter, Any]] = []
        self._on_device: list[tuple[BufferParameter, DeviceArray]] = []
        self._outputs: list[tuple[BufferParameter, Any]] = []
        self.nbytes: list[int] = []
        self.shapes = b""
        """Those that a Python kernel takes."""
        for parameter, given in zip(parameters, values, strict=True):
            value, nbytes, shape = parameter.accept(given)
            self._pairs.append(pair := (parameter, value))
            self.nbytes.append(nbytes)
            self.shapes += shape
            if type(value) is DeviceArray:
                self._on_device.append(pair)
            if parameter.resource.written:
                self._add_output(parameter, value)
        for parameter, image in images:
            if parameter.resource.written:
                self._add_output(parameter, image)
        self._waits = len(self._on_device) < len(self._pairs)
        self.device = device = device or _common_device([*self._on_device, *images])
        for parameter, nbytes in zip(parameters, self.nbytes, strict=True):
            parameter.check_reach(nbytes, device)
        self.can_be_bound_again = not self._waits
        """After `place`: whether the same arrays would do as they are, for any module."""
        self._results: list[tuple[Any, Any]] = []
        """Each output on the host, and the device memory that stands in for it."""
        self._copies: list[Any] = []
        self.before: list[Work] = []
        """After `place`: the copies on the device that must come before the launch."""
        self._after: list[Work] = []
        self.copied_back: list[Any] = []
        """After `place`: the memory of each device array that is written through a copy."""

    def prepare_to_record(self, recording: Taker) -> None:
        """A uniform block is taken as it is now, like a scalar."""
        for parameter, value in self._pairs:
            if not isinstance(value, DeviceArray) and parameter.resource.kind != "uniform":
                raise ArgumentTypeError(
                    f"{parameter.name} is on the host, and a recording takes only device arrays;"
                    " pass it through spv.to_device"
                )
        for _, output in self._outputs:
            recording.note_write(output)
        self._waits = False

    def add_spilled(self, parameter: BufferParameter, scalars: bytes) -> None:
        """Unlike other host values, they do not make the launch wait."""
        self._pairs.append((parameter, np.frombuffer(scalars, np.uint8)))
        self.nbytes.append(len(scalars))
        self.can_be_bound_again = False

    def place(self, needs_an_element: bool) -> tuple[Any, ...]:
        """A guarded read lands on element 0, so with `needs_an_element` an empty array gets one."""
        spans, device = [], self.device
        for (parameter, value), size in zip(self._pairs, self.nbytes, strict=True):
            if size < parameter.one_element_bytes:
                self.can_be_bound_again = False
                size = parameter.one_element_bytes if needs_an_element else size
            if type(value) is not DeviceArray:
                copy: Any = Allocation(device, device.allocate(size))
                device.write(memory := copy.memory, 0, _bytes_of(value))
                if parameter.resource.written:
                    self._results.append((value, copy))
            elif span := self._in_place(parameter, value, size):
                spans.append(span)
                continue
            else:
                copy = allocate(device, value.shape, value.dtype, size)
                memory = copy._allocation.memory
                if value.nbytes:
                    self.before.append(copy_work(value, copy))
                    if parameter.resource.written:
                        self._add_copy_back(copy_work(copy, value), value._allocation.memory)
            spans.append(Span(memory, 0, size))
            self.can_be_bound_again = False
            self._copies.append(copy)
        return tuple(spans)

    def host_bytes(self, position: int) -> bytes | None:
        value = _bytes_of(self._pairs[position][1])
        if isinstance(value, DeviceArray):
            return None
        return bytes(value.astype(native(value.dtype)).tobytes())

    def copy_in(self) -> None:
        """After `place`, and before the launch is queued."""
        for work in self.before:
            perform(self.device, work, self)

    def copy_back(self) -> None:
        """After the launch is queued: returns its results to device arrays."""
        for work in reversed(self._after):
            perform(self.device, work, self)

    def collect(self, bound: Sequence[Any]) -> None:
        """With host values, waits for the launch on that memory, and returns its results."""
        if self._waits:
            self.device.wait()
            raise_faults(self.device, reading=bound)
        for value, copy in self._results:
            if isinstance(value, Packed):
                self.device.read(copy.memory, 0, value.bytes)
                value.unpack()
            else:
                self.device.read(copy.memory, 0, value)

    def _add_copy_back(self, work: Work, memory: Any) -> None:
        self._after.append(work._replace(copies_back=[memory]))
        self.copied_back.append(memory)

    def _in_place(self, parameter: BufferParameter, array: DeviceArray, size: int) -> Span | None:
        """None if the launch must get a copy."""
        span, resource = span_of(array, parameter.alignment(self.device)), parameter.resource
        if span is None or span.nbytes < size:
            return None
        if resource.written:
            # A driver may round a binding up to whole words, and let stores past its end through.
            is_ragged = resource.measured and (size % 4 or not size)
            return None if is_ragged and not ends_its_memory(array) else span
        for _, output in self._outputs:
            if type(output) is DeviceArray and overlap(array, output):
                return None
        return span

    def _add_output(self, parameter: BufferParameter, value: Any) -> None:
        for array in value.outputs() if isinstance(value, Packed) else [value]:
            if isinstance(array, np.ndarray):
                _check_writable(array, parameter.name)
            for first, other in self._outputs:
                if _share_memory(other, array):
                    names = f"{first.name} and {parameter.short_name}"
                    raise ArgumentValueError(f"{names} are both written, and they overlap")
            self._outputs.append((parameter, array))


def host_outputs(parameters: Sequence[BufferParameter], values: Sequence[Any]) -> list[Any]:
    """The host arrays and dicts that a launch on those values writes."""
    found: list[Any] = []
    for at, value in enumerate(values):
        if type(value) is not DeviceArray and parameters[at].resource.written:
            found += [value] if type(value) is np.ndarray else _holders(value)
    return found


def _holders(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        yield value
        value = list(value.values())
    if isinstance(value, list | tuple):
        for each in value:
            yield from _holders(each)
        return
    with suppress(Error):  # The launch says what is wrong with it, by name.
        value = value.base if isinstance(value, np.void) else as_array(value, "")
    if isinstance(value, np.ndarray):
        yield value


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
    return share_host_memory(a, b)
