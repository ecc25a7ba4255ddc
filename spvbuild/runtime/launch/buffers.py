"""Checks an argument against the layout of the buffer that it is for."""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from spvbuild.artifact.function import ArrayParameter
from spvbuild.artifact.launch import MAX_ELEMENTS
from spvbuild.artifact.layout import Layout, Member, Repeat, Struct, extent
from spvbuild.artifact.manifest import Resource
from spvbuild.errors import ArgumentTypeError, ArgumentValueError, Error
from spvbuild.runtime.arrays.device_array import DeviceArray, as_array, native
from spvbuild.runtime.arrays.packing import (
    Field,
    Packed,
    describe,
    fields_of,
    is_list_of_structs,
    layout_of,
    wrong_dtype,
)
from spvbuild.runtime.device.interface import Device
from spvbuild.runtime.device.lru import remember

if TYPE_CHECKING:
    from numpy.typing import NDArray

_ARRAYS = (DeviceArray, np.ndarray)


class Form:
    """One view of a binding, and which arrays already have its bytes."""

    def __init__(self, block: Struct) -> None:
        self.block = block
        self.fields = list(fields_of(block))
        self.fixed_bytes = extent(block)
        last = max(block.members, key=lambda member: member.offset, default=None)
        is_open = last and isinstance(last.layout, Repeat) and last.layout.length is None
        self.tail = last if is_open else None
        dtypes = {field.dtype for field in self.fields}
        self.dtype = dtypes.pop() if len(dtypes) == 1 else None
        """Of every value, where they have the same one."""
        only = block.members[0] if len(block.members) == 1 and not block.members[0].offset else None
        self.content: Layout = only.layout if only else block
        self.has_structs = any(field.path[1:] for field in self.fields)
        self.stride = self.tail.layout.stride if self.tail else 0  # type: ignore[union-attr]
        self.is_dense = self._is_dense()

    def matches(self, array: NDArray[Any] | DeviceArray, dtype: np.dtype[Any]) -> bool:
        """Whether the array's elements, in C order, lie where the shader looks for them."""
        if dtype.names is not None:
            whole = [layout_of(dtype)] if array.size == 1 else []
            repeated = Repeat(layout_of(dtype), array.size, dtype.itemsize)
            pairs = [
                (given, want) for given in (repeated, *whole) for want in (self.content, self.block)
            ]
            return any(_same_fields(given, wanted) for given, wanted in pairs)
        if self.dtype is None or dtype != self.dtype:
            return False
        if self.is_dense:
            return True
        # With padding, rows as wide as the stride show that the caller has allowed for it.
        rows = (math.prod(array.shape[axis:]) * dtype.itemsize for axis in range(1, array.ndim))
        return self._padded_stride() in rows

    def size_error(self, nbytes: int, name: str) -> Error | None:
        if self.tail and nbytes > self.tail.offset and (nbytes - self.tail.offset) % self.stride:
            return ArgumentValueError(
                f"{name} has elements of {self.stride} bytes,"
                f" and {nbytes - self.tail.offset} bytes are not a whole number of them"
            )
        return None

    def stride_error(self, array: NDArray[Any] | DeviceArray, name: str) -> Error:
        if wanted := self._padded_stride():
            given = math.prod(array.shape[1:]) * array.dtype.itemsize
            if given != wanted:
                return ArgumentValueError(
                    f"{name} has a stride of {wanted} bytes in the shader and {given} in the array;"
                    f" pad each element to {wanted} bytes"
                )
        offsets = ", ".join(f"{'.'.join(f.path)}: {f.dtype} at {f.offset}" for f in self.fields)
        return ArgumentValueError(f"{name} is laid out as {offsets}, and the array is not")

    def _padded_stride(self) -> int:
        return self.content.stride if isinstance(self.content, Repeat) else 0

    def _is_dense(self) -> bool:
        used = sum(f.dtype.itemsize * math.prod(n or 1 for n in f.shape) for f in self.fields)
        return used == (self.tail.offset + self.stride if self.tail else self.fixed_bytes)


def _same_fields(given: Layout, wanted: Layout) -> bool:
    def same(mine: Field, theirs: Field) -> bool:
        return (
            (mine.dtype, mine.offset, mine.strides) == (theirs.dtype, theirs.offset, theirs.strides)
            and all(b in (None, a) for a, b in zip(mine.shape, theirs.shape, strict=True))
            and (mine.path == theirs.path or not all(theirs.path))
        )

    mine, theirs = list(fields_of(given)), list(fields_of(wanted))
    return len(mine) == len(theirs) and all(map(same, mine, theirs))


