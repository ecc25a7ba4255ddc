"""Regions of memory, and the steps that load and store in them. Every index is checked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from spvbuild.analysis.reflection import path_name
from spvbuild.ir import Instruction
from spvbuild.ir.semantics import Components, as_kind
from spvbuild.runtime.device.interface import incompatibility
from spvbuild.runtime.simulator.batch import Batch
from spvbuild.runtime.simulator.garbage import garbage_bytes
from spvbuild.runtime.simulator.machine import INDEX, DType, Frame, Node, Register, Step
from spvbuild.runtime.simulator.reports import out_of_bounds, value_at


@dataclass(eq=False)
class Region:
    """Bytes that nothing else overlaps. Each workgroup has its `shared`, each lane its `local`."""

    kind: Literal["bound", "constant", "shared", "local"]
    binding: tuple[int, int] | None = None
    """For `bound`. The push constants have none."""
    nbytes: int = 0
    initial: Components | None = None
    is_written: bool = False
    starts_as_garbage: bool = False

    def memory(self, batch: Batch) -> Memory:
        if self.kind == "bound":
            if self.binding not in batch.launch.resources:
                raise incompatibility(batch.launch.kernel)
            return batch.launch.resources[self.binding]  # type: ignore[no-any-return]
        if self not in batch.state:
            copies = {"shared": batch.groups, "local": batch.lanes}.get(self.kind, 1)
            if self.initial is not None:
                batch.state[self] = Memory(np.tile(self.initial, copies))
            elif self.starts_as_garbage:
                batch.state[self] = Memory(garbage_bytes(copies * self.nbytes))
            else:
                batch.state[self] = Memory(np.zeros(copies * self.nbytes, np.uint8))
        return batch.state[self]  # type: ignore[no-any-return]


class Memory(dict[DType, Components]):
    """Some bytes, as elements of each dtype."""

    def __init__(self, bytes: Components) -> None:
        self.bytes = bytes

    def __missing__(self, dtype: DType) -> Components:
        view = self[dtype] = np.frombuffer(self.bytes, dtype, len(self.bytes) // dtype.itemsize)
        return view


class Index(NamedTuple):
    register: Register
    stride: int
    """In bytes."""
    length: Register | None = None
    """None if it cannot be outside."""
    depth: int = 0
    """Its place in the path."""
    is_signed: bool = False
    may_straddle: bool = False
    """Whether the array ends with its buffer, which may hold the start of one more element."""


class Place(NamedTuple):
    """Where in a region each lane goes."""

    region: Region
    variable: Instruction
    path: tuple[int | Register, ...] = ()
    indices: tuple[Index, ...] = ()
    which: Register | None = None
    """In an array of resources, the element."""
    texel: tuple[Register, ...] = ()

    def registers(self) -> list[Register]:
        return [
            r for index in self.indices for r in (index.register, index.length) if r is not None
        ]

    def name(self) -> str:
        """What the source calls it, without indices."""
        return path_name(self.variable, [p if isinstance(p, int) else 0 for p in self.path])

    def name_for(self, frame: Frame, position: int) -> str:
        """The very element that one lane means."""
        path = [p if isinstance(p, int) else value_at(frame[p], position) for p in self.path]
        name = path_name(self.variable, path, with_indices=True)
        texel = [value_at(frame[register], position) for register in self.texel]
        return f"{name}{texel}" if name and texel else name


@dataclass(eq=False)
class Access(Step):
    """Touches scalars of one size."""

    place: Place
    size: int
    offsets: Sequence[int]
    """Of each scalar from the place, in units of `size`."""
    is_atomic: bool = False

    def locate(self, frame: Frame) -> Any:
        """The element of each lane: a slice if they are evenly spaced and plainly so."""
        start, varying = 0, []
        for index in self.place.indices:
            values, step = frame[index.register], index.stride // self.size
            first, count = values.item(0), len(values)
            is_run = count == 1 or frame.is_run(values)
            if index.length is not None:
                self._check(frame, index, first + count - 1 if is_run else int(values.max()))
            if count == 1:
                start += first * step
            elif step:
                varying.append((values, step, first if is_run else None))
        if not varying:
            return slice(start, start + 1)
        if len(varying) == 1 and (run := varying[0][2]) is not None:
            step = varying[0][1]
            return slice(start + run * step, start + (run + frame.count - 1) * step + 1, step)
        elements: Any = start
        for values, step, _ in varying:
            scaled = values.astype(INDEX, copy=False)
            scaled = scaled * step if step != 1 else scaled
            elements = scaled if isinstance(elements, int) and not elements else elements + scaled
        return elements

    def fixed_reach(self) -> int:
        """The bytes that it takes to be there without a check: 0 if a launch sets a length."""
        reach = (max(self.offsets) + 1) * self.size
        for index in self.place.indices:
            if index.length is None or index.length.known is None:
                return 0
            reach += (int(index.length.known[0]) - 1) * index.stride
        return reach

    def elements(self, frame: Frame) -> Components:
        """`locate`, with one number for each lane."""
        where = self.locate(frame)
        is_slice = isinstance(where, slice)
        return frame.each(np.arange(where.start, where.stop, where.step) if is_slice else where)

    def _check(self, frame: Frame, index: Index, highest: int) -> None:
        """SPIR-V reads an index as signed."""
        assert index.length is not None
        values, lengths = frame[index.register], frame[index.length]
        is_plain = values.dtype.kind == "u" and len(lengths) == 1
        if is_plain and highest < lengths.item() and not highest >> 8 * values.itemsize - 1:
            return
        signed = values.view(as_kind(values.dtype, "i"))
        outside = (signed < 0) | (signed >= lengths)
        if index.may_straddle:
            outside = outside & ~((signed == lengths) & self._is_within_buffer(frame))
        if outside.any():
            at = int(outside.argmax())
            array = self.place._replace(path=self.place.path[: index.depth]).name()
            shown = value_at(signed if index.is_signed else values, at)
            raise out_of_bounds(frame, at, self.origin, array, shown, value_at(lengths, at))

    def _is_within_buffer(self, frame: Frame) -> Any:
        starts = sum(frame[i.register].astype(INDEX) * i.stride for i in self.place.indices)
        end = len(self.place.region.memory(frame.batch).bytes)
        return starts + (max(self.offsets) + 1) * self.size <= end


class Load(Access):
    def run(self, frame: Frame) -> None:
        region, where = self.place.region, self.locate(frame)
        memory = region.memory(frame.batch)
        for output, offset in zip(self.outputs, self.offsets, strict=True):
            elements = memory[output.dtype][offset:]
            if not isinstance(where, slice):
                frame[output] = elements.take(where)
            else:
                frame[output] = elements[where].copy() if region.is_written else elements[where]


class Store(Access):
    """Its first inputs are the values."""

    def run(self, frame: Frame) -> None:
        where, memory = self.locate(frame), self.place.region.memory(frame.batch)
        for register, offset in zip(self.inputs, self.offsets, strict=False):
            is_one = isinstance(where, slice) and where.step is None
            memory[register.dtype][offset:][where] = frame[register][-1 if is_one else 0 :]


def accesses_in(nodes: Sequence[Node]) -> list[Access]:
    return [step for node in nodes for step in node.steps if isinstance(step, Access)]
