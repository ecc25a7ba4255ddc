"""Whole workgroups that run together, and where each of their lanes is in the grid."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from spvbuild.ir import BuiltIn
from spvbuild.ir.semantics import Components
from spvbuild.runtime.device.interface import Groups
from spvbuild.runtime.simulator.machine import INDEX, U32, DType, Register, constant, numbers


@dataclass(eq=False, frozen=True)
class Shape:
    """How a workgroup is cut into subgroups. Its last one may be short."""

    workgroup: tuple[int, ...]
    subgroup_size: int
    absent: int = 0
    """How many of each subgroup's last lanes have no invocation."""

    @cached_property
    def size(self) -> int:
        return math.prod(self.workgroup)

    @cached_property
    def subgroups(self) -> int:
        return int(self.seats[-1]) // self.subgroup_size + 1

    @cached_property
    def seats(self) -> Components:
        """For each invocation of a workgroup, its number if every subgroup were full."""
        index = np.arange(self.size)
        return index + index // (self.subgroup_size - self.absent) * self.absent

    @cached_property
    def local_ids(self) -> list[Components]:
        """Along x, y and z, for each invocation of a workgroup."""
        return _coordinates(np.arange(self.size), self.workgroup)


@dataclass(eq=False)
class Launch:
    kernel: str
    source: Callable[[str], bytes | None]
    shape: Shape
    groups: Groups
    resources: Mapping[Any, Any]
    """What is bound, by (set, binding), and the push constants under None."""
    debugged: tuple[int, ...] | None = None
    """The invocation that stops at breakpoints. The first to reach one, if none was chosen."""
    state: dict[Any, Any] = field(default_factory=dict)
    """What steps keep from one batch to the next."""
    findings: dict[Any, str] = field(default_factory=dict)
    """The sanitizer's, one for each place in the source."""

    def global_id(self, number: int) -> tuple[int, ...]:
        """Invocations are numbered workgroup by workgroup."""
        group, local = divmod(number, self.shape.size)
        groups, sizes = _coordinates(np.array([group]), self.groups), self.shape.workgroup
        axes = zip(groups, sizes, self.shape.local_ids, strict=True)
        return tuple(int(at[0]) * size + int(ids[local]) for at, size, ids in axes)

    def number_of(self, global_id: Sequence[int]) -> int:
        """-1 for one that the grid does not have."""
        groups, locals = np.divmod((*global_id, 0, 0)[:3], self.shape.workgroup)
        if ((groups < 0) | (groups >= self.groups)).any():
            return -1
        group = np.ravel_multi_index(groups, self.groups, order="F")
        local = np.ravel_multi_index(locals, self.shape.workgroup, order="F")
        return int(group) * self.shape.size + int(local)


class Batch:
    def __init__(self, launch: Launch, first_group: int, groups: int) -> None:
        self.launch, self.shape = launch, launch.shape
        self.first_group, self.groups = first_group, groups
        self.first_invocation, self.lanes = first_group * self.shape.size, groups * self.shape.size
        self.state: dict[Any, Any] = {}
        """What steps keep for as long as these workgroups run."""

    @cached_property
    def group_ids(self) -> list[Components]:
        """Along x, y and z, for each workgroup."""
        return _coordinates(numbers(self.groups) + self.first_group, self.launch.groups)

    def spread(self, by_group: Any = 0, by_local: Any = 0, dtype: DType = U32) -> Components:
        """For each lane, the sum of a number for its workgroup and one for its place in it."""
        rows, columns = np.asarray(by_group, dtype).ravel(), np.asarray(by_local, dtype).ravel()
        sizes = (self.groups, self.shape.size)
        pattern = _sums((rows - rows[0]).tobytes(), columns.tobytes(), sizes, dtype)
        return pattern + rows[:1] if rows[0] else pattern


@lru_cache(16)  # Most batches have the last one's pattern.
def _sums(rows: bytes, columns: bytes, sizes: tuple[int, int], dtype: DType) -> Components:
    sums = np.frombuffer(rows, dtype)[:, None] + np.frombuffer(columns, dtype)
    return np.broadcast_to(sums, sizes).ravel() if sums.any() else np.zeros(1, dtype)


def _coordinates(flat: Components, sizes: tuple[int, ...]) -> list[Components]:
    width, height, _ = sizes
    row, layer = flat // width, flat // (width * height)
    return [axis.astype(U32) for axis in (flat - row * width, row - layer * height, layer)]


def _seats(batch: Batch) -> Components:
    shape = batch.shape
    first_seats = np.arange(batch.groups) * (shape.subgroups * shape.subgroup_size)
    return batch.spread(first_seats, shape.seats, INDEX)


LANE = Register(INDEX, lambda batch: numbers(batch.lanes))
GROUP = Register(INDEX, lambda batch: batch.spread(np.arange(batch.groups), dtype=INDEX))
SEAT = Register(INDEX, _seats)
"""A lane's number if every subgroup were full."""


def built_ins(shape: Shape) -> dict[int, Any]:
    """The register, or vector of them, for each built-in."""
    seats, size = shape.seats, shape.subgroup_size

    def vector(source: Callable[[Batch, int], Components]) -> tuple[Register, ...]:
        return tuple(Register(U32, lambda b, a=axis: source(b, a)) for axis in range(3))  # type: ignore[misc]

    def local(values: Components) -> Register:
        return Register(U32, lambda batch: batch.spread(by_local=values))

    def mask(compare: Any) -> tuple[Register, ...]:
        bits = compare(np.arange(128), seats[:, None] % size) & (np.arange(128) < size)
        return tuple(map(local, np.packbits(bits, axis=1, bitorder="little").view("<u4").T))

    return {
        BuiltIn.NumWorkgroups: vector(lambda b, a: np.array([b.launch.groups[a]], U32)),
        BuiltIn.WorkgroupId: vector(lambda b, a: b.spread(b.group_ids[a])),
        BuiltIn.GlobalInvocationId: vector(
            lambda b, a: b.spread(b.group_ids[a] * shape.workgroup[a], shape.local_ids[a])
        ),
        BuiltIn.WorkgroupSize: tuple(constant(U32, n) for n in shape.workgroup),
        BuiltIn.LocalInvocationId: tuple(map(local, shape.local_ids)),
        BuiltIn.LocalInvocationIndex: local(np.arange(shape.size)),
        BuiltIn.DeviceIndex: constant(U32, 0),
        BuiltIn.SubgroupSize: constant(U32, size),
        BuiltIn.NumSubgroups: constant(U32, shape.subgroups),
        BuiltIn.SubgroupId: local(seats // size),
        BuiltIn.SubgroupLocalInvocationId: local(seats % size),
        BuiltIn.SubgroupEqMask: mask(np.equal),
        BuiltIn.SubgroupGeMask: mask(np.greater_equal),
        BuiltIn.SubgroupGtMask: mask(np.greater),
        BuiltIn.SubgroupLeMask: mask(np.less_equal),
        BuiltIn.SubgroupLtMask: mask(np.less),
    }
