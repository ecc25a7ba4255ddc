"""Arrays that live on a device."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from spvbuild.errors import ArgumentTypeError, ArgumentValueError, Error
from spvbuild.runtime.arrays.claims import require_unclaimed
from spvbuild.runtime.arrays.elements import Element
from spvbuild.runtime.arrays.host_reads import HostReadable, refuse_as_constant
from spvbuild.runtime.device.fault_tracking import Flow
from spvbuild.runtime.device.faults import raise_faults
from spvbuild.runtime.device.interface import Allocation, Device, Span
from spvbuild.runtime.device.streams import Work, current_recording, perform, queue_now
from spvbuild.runtime.device.views import View, dense_view
from spvbuild.runtime.devices import chosen_device

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray


class DeviceArray(HostReadable):
    """Made by `to_device`, `empty` and `zeros`. A slice is a view, as in NumPy."""

    __slots__ = ("__weakref__", "_allocation", "_dtype", "_identity", "_view")
    __module__ = "spvbuild"

    def __init__(self, allocation: Allocation, view: View, dtype: np.dtype[Any]) -> None:
        self._allocation, self._view, self._dtype = allocation, view, dtype
        # Equal for arrays that a launch treats alike; it keeps no memory in use.
        # Each launch hashes it, and a frozenset keeps its hash where a tuple does not.
        self._identity = frozenset([(allocation.memory, allocation.nbytes, view, dtype)])

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self._view.nbytes

    @property
    def device(self) -> Device:
        return self._allocation.device

    @property
    def T(self) -> DeviceArray:
        view = self._view._replace(shape=self.shape[::-1], strides=self._view.strides[::-1])
        return DeviceArray(self._allocation, view, self._dtype)

    def view(self, dtype: DTypeLike) -> DeviceArray:
        """The same bytes as another dtype. The last axis changes its length, as in NumPy."""
        with _as_our_error(f"cannot view {self}"):
            item = _storable(np.dtype(dtype))
            view = self._view.recast(item.itemsize)
        return DeviceArray(self._allocation, view, item)

    def copy(self) -> DeviceArray:
        """A contiguous copy on the same device."""
        copy = allocate(self.device, self.shape, self._dtype)
        copy._copy_from(self)
        return copy

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentTypeError("an array of shape () has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self._item())

    def __float__(self) -> float:
        return float(self._item())

    def __eq__(self, other: object) -> Any:
        """Element by element and on the host, as `!=` is."""
        return self.numpy() == other

    def __ne__(self, other: object) -> Any:
        return self.numpy() != other

    def __getitem__(self, key: Any) -> Any:
        part = self._select(key)
        if part.shape or key is ... or (type(key) is tuple and any(k is ... for k in key)):
            return part
        values = part._download()
        values.flags.writeable = False  # A struct's fields could be assigned to.
        if recording := current_recording():
            return Element(values[()], partial(recording.note_read, part), part.copy(), recording)
        return values[()]

    def __setitem__(self, key: Any, value: Any) -> None:
        part, recording = self._select(key), current_recording()
        if type(value) is Element and recording and recording.is_within(value.recording):
            is_alike = (value.on_device.device, value.on_device.dtype) == (self.device, self._dtype)
            value = value.on_device._repeated(part.shape) if is_alike else value.read()
        like_mine = (self.device, self._dtype, part.shape)
        if isinstance(value, DeviceArray) and (value.device, value.dtype, value.shape) == like_mine:
            part._copy_from(value.copy() if overlap(part, value) else value)
            return
        if recording and isinstance(value, DeviceArray):
            raise ArgumentValueError(
                f"assigning {value} to {part} goes through the host, and cannot be recorded;"
                " give them one shape, dtype and device"
            )
        with _as_our_error(f"cannot assign to {part}"):
            values = np.asarray(as_array(value, "an assignment"), self._dtype)
            spare = (1,) * (values.ndim - part.ndim)  # NumPy drops leading axes of one.
            values = np.broadcast_to(values, spare + part.shape).reshape(part.shape)
        if part._view.is_contiguous and not recording:
            require_unclaimed([memory := self._allocation.memory])
            self.device.write(memory, part._view.offset, values)
            if part._is_whole():
                self.device.trail.overwritten(memory)
        else:
            part._copy_from(upload(self.device, values))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle holds the values, on the device then in use."""
        return to_device, (self.numpy(),)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self._dtype})"

    def _select(self, key: Any) -> DeviceArray:
        try:
            return DeviceArray(self._allocation, self._view.select(key), self._dtype)
        except (TypeError, ValueError):
            with _as_our_error(f"cannot index {self}"):  # Only now: it would double a slice's cost.
                raise

    def _item(self) -> Any:
        if self.shape:
            raise ArgumentTypeError(f"{self} has axes, so it is not a number; index it")
        return self.numpy()[()]

    def _repeated(self, shape: tuple[int, ...]) -> DeviceArray:
        """An array of no axes as one of that shape, to be read."""
        view = self._view._replace(shape=shape, strides=(0,) * len(shape))
        return DeviceArray(self._allocation, view, self._dtype)

    def _is_whole(self) -> bool:
        return self.nbytes == self._allocation.nbytes

    def _download(self) -> NDArray[Any]:
        refuse_as_constant()
        out, source, device = np.empty(self.shape, self._dtype), self, self.device
        if not self._view.is_contiguous:
            source = allocate(device, self.shape, self._dtype)
            queue_now(device, copy_work(self, source))
        device.read(source._allocation.memory, source._view.offset, out)
        raise_faults(device, reading=(source._allocation.memory,))
        return out

    def _assign(self, values: NDArray[Any]) -> None:
        self[...] = values

    def _copy_from(self, source: DeviceArray) -> None:
        if self.nbytes:
            require_unclaimed([self._allocation.memory])
            if recording := current_recording():
                recording.note_write(self)
            perform(self.device, copy_work(source, self), (source, self))


