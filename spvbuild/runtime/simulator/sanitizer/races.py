"""Finds two accesses to one cell that nothing orders, and barriers that some invocations miss."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from spvbuild.ir import Instruction, Op
from spvbuild.ir.names import Scope
from spvbuild.ir.semantics import Components
from spvbuild.runtime.simulator.batch import GROUP, LANE
from spvbuild.runtime.simulator.machine import Action, Frame, Node, Step
from spvbuild.runtime.simulator.memory import Access, Load, accesses_in
from spvbuild.runtime.simulator.operations.atomics import Barrier
from spvbuild.runtime.simulator.reports import at_line, invocation_at, name_invocation
from spvbuild.runtime.simulator.sanitizer.cells import Grains, cell_count, cells_of
from spvbuild.runtime.simulator.sanitizer.order import Order

_READ, _WRITE, _ATOMIC_READ, _ATOMIC_WRITE = (
    "reads",
    "writes",
    "atomically reads",
    "atomically writes",
)
_CONFLICTS = {
    _READ: (_WRITE, _ATOMIC_WRITE),
    _WRITE: (_WRITE, _ATOMIC_WRITE, _READ, _ATOMIC_READ),
    _ATOMIC_READ: (_WRITE,),
    _ATOMIC_WRITE: (_WRITE, _READ),
}
_SIGNALS = "signals"
_VISIT = np.dtype([("who", "i8"), ("when", "i8"), ("site", "i4")], align=True)
"""All zero where there was none, which is before everything."""


class Races:
    """Of each cell's accesses of one kind, it keeps the lowest and the highest invocation's.

    If any other is in another workgroup or subgroup than a later access, one of those two is too.
    """

    def __init__(self, nodes: Sequence[Node], grains: Grains) -> None:
        self._grains, self._sites = grains, accesses_in(nodes)
        self._numbers = {access: number for number, access in enumerate(self._sites)}
        self._kinds = {(access.place.region, _kind(access)) for access in self._sites}
        self._has_fences = any(isinstance(s, Barrier) and s.fences for n in nodes for s in n.steps)

    def watch(self, step: Step) -> Iterator[Step]:
        if isinstance(step, Barrier):
            yield Action(step.origin, [], [], partial(_pass_barrier, step))
        elif isinstance(step, Access) and step.place.region.kind in ("bound", "shared"):
            region, kind = step.place.region, _kind(step)
            if rivals := [other for other in _CONFLICTS[kind] if (region, other) in self._kinds]:
                visit = partial(self._visit, step, kind, rivals)
                yield Action(step.origin, step.place.registers(), [], visit)
            if step.is_atomic and self._has_fences:
                yield Action(step.origin, step.place.registers(), [], partial(self._signal, step))

    def _visit(self, access: Access, kind: str, rivals: list[str], frame: Frame) -> None:
        order, who = Order.of(frame.batch), frame[LANE] + frame.batch.first_invocation
        now = np.empty(frame.count, _VISIT)
        now["who"], now["when"], now["site"] = who, order.now, self._numbers[access]
        for cells in cells_of(access, frame, self._grains).reshape(-1, frame.count):
            for rival in rivals:
                for visits in self._visits(access, rival, frame):
                    self._compare(access, visits.take(cells), order, frame)
            if kind == _WRITE:  # Any two conflict, so the last will do.
                (visits,) = self._visits(access, kind, frame)
                visits.put(cells, now)
                self._compare(access, visits.take(cells), order, frame)
                continue
            lowest, highest = self._visits(access, kind, frame)
            for visits, beats, way in ((lowest, np.less, -1), (highest, np.greater, 1)):
                kept = visits.take(cells)
                is_news = beats(who, kept["who"]) | order.precedes(kept["who"], kept["when"], frame)
                lanes = np.flatnonzero(is_news)[::way]
                visits.put(cells[lanes], now.take(lanes))

    def _signal(self, access: Access, frame: Frame) -> None:
        """An atomic carries the time of the latest fence that came before a write to it."""
        order, (carried,) = Order.of(frame.batch), self._kept(access, _SIGNALS, 1, np.int64, frame)
        cells = cells_of(access, frame, self._grains).reshape(-1, frame.count)
        if not isinstance(access, Load) and (times := order.release(frame)) is not None:
            for each in cells:
                np.maximum.at(carried, each, times)
        if access.outputs:
            order.acquire(frame, carried[cells].max(0))

    def _visits(self, access: Access, kind: str, frame: Frame) -> Any:
        return self._kept(access, kind, 1 if kind == _WRITE else 2, _VISIT, frame)

    def _kept(self, access: Access, what: str, rows: int, dtype: Any, frame: Frame) -> Any:
        """Rows with an element for each cell, which last as long as the access's memory does."""
        region = access.place.region
        state = frame.batch.state if region.kind == "shared" else frame.batch.launch.state
        if (region, what) not in state:
            state[region, what] = np.zeros((rows, cell_count(region, frame, self._grains)), dtype)
        return state[region, what]

    def _compare(self, access: Access, earlier: Components, order: Order, frame: Frame) -> None:
        is_ordered = order.precedes(earlier["who"], earlier["when"], frame)
        if is_ordered.all():
            return
        launch, at = frame.batch.launch, int(is_ordered.argmin())
        other = self._sites[earlier["site"][at]]
        element = access.place.name_for(frame, at) or "one element"
        both = ((other, int(earlier["who"][at])), (access, invocation_at(frame, at)))
        launch.findings.setdefault(
            frozenset(a.origin.line or a.origin for a in (other, access)),
            f"a race on {element}, with no barrier between the two:"
            + "".join(
                f"\n  {name_invocation(launch, who)} {_kind(a)} it {at_line(launch, a.origin)}"
                for a, who in both
            ),
        )


def _kind(access: Access) -> str:
    if not isinstance(access, Load):
        return _ATOMIC_WRITE if access.is_atomic else _WRITE
    return _ATOMIC_READ if access.is_atomic or _is_a_guess(access.origin) else _READ


def _is_a_guess(load: Instruction) -> bool:
    """Whether a compare-and-swap tests its value, and so puts a stale one right."""
    values = [load]
    for value in values:
        for user in value.users:
            if user.op == Op.AtomicCompareExchange and user.operands[-1] is value:
                return True
            if user.op in (Op.Phi, Op.Bitcast) and user not in values:
                values.append(user)
    return False


def _pass_barrier(barrier: Barrier, frame: Frame) -> None:
    batch = frame.batch
    Order.of(batch).pass_barrier(barrier, frame)
    if barrier.scope != Scope.Workgroup or frame.count == batch.lanes:
        return
    size, is_here = batch.shape.size, np.zeros(batch.lanes, bool)
    is_here[frame[LANE]] = True
    groups = frame.each(frame[GROUP])
    present = np.bincount(groups)[groups]
    if present[at := int(present.argmin())] < size:
        first, launch = int(groups[at]) * size, batch.launch
        absent = batch.first_invocation + first + int(is_here[first:].argmin())
        launch.findings.setdefault(
            barrier,
            f"a barrier that only {present[at]} of a workgroup's {size} invocations reach:"
            f" {name_invocation(launch, absent)} misses it"
            f"\n  {name_invocation(launch, invocation_at(frame, at))} waits"
            f" {at_line(launch, barrier.origin)}",
        )
