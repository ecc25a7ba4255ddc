"""Steps on the elements of a binding, of which each lane may pick another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spvbuild.analysis.memory import resource_type
from spvbuild.ir import Op
from spvbuild.ir.semantics import Components, as_kind
from spvbuild.ir.types import part_of, pointee_of
from spvbuild.runtime.simulator.builder import Builder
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
from spvbuild.runtime.simulator.textures import UNIT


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
    function: Callable[..., Sequence[Components]]
    """From each place's `Bound` and element, and then the values, to the outputs."""

    def run(self, frame: Frame) -> None:
        given, count = [frame[register] for register in self.inputs], len(self.places)
        values, picks = given[:-count], given[-count:]
        if all(len(pick) == 1 for pick in picks):
            results = self._call(frame, [pick.item() for pick in picks], values)
        else:
            results = [np.empty(frame.count, output.dtype) for output in self.outputs]
            rows = np.stack(np.broadcast_arrays(*picks), axis=1)
            for row in np.unique(rows, axis=0).tolist():
                lanes = (rows == row).all(1)
                found = self._call(frame, row, [frame.each(value)[lanes] for value in values])
                for result, part in zip(results, found, strict=True):
                    result[lanes] = part
        frame.update(zip(self.outputs, results, strict=True))

    def _call(self, frame: Frame, picks: list[int], values: list[Components]) -> list[Components]:
        arguments: list[Any] = []
        for place, pick in zip(self.places, picks, strict=True):
            bound: Any = place.region.memory(frame.batch)
            # A pointer may lead past the array for as long as nothing uses it.
            arguments += bound, min(pick, len(bound.elements) - 1)
        found = zip(self.function(*arguments, *values), self.outputs, strict=True)
        return [result.astype(output.dtype, copy=False) for result, output in found]


def per_element(
    build: Builder,
    places: Sequence[Place],
    function: Callable[..., Sequence[Components]],
    inputs: Sequence[Register],
    dtypes: Sequence[DType],
) -> list[Register]:
    elements, outputs = [p.which or constant(U32, 0) for p in places], list(map(Register, dtypes))
    build.add(PerElement(build.at, [*inputs, *elements], outputs, places, function))
    return outputs