class BufferParameter:
    def __init__(
        self, resource: Resource, kernel: str, name: str, array: ArrayParameter | None = None
    ) -> None:
        """A Python kernel's `array` takes only its own type, whatever else it is viewed as."""
        self.resource, self.short_name, self.name = resource, name, f"{kernel}: {name}"
        self.forms = [Form(view) for view in resource.views]
        self.least_bytes = max(form.fixed_bytes for form in self.forms)
        """Proofs take every view's fixed part to be there."""
        self.one_element_bytes = max(
            form.tail.offset + form.stride if form.tail else 0 for form in self.forms
        )
        self.min_alignment = 1
        """What the kernel asks of the buffer's address, whatever the device does."""
        self.array = array
        if array:
            self.forms = [Form(Struct((Member("", 0, Repeat(array.element, None, array.stride)),)))]
        self._taken: dict[tuple[Any, ...], tuple[int, bytes]] = {}
        """By their shapes and dtypes, arrays that did as they were."""

    def accept(self, value: Any) -> tuple[Any, int, bytes]:
        """(the array if its bytes will do, or else a `Packed`; those bytes' number; its shape).

        The shape is as a Python kernel takes it, if it does.
        """
        if type(value) not in _ARRAYS and not isinstance(
            value := as_array(value, self.name), _ARRAYS
        ):
            if self.array and self._takes_as_structs(value):
                structs = np.array(value, object)
                packed = self._pack(list(structs.flat), self.forms)
                return packed, packed.bytes.nbytes, self._pushed_shape(structs.shape, self.array)
            packed = self._pack_block(value)
            return packed, packed.bytes.nbytes, b""
        key = shape, dtype = value.shape, value.dtype
        if known := self._taken.get(key):
            return value, *known
        if dtype.kind == "V" and dtype.name == "bfloat16":  # From ml_dtypes.
            return self.accept(value.view(np.uint16))
        pushed = self._pushed_shape(shape, self.array) if self.array else b""
        dtype, nbytes, refusals = native(dtype), value.nbytes, []
        for form in self.forms:
            if form.matches(value, dtype):
                if not (refusal := form.size_error(nbytes, self.name)):
                    return value, *remember(self._taken, key, (nbytes, pushed))
                refusals.append(refusal)
        if refusals:
            raise refusals[0]
        packed = self._repack(value, dtype)
        return packed, packed.bytes.nbytes, pushed

    def check_reach(self, nbytes: int, device: Device) -> None:
        kind = self.resource.kind
        if nbytes < self.least_bytes:
            raise ArgumentValueError(
                f"{self.name} needs at least {self.least_bytes} bytes, not {nbytes}"
            )
        if not nbytes and self.resource.measured and any(f.stride == 1 for f in self.forms):
            raise ArgumentValueError(
                f"{self.name} is empty, and Vulkan cannot give an array of bytes a length of 0"
            )
        if nbytes > device.limits.buffer_bytes[kind]:
            raise ArgumentValueError(
                f"{self.name} has {nbytes} bytes, and a {kind} buffer on {device.name}"
                f" can have {device.limits.buffer_bytes[kind]}; pass it in slices"
            )

    def alignment(self, device: Device) -> int:
        return max(device.limits.buffer_alignment[self.resource.kind], self.min_alignment)

    def _pushed_shape(self, shape: tuple[int, ...], array: ArrayParameter) -> bytes:
        lanes = (array.element.length,) if isinstance(array.element, Repeat) else ()
        if len(shape) < array.axes or shape[array.axes :] != lanes:
            wanted = ", ".join([*"nmkl"[: array.axes], *map(str, lanes)])
            raise ArgumentValueError(
                f"{self.name} takes an array of shape ({wanted}{',' * (len(wanted) == 1)}),"
                f" not {shape}; reshape it"
            )
        if (most := math.prod(shape) or max(shape)) > MAX_ELEMENTS:
            raise ArgumentValueError(f"{self.name} has {most} elements, past {MAX_ELEMENTS}")
        return struct.pack(f"<{array.axes}I", *shape[: array.axes]) if array.axes > 1 else b""

    def _takes_as_structs(self, value: Any) -> bool:
        return is_list_of_structs(value) and any(form.has_structs for form in self.forms)

    def _pack_block(self, value: Any) -> Packed:
        is_block = not self.array and isinstance(value, Mapping | np.void)
        if self.resource.kind == "storage" and not is_block and not self._takes_as_structs(value):
            raise ArgumentTypeError(
                f"{self.name} takes a NumPy array or a DeviceArray, not {describe(value)}"
            )
        return self._pack(value, self.forms)

    def _repack(self, array: NDArray[Any] | DeviceArray, dtype: np.dtype[Any]) -> Packed:
        forms = self.forms
        if dtype.names is None:
            dtypes = list(dict.fromkeys(form.dtype for form in forms if form.dtype is not None))
            if dtypes and dtype not in dtypes:
                raise wrong_dtype(self.name, dtype, dtypes)
            forms = [
                form for form in forms if form.dtype is not None and form.dtype == dtype
            ] or forms
        if isinstance(array, DeviceArray):
            raise forms[0].stride_error(array, self.name)
        try:
            return self._pack(array, forms)
        except ArgumentValueError:
            if dtype.names is None:
                raise forms[0].stride_error(array, self.name) from None
            raise

    def _pack(self, value: Any, forms: list[Form]) -> Packed:
        for form in forms[:-1]:
            with suppress(Error):
                return Packed(form.block, value, self.name)
        return Packed(forms[-1].block, value, self.name)
