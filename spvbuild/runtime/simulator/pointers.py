"""Pointers, which exist only while a module is lowered, and the layout of what they point to."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from spvbuild.analysis import layouts
from spvbuild.ir import Instruction, Op
from spvbuild.ir.types import SCALARS, part_of
from spvbuild.runtime.simulator.builder import Builder, Value, dtype_of
from spvbuild.runtime.simulator.elements import is_resource_array, per_element, resource_at
from spvbuild.runtime.simulator.machine import (
    INDEX,
    Register,
    constant,
)
from spvbuild.runtime.simulator.memory import Index, Place


@dataclass(frozen=True)
class Pointer:
    place: Place
    layout: layouts.Place
    """What it points to, and the constant part of its offset."""
    whole: Pointer | None = None
    """What it was indexed from."""


@dataclass(frozen=True)
class Handle:
    """An image, a sampler, or both."""

    place: Place
    sampler: Place | None = None
    """If it is bound apart."""


@dataclass(frozen=True)
class Fixed:
    """A pointer to a built-in or an image, which are not in memory."""

    value: Value


def measure(build: Builder, type: Instruction) -> tuple[int, int, list[int]]:
    """The size, alignment and members' offsets of a type whose layout is ours to choose."""
    if type.op in SCALARS:
        return dtype_of(type).itemsize, dtype_of(type).itemsize, []
    if type.op != Op.TypeStruct:
        size, alignment, _ = measure(build, type.operands[0])
        return size * build.length(type), alignment, []
    end, widest, offsets = 0, 1, []
    for member in type.operands:
        size, alignment, _ = measure(build, member)
        offsets.append(end + -end % alignment)
        end, widest = offsets[-1] + size, max(widest, alignment)
    return end + -end % widest, widest, offsets


def stride_of(build: Builder, pointer: Pointer) -> int:
    is_explicit, layout = pointer.place.region.kind == "bound", pointer.layout
    return layout.stride if is_explicit else measure(build, layout.type.operands[0])[0]


def length_of(build: Builder, pointer: Pointer) -> Register:
    place, layout = pointer.place, pointer.layout
    if layout.type.op != Op.TypeRuntimeArray:
        return constant(INDEX, build.length(layout.type))
    start, stride = layout.offset, layout.stride

    def count(bound: Any, at: int) -> Any:
        return [np.array([max(bound.sizes[at] - start, 0) // stride], INDEX)]

    if place.which is None:
        return Register(INDEX, lambda batch: count(place.region.memory(batch), 0)[0])
    return per_element(build, [place], count, [], [INDEX])[0]


def member(build: Builder, pointer: Pointer, index: int) -> Pointer:
    """A part that is sure to be there."""
    place, layout = pointer.place, pointer.layout
    if place.region.kind == "bound":
        layout = layout.part(index)
    else:
        is_struct = layout.type.op == Op.TypeStruct
        offset = (
            measure(build, layout.type)[2][index]
            if is_struct
            else index * stride_of(build, pointer)
        )
        layout = layouts.Place(part_of(layout.type, index), layout.offset + offset)
    return Pointer(place._replace(path=(*place.path, index)), layout, pointer)


def element(build: Builder, pointer: Pointer, index: Register, is_signed: bool = False) -> Pointer:
    """Any part. The index is checked when the pointer is used."""
    if is_resource_array(pointer.place):
        block = layouts.Place(part_of(pointer.layout.type, 0))
        return Pointer(resource_at(build, pointer.place, index, is_signed), block)
    place, length = pointer.place, length_of(build, pointer)
    if index.known is not None and length.known is not None:
        number = build.number(index)
        if number < min(build.number(length), 1 << 8 * index.dtype.itemsize - 1):
            return member(build, pointer, number)
    may_straddle = length.known is None and place.which is None
    stride, depth = stride_of(build, pointer), len(place.path)
    added = Index(index, stride, length, depth, is_signed, may_straddle)
    place = place._replace(path=(*place.path, index), indices=(*place.indices, added))
    return Pointer(place, member(build, pointer, 0).layout, pointer)


def offsets_in(build: Builder, pointer: Pointer) -> Iterator[int]:
    """Of each scalar, in bytes."""
    if pointer.layout.type.op in SCALARS:
        yield pointer.layout.offset
    else:
        for index in range(build.length(pointer.layout.type)):
            yield from offsets_in(build, member(build, pointer, index))
