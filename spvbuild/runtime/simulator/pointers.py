"""Pointers, which exist only during lowering, and the layouts of their pointees."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from spvbuild.analysis import layouts
from spvbuild.ir import Instruction, Op
from spvbuild.ir.types import SCALARS, part_type
from spvbuild.runtime.simulator.builder import Builder, Value, dtype_of
from spvbuild.runtime.simulator.descriptors import is_resource_array, per_descriptor, resource_at
from spvbuild.runtime.simulator.machine import INDEX, Register, constant
from spvbuild.runtime.simulator.regions import Address, Index


@dataclass(frozen=True)
class Pointer:
    """A pointer into a region of memory."""

    address: Address
    layout: layouts.Place
    """The pointee's type, and the constant part of its offset."""
    parent: Pointer | None = None
    """The pointer that this one was indexed from."""


@dataclass(frozen=True)
class Handle:
    """An image, a sampler, or both."""

    address: Address
    sampler: Address | None = None
    """The sampler, if it has a binding of its own."""


@dataclass(frozen=True)
class ValuePointer:
    """A pointer to a built-in or an image, neither of which is in memory."""

    value: Value


class Layout(NamedTuple):
    """The size and alignment of a type, and the offsets of a struct's members, in bytes."""

    size: int
    alignment: int
    offsets: Sequence[int] = ()


def packed_layout(build: Builder, type: Instruction, bool_bytes: int = 1) -> Layout:
    """The tightest layout of a type that has no explicit one, as in shared or local memory."""
    if type.op in SCALARS:
        size = bool_bytes if type.op == Op.TypeBool else dtype_of(type).itemsize
        return Layout(size, size)
    if type.op != Op.TypeStruct:
        size, alignment, _ = packed_layout(build, type.operands[0], bool_bytes)
        return Layout(size * build.length(type), alignment)
    end, widest, offsets = 0, 1, []
    for member in type.operands:
        size, alignment, _ = packed_layout(build, member, bool_bytes)
        offsets.append(end + -end % alignment)
        end, widest = offsets[-1] + size, max(widest, alignment)
    return Layout(end + -end % widest, widest, offsets)


def stride_of(build: Builder, pointer: Pointer) -> int:
    """The distance in bytes between the elements of the pointee."""
    is_explicit, layout = pointer.address.region.kind == "bound", pointer.layout
    return layout.stride if is_explicit else packed_layout(build, layout.type.operands[0]).size


def length_of(build: Builder, pointer: Pointer) -> Register:
    """The number of elements in the pointee. A runtime array's depends on its buffer's size."""
    address, layout = pointer.address, pointer.layout
    if layout.type.op != Op.TypeRuntimeArray:
        return constant(INDEX, build.length(layout.type))
    start, stride = layout.offset, layout.stride

    def count(bound: Any, index: int) -> Any:
        return [np.array([max(bound.sizes[index] - start, 0) // stride], INDEX)]

    if address.descriptor is None:
        return Register(INDEX, lambda batch: count(address.region.memory(batch), 0)[0])
    return per_descriptor(build, [address], count, [], [INDEX])[0]


def member(build: Builder, pointer: Pointer, index: int) -> Pointer:
    """A pointer to a part of the pointee, by a constant index that is known to be in bounds."""
    address, layout = pointer.address, pointer.layout
    if address.region.kind == "bound":
        layout = layout.part(index)
    else:
        offsets = packed_layout(build, layout.type).offsets
        offset = offsets[index] if offsets else index * stride_of(build, pointer)
        layout = layouts.Place(part_type(layout.type, index), layout.offset + offset)
    return Pointer(address._replace(path=(*address.path, index)), layout, pointer)


def element(build: Builder, pointer: Pointer, index: Register, is_signed: bool = False) -> Pointer:
    """A pointer to a part of the pointee, by any index. An access through it checks the index."""
    if is_resource_array(pointer.address):
        block = layouts.Place(part_type(pointer.layout.type, 0))
        return Pointer(resource_at(build, pointer.address, index, is_signed), block)
    address, length = pointer.address, length_of(build, pointer)
    if index.known is not None and length.known is not None:
        number = build.literal(index)
        if number < min(build.literal(length), 1 << 8 * index.dtype.itemsize - 1):
            return member(build, pointer, number)
    may_straddle = length.known is None and address.descriptor is None
    stride, depth = stride_of(build, pointer), len(address.path)
    added = Index(index, stride, length, depth, is_signed, may_straddle)
    address = address._replace(path=(*address.path, index), indices=(*address.indices, added))
    return Pointer(address, member(build, pointer, 0).layout, pointer)


def offsets_in(build: Builder, pointer: Pointer) -> Iterator[int]:
    """The byte offset of each scalar in the pointee."""
    if pointer.layout.type.op in SCALARS:
        yield pointer.layout.offset
    else:
        for index in range(build.length(pointer.layout.type)):
            yield from offsets_in(build, member(build, pointer, index))
