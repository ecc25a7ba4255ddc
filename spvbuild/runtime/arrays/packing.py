"""Moves values between Python's dicts and arrays, and the bytes of a padded block."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spvbuild.artifact.layout import ArrayLayout, Layout, Member, Scalar, Struct, padded_size
from spvbuild.errors import ArgumentTypeError, ArgumentValueError, suggestion
from spvbuild.runtime.arrays.device_array import DeviceArray, as_array
from spvbuild.runtime.device.views import native

_MAX_GROWTH, _SMALL_BYTES = 256, 64 << 20
"""Limits on padding, against a damaged layout. Real padding grows data at most 16-fold."""
_MAX_AXES = 64
_INEXACT = {"f": (float, np.floating), "c": (float, complex, np.inexact)}
"""The numbers that each kind of dtype takes, besides integers."""


class Field(NamedTuple):
    """All the values of one scalar member, as a strided array over the block's bytes."""

    path: tuple[str, ...]
    dtype: np.dtype[Any]
    offset: int
    shape: tuple[int | None, ...]
    strides: tuple[int, ...]


_ROOT = Field((), np.dtype("u1"), 0, (), ())


def fields_of(layout: Layout, at: Field = _ROOT) -> Iterator[Field]:
    """The scalar fields of a layout, in the order of its members."""
    if isinstance(layout, Scalar):
        yield at._replace(dtype=np.dtype(layout.dtype))
    elif isinstance(layout, ArrayLayout):
        yield from fields_of(layout.element, _repeated(at, layout))
    else:
        for member in layout.members:
            yield from fields_of(member.layout, _inside(at, member))


def layout_of(dtype: np.dtype[Any]) -> Layout:
    """The layout of a NumPy dtype."""
    if dtype.subdtype:
        layout, stride = layout_of(dtype.base), dtype.base.itemsize
        for length in reversed(dtype.shape):
            layout, stride = ArrayLayout(layout, length, stride), stride * length
        return layout
    if dtype.fields is None:
        return Scalar(dtype.str[1:])
    return Struct(tuple(Member(name, f[1], layout_of(f[0])) for name, f in dtype.fields.items()))


def _repeated(at: Field, repeat: ArrayLayout) -> Field:
    return at._replace(shape=(*at.shape, repeat.length), strides=(*at.strides, repeat.stride))


def _inside(at: Field, member: Member) -> Field:
    return at._replace(path=(*at.path, member.name), offset=at.offset + member.offset)


class _Slot(NamedTuple):
    """A field, and where the caller keeps its value."""

    field: Field
    values: NDArray[Any]
    given: Any
    owner: tuple[Any, Any] | None
    """The dict or struct that holds the value, and its key there."""


