"""Atomic operations and barriers. Updates of one element take effect in lane order."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from spvbuild.ir import Op
from spvbuild.ir.names import MemorySemantics, Scope
from spvbuild.ir.semantics import Components, as_kind
from spvbuild.runtime.simulator.builder import Builder, dtype_of, rule
from spvbuild.runtime.simulator.machine import Frame, Register, Step, constant
from spvbuild.runtime.simulator.pointers import Pointer
from spvbuild.runtime.simulator.regions import Access, Load, Store

_COMBINE: dict[int, tuple[Any, str]] = {
    Op.AtomicIAdd: (np.add, "u"),
    Op.AtomicISub: (np.subtract, "u"),
    Op.AtomicIIncrement: (np.add, "u"),
    Op.AtomicIDecrement: (np.subtract, "u"),
    Op.AtomicUMin: (np.minimum, "u"),
    Op.AtomicUMax: (np.maximum, "u"),
    Op.AtomicSMin: (np.minimum, "i"),
    Op.AtomicSMax: (np.maximum, "i"),
    Op.AtomicAnd: (np.bitwise_and, "u"),
    Op.AtomicOr: (np.bitwise_or, "u"),
    Op.AtomicXor: (np.bitwise_xor, "u"),
    Op.AtomicFAddEXT: (np.add, "f"),
    Op.AtomicFMinEXT: (np.fmin, "f"),
    Op.AtomicFMaxEXT: (np.fmax, "f"),
}
_RELEASES = MemorySemantics.Release | MemorySemantics.AcquireRelease
_RELEASES |= MemorySemantics.SequentiallyConsistent
_DEVICE_SCOPES = (Scope.CrossDevice, Scope.Device, Scope.QueueFamily)
_BOUND_MEMORY = MemorySemantics.UniformMemory | MemorySemantics.ImageMemory
_MAX_SHORT_QUEUE = 64


@dataclass(eq=False)
class Barrier(Step):
    """A control or memory barrier. Lanes run in lockstep, so only the sanitizer uses it."""

    scope: int
    """The execution scope; `Invocation` for a memory barrier."""
    fences: tuple[int, ...]
    """The scopes, of `Workgroup` and `Device`, to which a later atomic releases past accesses."""

    def run(self, frame: Frame) -> None:
        pass


class AtomicUpdate(Access):
    """A read-modify-write. Its `values` are the operands; any output is the old value."""

    def run(self, frame: Frame) -> None:
        op, given, targets = self.origin.op, self.values[0].dtype, self.elements(frame)
        combine, kind = _COMBINE.get(op, (None, "u"))
        dtype = as_kind(given, kind)
        elements = self.address.region.memory(frame.batch)[dtype][self.offsets[0] :]
        values = frame.per_lane(frame[self.values[0]]).view(dtype)
        if op == Op.AtomicCompareExchange:
            found = _exchange(elements, targets, values, frame.per_lane(frame[self.values[1]]))
        elif op == Op.AtomicExchange:
            found = _exchange(elements, targets, values, None)
        elif self.outputs:
            found = _combine_in_order(combine, elements, targets, values)
        else:
            combine.at(elements, targets, values)
        for output in self.outputs:
            frame[output] = found.view(given)


def _combine_in_order(
    combine: Any, elements: Components, targets: Components, values: Components
) -> Components:
    """Returns the old values. Short queues of lanes advance together; a long one is a scan."""
    order, found = np.argsort(targets, kind="stable"), np.empty_like(values)
    starts = np.flatnonzero(np.diff(targets[order], prepend=-1))
    ends = np.append(starts[1:], len(targets))
    is_long = ends - starts > _MAX_SHORT_QUEUE
    for start, end in zip(starts[is_long], ends[is_long], strict=True):
        lanes = order[start:end]
        index = targets[lanes[0]]
        scan = combine.accumulate(np.append(elements[index], values[lanes]), dtype=values.dtype)
        found[lanes], elements[index] = scan[:-1], scan[-1]
    starts, ends = starts[~is_long], ends[~is_long]
    while len(starts):
        lanes = order[starts]
        found[lanes] = before = elements[targets[lanes]]
        elements[targets[lanes]] = combine(before, values[lanes])
        has_more = starts + 1 < ends
        starts, ends = starts[has_more] + 1, ends[has_more]
    return found


def _exchange(
    elements: Components, targets: Components, values: Components, expected: Components | None
) -> Components:
    held, found = dict(zip(targets.tolist(), elements[targets].tolist(), strict=True)), []
    wanted = [None] * len(targets) if expected is None else expected.tolist()
    for index, value, only_if in zip(targets.tolist(), values.tolist(), wanted, strict=True):
        found.append(held[index])
        if only_if is None or only_if == held[index]:
            held[index] = value
    elements[list(held)] = np.array(list(held.values()), values.dtype)
    return np.array(found, values.dtype)


@rule(*_COMBINE, Op.AtomicExchange, Op.AtomicCompareExchange, Op.AtomicLoad, Op.AtomicStore)
def _atomic(
    build: Builder, pointer: Pointer, scope: Register, semantics: Register, *rest: Register
) -> Any:
    origin, address, dtype = build.origin, pointer.address, dtype_of(pointer.layout.type)
    if build.literal(semantics) & _RELEASES:
        _fence(build, scope, semantics)
    kind = {Op.AtomicLoad: Load, Op.AtomicStore: Store}.get(origin.op, AtomicUpdate)
    operands = list(rest[origin.op == Op.AtomicCompareExchange :])
    if origin.op in (Op.AtomicIIncrement, Op.AtomicIDecrement):
        operands = [constant(dtype, 1)]
    address.region.is_written |= kind is not Load
    outputs = [Register(dtype)] if origin.users or kind is Load else []
    offsets = [pointer.layout.offset // dtype.itemsize]
    build.add(kind(origin, operands, outputs, address, dtype.itemsize, offsets, is_atomic=True))
    return outputs[0] if outputs else None


@rule(Op.ControlBarrier)
def _control_barrier(
    build: Builder, execution: Register, scope: Register, semantics: Register
) -> None:
    if build.literal(scope) in _DEVICE_SCOPES:
        _fence(build, scope, semantics)
    build.add(Barrier(build.origin, [], [], build.literal(execution), ()))


@rule(Op.MemoryBarrier)
def _fence(build: Builder, scope: Register, semantics: Register) -> None:
    is_wide = build.literal(scope) in _DEVICE_SCOPES and build.literal(semantics) & _BOUND_MEMORY
    fences = (Scope.Workgroup, Scope.Device) if is_wide else (Scope.Workgroup,)
    build.add(Barrier(build.origin, [], [], Scope.Invocation, fences))
