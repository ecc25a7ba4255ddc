"""Follows undefined values, and reports one when it reaches a buffer, an index or a branch.

Correct kernels make such values and drop them: a shuffle from below lane 0, a whole vector loaded
for the half that was set. So each register and cell gets a taint: 0, or the number of a cause.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from spvbuild.ir import Instruction, Op
from spvbuild.ir.operations import operation_name, operation_of
from spvbuild.ir.semantics import Components
from spvbuild.runtime.simulator.builder import Builder
from spvbuild.runtime.simulator.elements import PerElement
from spvbuild.runtime.simulator.machine import (
    U32,
    Action,
    Compute,
    Frame,
    Node,
    Register,
    Step,
    constant,
)
from spvbuild.runtime.simulator.memory import Access, Load, Store
from spvbuild.runtime.simulator.operations.composites import Select, choose
from spvbuild.runtime.simulator.operations.subgroups import Shuffle, read_seats
from spvbuild.runtime.simulator.reports import at_line, invocation_at, name_invocation
from spvbuild.runtime.simulator.sanitizer.cells import Grains, cell_count, cells_of

_CLEAN = constant(U32, 0)
_NEVER_WRITTEN = np.iinfo(U32).max
_MAY_TRAP = {Op.UDiv, Op.SDiv, Op.UMod, Op.ConvertFToU, Op.ConvertFToS}
"""These are undefined behaviour, whatever becomes of the result."""


class Taints:
    def __init__(self, lowered: Builder, grains: Grains) -> None:
        self._grains = grains
        self._causes: list[tuple[str, Instruction | None]] = [("", None)]
        unset = constant(U32, self._cause("a local variable that nothing wrote", None))
        self._taints = dict.fromkeys(lowered.unset, unset)
        for node in lowered.nodes:
            self._taints |= {parameter: Register(U32) for parameter in node.parameters}
            node.parameters += map(self._of, node.parameters[:])

    def watch(self, step: Step) -> Iterator[Step]:
        if isinstance(step, Access):
            yield from self._sink(step.origin, step.place.registers(), "indexes with")
            yield from self._through_memory(step)
        elif isinstance(step, Shuffle):
            cause = self._cause("a value from an invocation that is not there", step.origin)
            inputs, outputs = [step.inputs[0], self._of(step.inputs[1])], self._new(step.outputs)
            yield from self._sink(step.origin, step.inputs[:1], "picks a lane with")
            yield Shuffle(step.origin, inputs, outputs, lambda *v: [read_seats(*v, absent=cause)])
        elif isinstance(step, Compute):
            yield from self._through_computation(step)
        elif isinstance(step, PerElement):
            taints = list(map(self._of, step.inputs))
            self._taints |= dict.fromkeys(step.outputs, taint := Register(U32))
            yield Compute(step.origin, taints, [taint], lambda *given: _any_of((), given))
        elif not isinstance(step, Action):
            yield from self._sink(step.origin, step.inputs, "uses")

    def watch_branch(self, node: Node) -> None:
        for edge in node.edges:
            edge.values.extend(map(self._of, edge.values[:]))
        assert node.branch is not None or node.selector is None
        if node.branch is not None and node.selector is not None:
            node.steps += self._sink(node.branch, [node.selector], "branches on")
        if (end := node.branch) is not None and end.op == Op.Unreachable:
            node.steps.append(Action(end, [], [], partial(_report_unreachable, end)))

    def _of(self, register: Register) -> Register:
        return self._taints.get(register, _CLEAN)

    def _new(self, registers: Sequence[Register]) -> list[Register]:
        self._taints |= {register: Register(U32) for register in registers}
        return list(map(self._of, registers))

    def _cause(self, what: str, origin: Instruction | None) -> int:
        self._causes.append((what, origin))
        return len(self._causes) - 1

    def _through_computation(self, step: Compute) -> Iterator[Step]:
        origin, inputs, is_defined = step.origin, step.inputs, step.is_defined
        operation, taints = operation_of(origin)[0], list(map(self._of, inputs))
        if is_defined and operation in _MAY_TRAP:
            yield Action(origin, inputs, [], partial(_report_trap, step))
            is_defined = None
        if not is_defined and set(taints) <= {_CLEAN}:
            return
        spread: Callable[..., Any] = _SPREADS.get(operation, _any_of)
        spread = _through_select if isinstance(step, Select) else spread
        cause = U32.type(
            self._cause(f"the undefined result of {operation_name(operation)}", origin)
        )

        def compute(*given: Components) -> Any:
            values = given[: len(inputs)]
            found = spread(values, given[len(inputs) :])
            if is_defined and not (defined := is_defined(*values)).all():
                found = np.where(defined, found, cause)
            return found

        taint = Register(U32)
        self._taints |= dict.fromkeys(step.outputs, taint)
        yield Compute(origin, [*inputs, *taints], [taint], compute)

    def _through_memory(self, access: Access) -> Iterator[Step]:
        region, origin, place = access.place.region, access.origin, access.place
        values = access.inputs[: len(access.inputs) - len(place.registers())]
        is_followed = region.kind in ("shared", "local")
        if not (is_followed and isinstance(access, Store)):
            yield from self._sink(origin, values, "stores")
            values = []
        if not is_followed:
            return
        what = f"{place.name() or 'a variable'}, where nothing wrote to this {region.kind} memory"
        cause = self._cause(f"a read of {what}", origin)
        stored, loaded = list(map(self._of, values)), self._new(access.outputs)

        def follow(frame: Frame) -> None:
            state, cells = frame.batch.state, cells_of(access, frame, self._grains)
            if (self, region) not in state:
                first = _NEVER_WRITTEN if region.initial is None else 0
                state[self, region] = np.full(cell_count(region, frame, self._grains), first, U32)
            held = state[self, region]
            for at, register in enumerate(stored):
                held[cells[at]] = frame[register]
            if stored:
                return
            found = held[cells]
            found[found == _NEVER_WRITTEN] = cause
            frame.update(zip(loaded, found.max(1), strict=False))
            if not isinstance(access, Load):
                held[cells] = 0 if origin.op == Op.AtomicExchange else found

        yield Action(origin, [*stored, *place.registers()], loaded, follow)

    def _sink(self, user: Instruction, registers: Sequence[Register], verb: str) -> Iterator[Step]:
        taints = [taint for taint in map(self._of, registers) if taint is not _CLEAN]

        def check(frame: Frame) -> None:
            for taint in filter(np.count_nonzero, map(frame.__getitem__, taints)):
                launch, at = frame.batch.launch, int(taint.nonzero()[0][0])
                what, origin = self._causes[taint[at]]
                made = f"\n  {at_line(launch, origin)}" if origin else ""
                launch.findings.setdefault(
                    (what, (origin or user).line),
                    f"{what}{made}\n  {name_invocation(launch, invocation_at(frame, at))}"
                    f" {verb} it {at_line(launch, user)}",
                )

        if taints:
            yield Action(user, taints, [], check)


def _any_of(_: Sequence[Components], taints: Sequence[Components]) -> Components:
    tainted = [taint for taint in taints if np.count_nonzero(taint)]
    return reduce(np.maximum, tainted) if tainted else np.zeros(1, U32)


def _through_select(values: Sequence[Components], taints: Sequence[Components]) -> Components:
    return _any_of(values, [taints[0], choose(values[0], *taints[1:])])


def _unless_decided(
    deciding: bool, values: Sequence[Components], taints: Sequence[Components]
) -> Components:
    """`false && x` and `true || x` are defined for any `x`."""
    a, b = ((value == deciding) & (taint == 0) for value, taint in zip(values, taints, strict=True))
    return choose(a | b, np.zeros(1, U32), _any_of(values, taints))


_SPREADS: dict[int, Callable[..., Any]] = {
    Op.LogicalAnd: partial(_unless_decided, False),
    Op.LogicalOr: partial(_unless_decided, True),
}


def _report_trap(step: Compute, frame: Frame) -> None:
    assert step.is_defined is not None
    values = [frame[register] for register in step.inputs]
    if (defined := step.is_defined(*values)).all():
        return
    at, operation = int(defined.argmin()), operation_of(step.origin)[0]
    shown = [
        frame.each(v).view(f"i{v.itemsize}" if operation == Op.SDiv else v.dtype) for v in values
    ]
    what = f"{operation_name(operation)} is undefined for {' and '.join(str(v[at]) for v in shown)}"
    _report(step.origin, frame, at, what)


def _report_unreachable(end: Instruction, frame: Frame) -> None:
    _report(end, frame, 0, "the module declares this place unreachable")


def _report(origin: Instruction, frame: Frame, at: int, what: str) -> None:
    launch = frame.batch.launch
    who = name_invocation(launch, invocation_at(frame, at))
    launch.findings.setdefault(
        origin.line or origin, f"{what}\n  {who} is {at_line(launch, origin)}"
    )