class Packed:
    """A value laid out as a block. Arrays must have the right dtype, unless `convert` is set."""

    def __init__(self, layout: Layout, value: Any, label: str, convert: bool = False) -> None:
        self._label, self._convert = label, convert
        self._runtime_lengths: set[int] = set()
        self._slots = list(self._match(layout, value, _ROOT, None))
        runtime_lengths = self._runtime_lengths
        runtime_lengths |= {len(s.values) for s in self._slots if s.field.shape[:1] == (None,)}
        if len(runtime_lengths) > 1:
            raise ArgumentValueError(f"{label}: its members differ in length: {runtime_lengths}")
        nbytes = padded_size(layout, max(runtime_lengths, default=0))
        given = sum(slot.values.nbytes for slot in self._slots)
        if nbytes > max(_MAX_GROWTH * given, _SMALL_BYTES):
            raise ArgumentValueError(f"{label}: its layout pads {given} bytes to {nbytes}")
        try:
            self.bytes = np.zeros(nbytes, np.uint8)
        except (MemoryError, ValueError):
            raise ArgumentValueError(
                f"{label}: the host has no room for its {nbytes} bytes"
            ) from None
        for slot in self._slots:
            self._view(slot)[...] = slot.values

    def outputs(self) -> list[NDArray[Any]]:
        """The caller's arrays that `unpack` writes. Raises for a value that cannot be written."""
        owners: dict[tuple[int, Any], Field] = {}
        for field, _, given, owner in self._slots:
            if isinstance(given, np.ndarray):
                continue
            if not owner or not isinstance(owner[0], MutableMapping):
                raise ArgumentTypeError(
                    f"{self._name(field)} is written, so it must be an array,"
                    f" not {type(given).__name__}"
                )
            if (first := owners.setdefault((id(owner[0]), owner[1]), field)) is not field:
                raise ArgumentValueError(
                    f"{self._name(first)} and {self._name(field)} are both written, and they are"
                    " in the same dict; give each struct its own"
                )
        return [slot.given for slot in self._slots if isinstance(slot.given, np.ndarray)]

    def unpack(self) -> None:
        """Copies `bytes` back into the caller's arrays and dicts."""
        for slot in self._slots:
            values = self._view(slot).reshape(np.shape(slot.given))
            if isinstance(slot.given, np.ndarray):
                slot.given[...] = values
            elif slot.owner:
                holder, key = slot.owner
                holder[key] = values.tolist()

    def _view(self, slot: _Slot) -> NDArray[Any]:
        field, values = slot.field, slot.values
        if not values.size:
            return np.empty_like(values)
        return np.ndarray(values.shape, field.dtype, self.bytes, field.offset, field.strides)

    def _name(self, field: Field) -> str:
        return ".".join([self._label, *filter(None, field.path)]).replace(".[", "[")

    def _match(self, layout: Layout, value: Any, at: Field, owner: Any) -> Iterator[_Slot]:
        value = as_array(value, self._label)
        if isinstance(layout, Scalar):
            field = at._replace(dtype=np.dtype(layout.dtype))
            yield _Slot(field, self._shaped(self._typed(value, field), field), value, owner)
        elif isinstance(layout, ArrayLayout):
            yield from self._match(layout.element, value, _repeated(at, layout), owner)
        elif at.shape and is_list_of_structs(value):
            for item, place in zip(value, self._elements(at, len(value)), strict=True):
                yield from self._match(layout, item, place, None)
        elif (keys := self._keys(layout.members, value, self._name(at))) is None:
            (only,) = layout.members
            yield from self._match(only.layout, value, _inside(at, only), owner)
        else:
            for member, key in zip(layout.members, keys, strict=True):
                yield from self._match(member.layout, value[key], _inside(at, member), (value, key))

    def _elements(self, at: Field, count: int) -> Iterator[Field]:
        """The place of each element along the first axis."""
        if at.shape[0] is None:
            self._runtime_lengths.add(count)
        elif count != at.shape[0]:
            raise ArgumentValueError(f"{self._name(at)} takes {at.shape[0]} structs, not {count}")
        for index in range(count):
            path, offset = (*at.path, f"[{index}]"), at.offset + index * at.strides[0]
            yield Field(path, at.dtype, offset, at.shape[1:], at.strides[1:])

    def _keys(self, members: tuple[Member, ...], value: Any, name: str) -> list[Any] | None:
        """Each member's key in the value; None if the value is itself that of the only member."""
        wanted = [member.name for member in members]
        is_struct = isinstance(value, np.ndarray | np.void) and value.dtype.names
        given = list(
            value.dtype.names if is_struct else value if isinstance(value, Mapping) else ()
        )
        if (
            len(members) == 1
            and wanted != given
            and not (given and _has_no_structs(members[0].layout))
        ):
            return None
        if not given and not isinstance(value, Mapping):
            raise ArgumentTypeError(
                f"{name} takes a dict or a structured array with {', '.join(wanted)},"
                f" not {describe(value)}"
            )
        if not all(wanted) and len(given) == len(wanted):  # Stripped: by position.
            return given
        for key in given:
            if key not in wanted:
                raise ArgumentTypeError(
                    f"{name} has no member {key!r}{suggestion(str(key), wanted)}"
                )
        if missing := [key for key in wanted if key not in given]:
            raise ArgumentTypeError(f"{name} lacks {', '.join(missing)}")
        return wanted

    def _typed(self, value: Any, field: Field) -> NDArray[Any]:
        if isinstance(value, DeviceArray) and not self._convert:
            raise ArgumentTypeError(
                f"{self._name(field)} is packed on the host, so it cannot be a DeviceArray"
            )
        if isinstance(value, np.ndarray) and not self._convert:
            if native(value.dtype) != field.dtype:
                raise wrong_dtype(self._name(field), value.dtype, [field.dtype])
            return value
        return _convert_numbers(value, field.dtype, self._name(field))

    def _shaped(self, values: NDArray[Any], field: Field) -> NDArray[Any]:
        """The leading axes may be of any shape that has the right size; the rest must be exact."""
        first, *rest = field.shape or (1,)
        leading = values.ndim - len(rest)
        count = math.prod(values.shape[: max(leading, 0)])
        if list(values.shape[leading:]) != rest or first not in (None, count):
            wanted = str(field.shape).replace("None", "n")
            raise ArgumentValueError(f"{self._name(field)} has shape {wanted}, not {values.shape}")
        return values.reshape((count, *values.shape[leading:]) if field.shape else ())


