"""Finds the loads whose gradients are sums along an axis of the grid.

In `c[y, x] = sum(a[y, k] * b[k, x])`, every `x` adds to the gradient of `a[y, k]`. If the loop over
`k` and the axis `x` change places, each invocation sums one element's gradient, with no atomics.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from spvbuild.analysis.effects import is_pure
from spvbuild.analysis.ids import Ids
from spvbuild.analysis.launch import LaunchInputs
from spvbuild.analysis.launch.expressions import LaunchExpressions, assumed_by
from spvbuild.analysis.launch.inputs import GRID
from spvbuild.analysis.launch.polynomials import to_expression
from spvbuild.analysis.memory import binding_of, is_written, path_of
from spvbuild.analysis.predicates import Literal, literals_of
from spvbuild.artifact.conditions import Expression, all_of
from spvbuild.ir import OUTSIDE, BuiltIn, Decoration, Instruction, Op
from spvbuild.ir.types import bits_of, pointee_of, width_of
from spvbuild_plugins.gradients.accesses import (
    WRITES,
    Addresses,
    accesses_by_binding,
    accumulates,
    variable_of,
)
from spvbuild_plugins.gradients.activity import Activity, closure, inputs_of
from spvbuild_plugins.gradients.kernels import Template
from spvbuild_plugins.gradients.loop_orders import LoopOrder
from spvbuild_plugins.gradients.regions import Choice, Node, Repeat, instructions_in, walk
from spvbuild_plugins.gradients.terms import float_widths

_QUOTIENTS, _REMAINDERS = (Op.UDiv, Op.SDiv), (Op.UMod, Op.SRem, Op.SMod)


class Axis(NamedTuple):
    """One coordinate of the forward grid."""

    values: list[Instruction]
    """The instructions that compute it."""
    extent: Expression


class Interchange(NamedTuple):
    """Loads of one buffer in one loop, whose addresses do not depend on an axis."""

    node: Repeat
    order: LoopOrder
    guards: tuple[Literal, ...]
    """The conditions under which an invocation reaches the loop."""
    trips: Expression
    axis: int
    loads: list[Instruction]


class Grid:
    """The coordinates of a kernel's invocations. `i // n` and `i % n` of one id are two."""

    def __init__(self, template: Template) -> None:
        unit, ids = template.unit, Ids(template.unit.module)
        inputs = LaunchInputs(unit.module, unit.module.entry_points[0], unit.function)
        self._launch, self._conditions = LaunchExpressions(inputs, {}), list[Expression]()
        self.sizes: dict[Instruction, int] = {}
        """The loads of a Python kernel's `grid_size`, with their axes."""
        for load in (each for each in template.function.instructions() if each.op == Op.Load):
            if unit.is_python and (name := _member_name(load)).startswith("grid_size."):
                self.sizes[load] = "xyz".index(name[-1])
        extents = {axis: self.expression(load) for load, axis in self.sizes.items()}
        read = {
            v: id.axis for v, id in ids.components.items() if id[0] == BuiltIn.GlobalInvocationId
        }
        self.ids = [
            Axis([v for v in read if read[v] == axis], extents.get(axis) or GRID[axis])
            for axis in range(max(read.values(), default=0) + 1)
        ]
        self._conditions += [("==", each, 1) for each in GRID[len(self.ids) :]]
        self.axes = self._delinearized() or self.ids

    @property
    def condition(self) -> Expression:
        """The launches for which the expressions so far are right."""
        return all_of(*self._conditions)

    def expression(self, value: Instruction) -> Expression | None:
        """An integer's value as an expression of the launch, if it is one."""
        if (number := self._launch.of(uncast(value))) is None:
            return None
        self._conditions.append(assumed_by(number))
        return to_expression(number)

    def _delinearized(self) -> list[Axis]:
        (flat, *others), divided = self.ids, []
        for value in closure(flat.values, lambda v: (u for u in v.users if u.op == Op.Bitcast)):
            divided += [
                u
                for u in value.users
                if u.op in _QUOTIENTS + _REMAINDERS and u.operands[0] is value
            ]
        divisors = {uncast(each.operands[1]) for each in divided}
        if others or len(divisors) != 1 or (width := self.expression(divisors.pop())) is None:
            return []
        self._conditions.append(("<", 0, width))
        height = ("//", ("+", flat.extent, width, -1), ("max", width, 1))
        return [
            Axis([each for each in divided if each.op in ops], extent)
            for ops, extent in ((_REMAINDERS, width), (_QUOTIENTS, height))
        ]

    def sources(
        self, values: Iterable[Instruction], *known: Instruction
    ) -> dict[Instruction, None]:
        """All that the values are computed from, as far back as the coordinates and `known`."""
        ends = {*known, *self.sizes, *(v for axis in self.axes + self.ids for v in axis.values)}
        return closure(values, lambda v: () if v in ends or v.block is OUTSIDE else inputs_of(v))

    def depends_on(self, sources: Collection[Instruction], axis: int) -> bool:
        """Whether a coordinate is among the sources. A flat id holds both of its parts."""
        flat = self.ids[0].values if self.axes is not self.ids else []
        return any(each in sources for each in (*self.axes[axis].values, *flat))


