"""Regions of memory, and the steps that load and store in them. Every index is checked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from spvbuild.analysis.reflection import path_name
from spvbuild.ir import Instruction
from spvbuild.ir.semantics import Components, as_kind
from spvbuild.runtime.device.interface import manifest_mismatch
from spvbuild.runtime.simulator.batch import Batch
from spvbuild.runtime.simulator.garbage import garbage_bytes
from spvbuild.runtime.simulator.machine import INDEX, DType, Frame, Node, Register, Step
from spvbuild.runtime.simulator.reports import out_of_bounds, value_at


@dataclass(eq=False)
class Region:
    """Memory that aliases no other. `shared` is per workgroup, and `local` is per lane."""

    kind: Literal["bound", "constant", "shared", "local"]
    binding: tuple[int, int] | None = None
    """The (set, binding) of a `bound` region, or None for the push constants."""
    nbytes: int = 0
    initial: Components | None = None
    is_written: bool = False
    starts_as_garbage: bool = False
    granule: int = 8
    """The bytes in the unit that the sanitizer tracks: the smallest scalar that is accessed."""

    def granule_count(self, batch: Batch) -> int:
        """The number of granules in the region's memory."""
        return len(self.memory(batch).bytes) // self.granule

    def memory(self, batch: Batch) -> Memory:
        """The region's memory in that batch, which is allocated on first use unless it is bound."""
        if self.kind == "bound":
            if self.binding not in batch.launch.resources:
                raise manifest_mismatch(batch.launch.kernel)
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
    """A block of bytes, with a cached view for each dtype."""

    def __init__(self, bytes: Components) -> None:
        self.bytes = bytes

    def __missing__(self, dtype: DType) -> Components:
        view = self[dtype] = np.frombuffer(self.bytes, dtype, len(self.bytes) // dtype.itemsize)
        return view


class Index(NamedTuple):
    """A dynamic index that contributes to an address."""

    register: Register
    stride: int
    """The distance between elements, in bytes."""
    length: Register | None = None
    """The array's length, or None if the index needs no check."""
    depth: int = 0
    """The index's position in the address's `path`."""
    is_signed: bool = False
    may_straddle: bool = False
    """Whether the array ends with its buffer, which may hold the start of one more element."""


class Address(NamedTuple):
    """A location in a region, which may differ from lane to lane."""

    region: Region
    variable: Instruction
    path: tuple[int | Register, ...] = ()
    indices: tuple[Index, ...] = ()
    descriptor: Register | None = None
    """The index into an array of resources, if the variable is one."""
    texel: tuple[Register, ...] = ()

    def registers(self) -> list[Register]:
        """The registers that an access to this address reads."""
        return [r for index in self.indices for r in (index.register, index.length) if r]

    def name(self) -> str:
        """The location's name in the source, without indices."""
        return path_name(self.variable, [p if isinstance(p, int) else 0 for p in self.path])

    def name_for(self, frame: Frame, position: int) -> str:
        """The name of the element that one lane addresses, with indices."""
        path = [p if isinstance(p, int) else value_at(frame[p], position) for p in self.path]
        name = path_name(self.variable, path, with_indices=True)
        texel = [value_at(frame[register], position) for register in self.texel]
        return f"{name}{texel}" if name and texel else name


@dataclass(eq=False)
class Access(Step):
    """A step that reads or writes scalars of one size.

    The inputs that it is given become its `values`, and the address's registers are added to them.
    """

    address: Address
    size: int
    offsets: Sequence[int]
    """The offset of each scalar from the address, in units of `size`."""
    is_atomic: bool = False

    def __post_init__(self) -> None:
        self.values, self.inputs = self.inputs, [*self.inputs, *self.address.registers()]

    def locate(self, frame: Frame) -> Any:
        """Checks the indices, and returns each lane's element: a slice if they are strided."""
        start, varying = 0, []
        for index in self.address.indices:
            values, step = frame[index.register], index.stride // self.size
            first, count = values.item(0), len(values)
            is_consecutive = count == 1 or frame.is_consecutive(values)
            if index.length is not None:
                highest = first + count - 1 if is_consecutive else int(values.max())
                self._check(frame, index, highest)
            if count == 1:
                start += first * step
            elif step:
                varying.append((values, step, first if is_consecutive else None))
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

    def min_bytes(self) -> int:
        """The size that a buffer needs for its fixed-length arrays; 0 for a runtime array."""
        reach = (max(self.offsets) + 1) * self.size
        for index in self.address.indices:
            if index.length is None or index.length.known is None:
                return 0
            reach += (int(index.length.known[0]) - 1) * index.stride
        return reach

    def elements(self, frame: Frame) -> Components:
        """The result of `locate`, as an array with one number for each lane."""
        where = self.locate(frame)
        is_slice = isinstance(where, slice)
        return frame.per_lane(np.arange(where.start, where.stop, where.step) if is_slice else where)

    def granules(self, frame: Frame) -> Components:
        """The accessed granules, indexed by scalar, by granule of that scalar, and by lane."""
        count = self.size // self.address.region.granule
        first = (np.array(self.offsets)[:, None] + self.elements(frame)) * count
        return first[:, None] + np.arange(count)[:, None]  # type: ignore[no-any-return]

    def _check(self, frame: Frame, index: Index, highest: int) -> None:
        """Raises if an index is out of bounds. SPIR-V reads an index as signed."""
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
            position = int(outside.argmax())
            array = self.address._replace(path=self.address.path[: index.depth]).name()
            shown = value_at(signed if index.is_signed else values, position)
            length = value_at(lengths, position)
            raise out_of_bounds(frame, position, self.origin, array, shown, length)

    def _is_within_buffer(self, frame: Frame) -> Any:
        starts = sum(frame[i.register].astype(INDEX) * i.stride for i in self.address.indices)
        end = len(self.address.region.memory(frame.batch).bytes)
        return starts + (max(self.offsets) + 1) * self.size <= end


class Load(Access):
    """An access that reads its outputs."""

    def run(self, frame: Frame) -> None:
        region, where = self.address.region, self.locate(frame)
        memory = region.memory(frame.batch)
        for output, offset in zip(self.outputs, self.offsets, strict=True):
            elements = memory[output.dtype][offset:]
            if not isinstance(where, slice):
                frame[output] = elements.take(where)
            else:
                frame[output] = elements[where].copy() if region.is_written else elements[where]


class Store(Access):
    """An access that writes its `values`."""

    def run(self, frame: Frame) -> None:
        where, memory = self.locate(frame), self.address.region.memory(frame.batch)
        for register, offset in zip(self.values, self.offsets, strict=True):
            is_one = isinstance(where, slice) and where.step is None
            memory[register.dtype][offset:][where] = frame[register][-1 if is_one else 0 :]


def accesses_in(nodes: Sequence[Node]) -> list[Access]:
    """Every memory access in the nodes."""
    return [step for node in nodes for step in node.steps if isinstance(step, Access)]