def is_list_of_structs(value: Any) -> bool:
    """Whether a value is a list or tuple, at any depth, that is empty or starts with a struct."""
    if not isinstance(value, list | tuple):
        return False
    for _ in range(_MAX_AXES):  # A list may hold itself.
        if not isinstance(value, list | tuple) or not value:
            break
        value = value[0]
    is_struct = isinstance(value, np.ndarray | np.void) and value.dtype.names is not None
    return (
        is_struct or isinstance(value, Mapping) or (isinstance(value, list | tuple) and not value)
    )


def _has_no_structs(layout: Layout) -> bool:
    return (
        _has_no_structs(layout.element)
        if isinstance(layout, ArrayLayout)
        else isinstance(layout, Scalar)
    )


def _convert_numbers(value: Any, dtype: np.dtype[Any], name: str) -> NDArray[Any]:
    """Numbers as a `dtype`, if they fit. A float is never taken for an integer."""
    numbers = np.array(None if isinstance(value, DeviceArray) else value, object)
    kinds = (int, np.integer, np.bool_, *_INEXACT.get(dtype.kind, ()))
    for number in numbers.flat:
        if not isinstance(number, kinds):
            what = describe(value if number is None else number)
            raise ArgumentTypeError(f"{name} takes {dtype}, not {what}")
        if not _fits(number, dtype):
            raise ArgumentValueError(f"{name} takes {dtype}, and {number} does not fit")
    return numbers.astype(dtype)


def _fits(number: Any, dtype: np.dtype[Any]) -> bool:
    if dtype.kind == "b":
        return number in (0, 1)
    if dtype.kind == "c":
        return all(_fits(part, np.finfo(dtype).dtype) for part in (number.real, number.imag))
    if dtype.kind != "f":
        return bool(np.iinfo(dtype).min <= int(number) <= np.iinfo(dtype).max)
    try:
        struct.pack(f"<{dtype.char}", number)
    except (OverflowError, struct.error):
        return False
    return True


def describe(value: Any) -> str:
    """A value's type, in the words of an error message."""
    if isinstance(value, np.ndarray | DeviceArray):
        return f"an array of {value.dtype}"
    return type(value).__name__


def wrong_dtype(name: str, given: np.dtype[Any], wanted: list[np.dtype[Any]]) -> Exception:
    """The error for an array that has none of the wanted dtypes."""
    return ArgumentTypeError(
        f"{name} takes {' or '.join(map(str, wanted))}, not {given};"
        f" convert it with .astype(np.{wanted[0]})"
    )