def find_interchanges(template: Template, grid: Grid, activity: Activity) -> list[Interchange]:
    """The interchanges of a kernel, in an order that is the same for each of its copies."""
    addresses, found = Addresses(template.function), []
    accesses = accesses_by_binding(template.function)

    def keeps_gradient(write: Instruction) -> bool:
        """Whether the buffer is only added to, so that any kernel may read its gradient."""
        others = accesses.get(binding_of(variable_of(write)) or (-1, -1), [write])
        return all(accumulates(each) or not activity.has_adjoint(each) for each in others)

    for node, guards in _outer_loops(template.tree, ()):
        order, body = LoopOrder(node, activity, addresses), list(instructions_in(node.body))
        if not (order.is_free and (counter := order.counter)):
            continue
        is_nested = any(isinstance(each, Repeat) for each in walk(node.body))
        widths = {width for phi in order.sums for width in float_widths(phi.type)}
        writes = (each for each in body if each.op in WRITES and activity.has_adjoint(each))
        if is_nested or len(widths) > 1 or 16 in widths or not all(map(keeps_gradient, writes)):
            continue
        first, limit = map(grid.expression, (counter.induction.first, counter.limit))
        tests = grid.sources([counter.limit, counter.induction.first, *(t for t, _ in guards)])
        outside = grid.sources(each for each in order.needed if each.block not in node.blocks)
        if first is None or limit is None or not _are_pure(tests) or not _are_known(outside):
            continue
        groups: dict[tuple[Instruction, int], list[Instruction]] = {}
        for load in (each for each in body if each.op == Op.Load and each in activity.active):
            phi = counter.induction.phi
            address = grid.sources(path_of(load.operands[0])[1], phi)
            axes = [at for at in range(len(grid.axes)) if not grid.depends_on(address, at)]
            is_input = activity.has_gradient(load) and not is_written(variable_of(load))
            if axes and is_input and phi in address and _are_pure(set(address) - {phi}):
                groups.setdefault((variable_of(load), axes[0]), []).append(load)
        trips = ("-", limit, first)
        found += [Interchange(node, order, guards, trips, at, v) for (_, at), v in groups.items()]
    return found


def uncast(value: Instruction) -> Instruction:
    """An integer before any change of sign, and before any widening to 64 bits."""
    while value.op == Op.Bitcast or (value.op == Op.SConvert and width_of(value.type) == 64):
        value = value.operands[0]
    return value


def _outer_loops(
    nodes: list[Node], guards: tuple[Literal, ...]
) -> Iterator[tuple[Repeat, tuple[Literal, ...]]]:
    for node in nodes:
        if isinstance(node, Repeat):
            yield node, guards
        elif isinstance(node, Choice) and node.test.type.op == Op.TypeBool:
            yield from _outer_loops(node.then, guards + literals_of(node.test, True))
            yield from _outer_loops(node.otherwise, guards + literals_of(node.test, False))


def _member_name(load: Instruction) -> str:
    variable, indices = path_of(load.operands[0])
    names = dict(pointee_of(variable).member_names)
    return names.get(bits_of(indices[0]) or 0, "") if indices else ""


def _are_known(values: Collection[Instruction]) -> bool:
    """Whether another invocation can compute them, from the coordinates and from buffers."""
    return all(
        each.op != Op.Variable or not each.is_decorated(Decoration.BuiltIn)
        if each.block is OUTSIDE
        else each.op == Op.Load or is_pure(each)
        for each in values
    )


def _are_pure(values: Collection[Instruction]) -> bool:
    return _are_known(values) and all(each.block is OUTSIDE or is_pure(each) for each in values)
