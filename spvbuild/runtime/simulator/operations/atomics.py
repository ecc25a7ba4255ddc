"""Atomic operations and barriers. Lanes that meet at one element take their turns in order."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from spvbuild.ir import Op
from spvbuild.ir.names import MemorySemantics, Scope
from spvbuild.ir.semantics import Components, as_kind
from spvbuild.runtime.simulator.builder import Builder, dtype_of, rule
from spvbuild.runtime.simulator.machine import Frame, Register, Step, constant
from spvbuild.runtime.simulator.memory import Access, Load, Store
from spvbuild.runtime.simulator.pointers import Pointer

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
_RELEASES = (
    MemorySemantics.Release
    | MemorySemantics.AcquireRelease
    | MemorySemantics.SequentiallyConsistent
)
_WHOLE_DEVICE = (Scope.CrossDevice, Scope.Device, Scope.QueueFamily)
_BOUND_MEMORY = MemorySemantics.UniformMemory | MemorySemantics.ImageMemory
_SHORT_QUEUE = 64


@dataclass(eq=False)
class Barrier(Step):
    """Lanes are in lockstep, so only the sanitizer has anything to do here."""

    scope: int
    """Who waits; `Invocation` for nobody."""
    fences: tuple[int, ...]
    """Whom a later atomic tells of the accesses before it: the `Workgroup`, and the `Device`."""

    def run(self, frame: Frame) -> None:
        pass


class Update(Access):
    """Its first inputs are the operands. Its output, if any is wanted, is what each lane found."""

    def run(self, frame: Frame) -> None:
        op, given, where = self.origin.op, self.inputs[0].dtype, self.elements(frame)
        combine, kind = _COMBINE.get(op, (None, "u"))
        dtype = as_kind(given, kind)
        elements = self.place.region.memory(frame.batch)[dtype][self.offsets[0] :]
        values = frame.each(frame[self.inputs[0]]).view(dtype)
        if op == Op.AtomicCompareExchange:
            found = _exchange(elements, where, values, frame.each(frame[self.inputs[1]]))
        elif op == Op.AtomicExchange:
            found = _exchange(elements, where, values, None)
        elif self.outputs:
            found = _combine_in_turn(combine, elements, where, values)
        else:
            combine.at(elements, where, values)
        for output in self.outputs:
            frame[output] = found.view(given)


def _combine_in_turn(
    combine: Any, elements: Components, where: Components, values: Components
) -> Components:
    """Short queues all move up together; each long one is a scan."""
    order, found = np.argsort(where, kind="stable"), np.empty_like(values)
    starts = np.flatnonzero(np.diff(where[order], prepend=-1))
    ends = np.append(starts[1:], len(where))
    is_long = ends - starts > _SHORT_QUEUE
    for start, end in zip(starts[is_long], ends[is_long], strict=True):
        lanes = order[start:end]
        at = where[lanes[0]]
        scan = combine.accumulate(np.append(elements[at], values[lanes]), dtype=values.dtype)
        found[lanes], elements[at] = scan[:-1], scan[-1]
    starts, ends = starts[~is_long], ends[~is_long]
    while len(starts):
        lanes = order[starts]
        found[lanes] = before = elements[where[lanes]]
        elements[where[lanes]] = combine(before, values[lanes])
        has_more = starts + 1 < ends
        starts, ends = starts[has_more] + 1, ends[has_more]
    return found


def _exchange(
    elements: Components, where: Components, values: Components, expected: Components | None
) -> Components:
    held, found = dict(zip(where.tolist(), elements[where].tolist(), strict=True)), []
    wanted = [None] * len(where) if expected is None else expected.tolist()
    for at, value, only_if in zip(where.tolist(), values.tolist(), wanted, strict=True):
        found.append(held[at])
        if only_if is None or only_if == held[at]:
            held[at] = value
    elements[list(held)] = np.array(list(held.values()), values.dtype)
    return np.array(found, values.dtype)


@rule(*_COMBINE, Op.AtomicExchange, Op.AtomicCompareExchange, Op.AtomicLoad, Op.AtomicStore)
def _atomic(
    build: Builder, pointer: Pointer, scope: Register, semantics: Register, *rest: Register
) -> Any:
    at, place, dtype = build.at, pointer.place, dtype_of(pointer.layout.type)
    if build.number(semantics) & _RELEASES:
        _fence(build, scope, semantics)
    kind = {Op.AtomicLoad: Load, Op.AtomicStore: Store}.get(at.op, Update)
    operands = list(rest[at.op == Op.AtomicCompareExchange :])
    if at.op in (Op.AtomicIIncrement, Op.AtomicIDecrement):
        operands = [constant(dtype, 1)]
    place.region.is_written |= kind is not Load
    outputs = [Register(dtype)] if at.users or kind is Load else []
    inputs, offsets = [*operands, *place.registers()], [pointer.layout.offset // dtype.itemsize]
    build.add(kind(at, inputs, outputs, place, dtype.itemsize, offsets, is_atomic=True))
    return outputs[0] if outputs else None


@rule(Op.ControlBarrier)
def _control_barrier(build: Builder, waiting: Register, seeing: Register, how: Register) -> None:
    if build.number(seeing) in _WHOLE_DEVICE:
        _fence(build, seeing, how)
    build.add(Barrier(build.at, [], [], build.number(waiting), ()))


@rule(Op.MemoryBarrier)
def _fence(build: Builder, seeing: Register, how: Register) -> None:
    is_wide = build.number(seeing) in _WHOLE_DEVICE and build.number(how) & _BOUND_MEMORY
    fences = (Scope.Workgroup, Scope.Device) if is_wide else (Scope.Workgroup,)
    build.add(Barrier(build.at, [], [], Scope.Invocation, fences))
