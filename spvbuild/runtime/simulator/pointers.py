"""Pointers, which exist only while a module is lowered, and the layout of what they point to."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from spvbuild.analysis import layouts
from spvbuild.analysis.memory import resource_type
from spvbuild.ir import Instruction, Op
from spvbuild.ir.meaning import Lanes, as_kind
from spvbuild.ir.types import SCALARS, part_of, pointee_of
from spvbuild.runtime.simulator.builder import Builder, Value, dtype_of
from spvbuild.runtime.simulator.machine import (
    INDEX,
    U32,
    Action,
    DType,
    Frame,
    Register,
    Step,
    constant,
)
from spvbuild.runtime.simulator.memory import Index, Place
from spvbuild.runtime.simulator.reports import Unsupported, out_of_bounds, value_at
from spvbuild.runtime.simulator.resources import UNIT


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


def is_resource_array(place: Place) -> bool:
    is_whole = place.region.binding is not None and not place.path
    return is_whole and resource_type(place.variable) is not pointee_of(place.variable)


def resource_at(build: Builder, array: Place, index: Register, is_signed: bool) -> Place:
    type = pointee_of(array.variable)
    if type.op != Op.TypeArray or part_of(type, 0) is not resource_type(array.variable):
        raise Unsupported("an array of resources with no length, or with several axes")
    which = Index(index, 0, constant(INDEX, build.length(type)), 0, is_signed)
    place = array._replace(path=(index,), which=index)
    (start,) = per_element(build, [place], lambda bound, at: [bound.starts[at:][:1]], [], [INDEX])
    return place._replace(indices=(which, Index(start, UNIT)))


def check_resource(build: Builder, place: Place) -> None:
    if place.which is not None:
        length = build.length(pointee_of(place.variable))
        check_index(build, place.which, length, place.name(), place.indices[0].is_signed)


def check_index(
    build: Builder, index: Register, length: int, array: str = "", is_signed: bool = False
) -> None:
    """For what is not in memory, and so has no access to check it."""
    origin = build.at

    def check(frame: Frame) -> None:
        if (outside := frame[index] >= length).any():
            at, values = int(outside.argmax()), frame[index]
            shown = value_at(values.view(as_kind(values.dtype, "i" if is_signed else "u")), at)
            raise out_of_bounds(frame, at, origin, array, shown, length)

    build.add(Action(origin, [index], [], check))


@dataclass(eq=False)
class PerElement(Step):
    """A function of bound resources and of its first inputs. Lanes may differ in the resources."""

    places: Sequence[Place]
    function: Callable[..., Sequence[Lanes]]
    """From each place's `Bound` and element, and then the values, to the outputs."""

    def run(self, frame: Frame) -> None:
        values = [frame[register] for register in self.inputs]
        chosen = np.stack(np.broadcast_arrays(*values[-len(self.places) :]), axis=1)
        bounds: list[Any] = [place.region.memory(frame.batch) for place in self.places]
        results = [np.empty(frame.count, output.dtype) for output in self.outputs]
        for elements in np.unique(chosen, axis=0).tolist():
            lanes = slice(None) if len(chosen) == 1 else (chosen == elements).all(1)
            # A pointer may lead past the array for as long as nothing uses it.
            elements = [
                min(at, len(b.elements) - 1) for at, b in zip(elements, bounds, strict=True)
            ]
            given = [v if len(v) == 1 else v[lanes] for v in values[: -len(self.places)]]
            found = self.function(*chain(*zip(bounds, elements, strict=True)), *given)
            if len(chosen) == 1:
                results = [
                    f.astype(r.dtype, copy=False) for f, r in zip(found, results, strict=True)
                ]
                break
            for result, part in zip(results, found, strict=True):
                result[lanes] = part
        frame.update(zip(self.outputs, results, strict=True))


def per_element(
    build: Builder,
    places: Sequence[Place],
    function: Callable[..., Sequence[Lanes]],
    inputs: Sequence[Register],
    dtypes: Sequence[DType],
) -> list[Register]:
    elements, outputs = [p.which or constant(U32, 0) for p in places], list(map(Register, dtypes))
    build.add(PerElement(build.at, [*inputs, *elements], outputs, places, function))
    return outputs


def offsets_in(build: Builder, pointer: Pointer) -> Iterator[int]:
    """Of each scalar, in bytes."""
    if pointer.layout.type.op in SCALARS:
        yield pointer.layout.offset
    else:
        for index in range(build.length(pointer.layout.type)):
            yield from offsets_in(build, member(build, pointer, index))
