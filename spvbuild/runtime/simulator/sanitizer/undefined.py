"""Taint tracking of undefined values, reported when one reaches a buffer, an index or a branch.

Correct kernels compute such values and discard them: a shuffle from below lane 0, or a load of a
half-initialized vector. So each register and granule has a taint: 0, or the number of a cause.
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
from spvbuild.runtime.simulator.descriptors import PerDescriptor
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
from spvbuild.runtime.simulator.operations.composites import Select, blend
from spvbuild.runtime.simulator.operations.subgroups import Shuffle, read_slots
from spvbuild.runtime.simulator.regions import Access, Load, Store
from spvbuild.runtime.simulator.reports import at_line, invocation_at, name_invocation

_CLEAN = constant(U32, 0)
_UNINITIALIZED = np.iinfo(U32).max
_MAY_TRAP = {Op.UDiv, Op.SDiv, Op.UMod, Op.ConvertFToU, Op.ConvertFToS}
"""The operations whose bad operands are undefined behaviour even if the result is unused."""


class TaintTracker:
    """Gives each register a shadow register that holds its taint."""

    def __init__(self, lowered: Builder) -> None:
        self._causes: list[tuple[str, Instruction | None]] = [("", None)]
        undefined = constant(U32, self._cause("an uninitialized local variable", None))
        self._taints = dict.fromkeys(lowered.undefined, undefined)
        for node in lowered.nodes:
            self._taints |= {parameter: Register(U32) for parameter in node.parameters}
            node.parameters += map(self._of, node.parameters[:])

    def instrument(self, step: Step) -> Iterator[Step]:
        """The steps that propagate and check taints, to run before a step."""
        if isinstance(step, Access):
            yield from self._sink(step.origin, step.address.registers(), "indexes with")
            yield from self._through_memory(step)
        elif isinstance(step, Shuffle):
            cause = self._cause("a value from an inactive invocation", step.origin)
            inputs, outputs = [step.inputs[0], self._of(step.inputs[1])], self._new(step.outputs)
            yield from self._sink(step.origin, step.inputs[:1], "picks a lane with")
            yield Shuffle(step.origin, inputs, outputs, lambda *v: [read_slots(*v, inactive=cause)])
        elif isinstance(step, Compute):
            yield from self._through_computation(step)
        elif isinstance(step, PerDescriptor):
            taints = list(map(self._of, step.inputs))
            self._taints |= dict.fromkeys(step.outputs, taint := Register(U32))
            yield Compute(step.origin, taints, [taint], lambda *given: _any_of((), given))
        elif not isinstance(step, Action):
            yield from self._sink(step.origin, step.inputs, "uses")

    def instrument_branch(self, node: Node) -> None:
        """Passes taints along the node's edges, and checks its selector."""
        for edge in node.edges:
            edge.values.extend(map(self._of, edge.values[:]))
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
        propagate: Callable[..., Any] = _PROPAGATION.get(operation, _any_of)
        propagate = _through_select if isinstance(step, Select) else propagate
        name = operation_name(operation)
        cause = U32.type(self._cause(f"the undefined result of {name}", origin))

        def compute(*given: Components) -> Any:
            values = given[: len(inputs)]
            found = propagate(values, given[len(inputs) :])
            if is_defined and not (defined := is_defined(*values)).all():
                found = np.where(defined, found, cause)
            return found

        taint = Register(U32)
        self._taints |= dict.fromkeys(step.outputs, taint)
        yield Compute(origin, [*inputs, *taints], [taint], compute)

    def _through_memory(self, access: Access) -> Iterator[Step]:
        region, origin, address = access.address.region, access.origin, access.address
        values = access.values
        is_tracked = region.kind in ("shared", "local")
        if not (is_tracked and isinstance(access, Store)):
            yield from self._sink(origin, values, "stores")
            values = []
        if not is_tracked:
            return
        name = address.name() or "a variable"
        cause = self._cause(f"a read of {name}, in uninitialized {region.kind} memory", origin)
        stored, loaded = list(map(self._of, values)), self._new(access.outputs)

        def follow(frame: Frame) -> None:
            state, granules = frame.batch.state, access.granules(frame)
            if (self, region) not in state:
                first = _UNINITIALIZED if region.initial is None else 0
                state[self, region] = np.full(region.granule_count(frame.batch), first, U32)
            held = state[self, region]
            for index, register in enumerate(stored):
                held[granules[index]] = frame[register]
            if stored:
                return
            found = held[granules]
            found[found == _UNINITIALIZED] = cause
            frame.update(zip(loaded, found.max(1), strict=False))
            if not isinstance(access, Load):
                held[granules] = 0 if origin.op == Op.AtomicExchange else found

        yield Action(origin, [*stored, *address.registers()], loaded, follow)

    def _sink(self, user: Instruction, registers: Sequence[Register], verb: str) -> Iterator[Step]:
        taints = [taint for taint in map(self._of, registers) if taint is not _CLEAN]

        def check(frame: Frame) -> None:
            for taint in filter(np.count_nonzero, map(frame.__getitem__, taints)):
                launch, index = frame.batch.launch, int(taint.nonzero()[0][0])
                what, origin = self._causes[taint[index]]
                made = f"\n  {at_line(launch, origin)}" if origin else ""
                launch.findings.setdefault(
                    (what, (origin or user).line),
                    f"{what}{made}\n  {name_invocation(launch, invocation_at(frame, index))}"
                    f" {verb} it {at_line(launch, user)}",
                )

        if taints:
            yield Action(user, taints, [], check)


def _any_of(_: Sequence[Components], taints: Sequence[Components]) -> Components:
    tainted = [taint for taint in taints if np.count_nonzero(taint)]
    return reduce(np.maximum, tainted) if tainted else np.zeros(1, U32)


def _through_select(values: Sequence[Components], taints: Sequence[Components]) -> Components:
    return _any_of(values, [taints[0], blend(values[0], *taints[1:])])


def _short_circuit(
    deciding: bool, values: Sequence[Components], taints: Sequence[Components]
) -> Components:
    """The taint of a logical operation: `false && x` and `true || x` are defined for any `x`."""
    a, b = ((value == deciding) & (taint == 0) for value, taint in zip(values, taints, strict=True))
    return blend(a | b, np.zeros(1, U32), _any_of(values, taints))


_PROPAGATION: dict[int, Callable[..., Any]] = {
    Op.LogicalAnd: partial(_short_circuit, False),
    Op.LogicalOr: partial(_short_circuit, True),
}


def _report_trap(step: Compute, frame: Frame) -> None:
    assert step.is_defined is not None
    values = [frame[register] for register in step.inputs]
    if (defined := step.is_defined(*values)).all():
        return
    index, operation = int(defined.argmin()), operation_of(step.origin)[0]
    operands = [frame.per_lane(value)[index] for value in values]
    shown = [x.view(f"i{x.itemsize}") if operation == Op.SDiv else x for x in operands]
    what = f"{operation_name(operation)} is undefined for {' and '.join(map(str, shown))}"
    _report(step.origin, frame, index, what)


def _report_unreachable(end: Instruction, frame: Frame) -> None:
    _report(end, frame, 0, "execution reached code that the module declares unreachable")


def _report(origin: Instruction, frame: Frame, index: int, what: str) -> None:
    launch = frame.batch.launch
    invocation = name_invocation(launch, invocation_at(frame, index))
    message = f"{what}\n  {invocation} is {at_line(launch, origin)}"
    launch.findings.setdefault(origin.line or origin, message)