_OUR_OWN = (DeviceArray, int, float, np.generic, dict, list, tuple)


def to_device(array: ArrayLike) -> DeviceArray:
    """A copy of `array` on the device in use."""
    if isinstance(array, DeviceArray) and current_recording():
        raise ArgumentValueError(
            f"a copy of {array} through the host cannot be recorded; use its .copy()"
        )
    with _as_our_error("to_device"):
        values = np.asarray(as_array(array, "to_device"))
    return upload(chosen_device(), values)


def empty(shape: int | Sequence[int], dtype: DTypeLike = np.float32) -> DeviceArray:
    """A new array on the device in use, with whatever values its memory had."""
    try:
        lengths = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
        item = np.dtype(dtype)
    except TypeError as error:
        raise ArgumentTypeError(f"shape {shape!r} and dtype {dtype!r}: {error}") from None
    if min(lengths, default=0) < 0:
        raise ArgumentValueError(f"shape {lengths} has a negative length")
    return allocate(chosen_device(), lengths + item.shape, item.base)


def zeros(shape: int | Sequence[int], dtype: DTypeLike = np.float32) -> DeviceArray:
    """A new array of zeros on the device in use."""
    array = empty(shape, dtype)
    device, memory = array.device, array._allocation.memory
    device.run(clear := partial(device.clear, memory, array.nbytes))
    if recording := current_recording():
        # Each run starts from zeros, as it would if it were not recorded.
        recording.take(device, Work(clear, [Flow((), (memory,), replaces=True)]), array)
    return array


def allocate(
    device: Device, shape: tuple[int, ...], dtype: np.dtype[Any], least_bytes: int = 0
) -> DeviceArray:
    view = dense_view(shape, _storable(dtype).itemsize)
    memory = device.allocate(max(nbytes := view.nbytes, least_bytes))
    return DeviceArray(Allocation(device, memory, nbytes), view, native(dtype))


def _storable(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.hasobject or dtype.kind not in "biufcV":
        raise ArgumentTypeError(f"a device holds numbers and records of them, not dtype {dtype}")
    return dtype


def copy_work(source: DeviceArray, target: DeviceArray) -> Work:
    read, written = source._allocation.memory, target._allocation.memory
    step = target.device.copier(read, source._view, written, target._view)
    return Work(step, [Flow((read,), (written,), (), target._is_whole())])


def upload(device: Device, array: NDArray[Any]) -> DeviceArray:
    copy = allocate(device, array.shape, array.dtype)
    device.write(copy._allocation.memory, 0, array)
    return copy


@contextmanager
def _as_our_error(doing: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except TypeError as error:
        raise ArgumentTypeError(f"{doing}: {error}") from None
    except (ValueError, OverflowError) as error:
        raise ArgumentValueError(f"{doing}: {error}") from None


def as_array(value: Any, name: str) -> Any:
    """Another library's tensor or buffer as a NumPy array on its memory; anything else as it is."""
    if isinstance(value, np.ndarray):
        return np.asarray(value)  # A subclass may do more on assignment, such as clear a mask.
    if type(value) is Element:
        return value.read()
    if isinstance(value, _OUR_OWN):
        return value
    from spvbuild.runtime.arrays.foreign import viewed

    return viewed(value, name)


def native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative and dtype.names is None else dtype.newbyteorder("=")


def overlap(a: DeviceArray, b: DeviceArray) -> bool:
    return a._allocation is b._allocation and a._view.overlaps(b._view)


def span_of(array: DeviceArray, alignment: int) -> Span | None:
    """None where the array is not one aligned run of bytes."""
    view = array._view
    if not (nbytes := view.nbytes):
        return Span(array._allocation.memory, 0, 0)
    if view.offset % alignment or not view.is_contiguous:
        return None
    return Span(array._allocation.memory, view.offset, nbytes)


def ends_its_memory(array: DeviceArray) -> bool:
    """Whether no other element comes after those of a contiguous array, where it is bound."""
    span = span_of(array, 1)
    return span is not None and span.offset + span.nbytes == array._allocation.nbytes
