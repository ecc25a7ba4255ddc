"""The plan that gathers the gradient of a stencil's input, in place of an atomic for each point.

A first kernel reverses all else, and leaves the gradient of each write in a buffer. A second then
has an invocation for each element of the input, which repeats the sweep of each neighbour that read
it. That pays only if the kernel is linear in the input, so that no sweep loads it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from operator import and_

from spvbuild.analysis.affine import AffineForms
from spvbuild.analysis.memory import is_written, path_of
from spvbuild.artifact.gradients import ADJOINT, Plan, Step
from spvbuild.ir import Instruction, Op
from spvbuild.ir.intrinsics import position_and_limits
from spvbuild.ir.types import bits_of, pointee_of
from spvbuild_plugins.gradients import rules
from spvbuild_plugins.gradients.accesses import WRITES, accesses_by_binding, variable_of
from spvbuild_plugins.gradients.activity import Activity, closure, inputs_of
from spvbuild_plugins.gradients.grids import Grid, GridKernel, are_known, are_pure, plan_of
from spvbuild_plugins.gradients.kernels import Template
from spvbuild_plugins.gradients.rules import Gradient
from spvbuild_plugins.gradients.sweeps import Totals
from spvbuild_plugins.gradients.terms import Path, Term, floats_in

Shift = tuple[int, ...]
Stencil = dict[Instruction, Shift]
"""Loads of one buffer. Each reads what the first does in the invocation that is so far away."""
_MIN_POINTS, _MAX_POINTS, _MAX_SHIFT = 3, 27, 16
_MAX_SEEDS = 4
_OBSERVED = WRITES | {Op.BranchConditional, Op.Switch}


def stencil_plan(first: Template, new_template: Callable[[str], Template]) -> Plan | None:
    """Derives the plan's kernels, if the kernel that `first` is a copy of has any stencil."""
    grid = Grid(first)
    if not (stencils := _find_stencils(first, grid, first.activity())):
        return None
    steps = [_Outer(new_template(f"{ADJOINT}-outer")).write()]
    steps += [_Gather(new_template(f"{ADJOINT}-{n}")).write(n) for n in range(len(stencils))]
    return plan_of(steps, [grid.condition])


def _seeds(template: Template, activity: Activity) -> dict[tuple[Instruction, Path], Instruction]:
    """The type of each float that the kernel writes."""
    writes = (each for each in template.function.instructions() if each.op in WRITES)
    return {
        (write, path): type
        for write in filter(activity.has_adjoint, writes)
        for path, type in floats_in(pointee_of(write.operands[0]))
    }


def _find_stencils(template: Template, grid: Grid, activity: Activity) -> list[Stencil]:
    function, types = template.function, list(_seeds(template, activity).values())
    if function.variables() or len(set(types)) != 1 or len(types) > _MAX_SEEDS:
        return []
    read = grid.sources(each for each in function.instructions() if each.op in _OBSERVED)
    if grid.axes is not grid.ids or not are_known([e for e in read if e.op == Op.Variable]):
        return []
    forms, found = AffineForms(), []
    for accesses in accesses_by_binding(function).values():
        loads = [each for each in accesses if each in activity.active]
        if not loads or is_written(variable_of(loads[0])) or not _is_linear(loads, activity):
            continue
        shifts = [_shift(each, loads[0], grid, forms) for each in loads]
        if () not in shifts and _MIN_POINTS <= len(set(shifts)) <= _MAX_POINTS:
            found.append(dict(zip(loads, shifts, strict=True)))
    return found


def _is_linear(loads: list[Instruction], activity: Activity) -> bool:
    later = closure(loads, lambda value: (each for each in value.users if each in activity.active))
    steps = (each for each in later if each.op not in (Op.Load, Op.Phi))
    read = closure((v for each in steps for v in rules.values_read(each, later)), inputs_of)
    return not any(each in read for each in loads)


def _shift(load: Instruction, first: Instruction, grid: Grid, forms: AffineForms) -> Shift:
    """How far to move the id for `first` to be `load`, with the same checks; empty if no way."""
    (mine, my_rest), (theirs, their_rest) = _indices(load), _indices(first)
    ids = [axis.values[0] for axis in grid.ids if len(axis.values) == 1]
    if not theirs or my_rest != their_rest or len(ids) != len(grid.ids):
        return ()
    if not are_pure(grid.sources(path_of(first.operands[0])[1])):
        return ()
    pairs = [(forms.of(a), forms.of(b)) for a, b in zip(mine, theirs, strict=True)]
    gaps, found = [a.plus(b, -1) for a, b in pairs], []
    others = grid.sources(atom for _, b in pairs for atom in b.atoms() if atom not in ids)
    for id in ids:
        strides = [each for _, b in pairs if (each := b.coefficient(id)) is not None]
        is_linear = len(strides) == len(pairs) and not any({*s.atoms()} & {*ids} for s in strides)
        if id in others or not is_linear or len(strides[0].terms) != 1:
            return ()
        ((monomial, factor),) = strides[0].terms.items()
        found.append(gaps[0].terms.get(monomial, 0) // factor)
        gaps = [gap.plus(stride, -found[-1]) for gap, stride in zip(gaps, strides, strict=True)]
    is_exact = not any(gap.terms for gap in gaps)
    return tuple(found) if is_exact and max(map(abs, found)) <= _MAX_SHIFT else ()


def _indices(load: Instruction) -> tuple[list[Instruction], list[object]]:
    """An element's position and its index along each axis; and all else that makes its address."""
    path = path_of(load.operands[0])[1]
    if not path[1:] or None in map(bits_of, path[2:]):
        return [], []
    position, limits = position_and_limits(path[1])
    rest = [load.type, path[0], path[2:], *(each.operands[4:] for each in limits)]
    return [position, *(each.operands[3] for each in limits)], rest


class _Kernel(GridKernel):
    def __init__(self, template: Template) -> None:
        super().__init__(template, grid := Grid(template))
        self._stencils = _find_stencils(template, grid, self._activity)
        seeds = _seeds(template, self._activity)
        self._start()
        self._numbers = {seed: number for number, seed in enumerate(seeds)}
        self._work = self._add_work(0, len(seeds), next(iter(seeds.values())))
        self._id = self._parameters.global_id(self._code)[: len(self._extents)]


class _Outer(_Kernel):
    def write(self) -> Step:
        sweep = self._sweep

        def scatter(load: Instruction, gradient: Gradient) -> None:
            if not any(load in each for each in self._stencils):
                sweep.add_to_memory(load, gradient)

        def seed(write: Instruction, path: Path, type: Instruction) -> Term:
            gradient = sweep.take_from_memory(write, path, type)
            self._code.store(self._slot(self._work, self._numbers[write, path], self._id), gradient)
            return gradient

        sweep.scatter, sweep.seed = scatter, seed
        sweep.sweep(self._template.tree)
        self._replay.finish()
        return Step(self._template.name, (), self._parameters.arguments())


class _Gather(_Kernel):
    def write(self, number: int) -> Step:
        code, stencil, totals = self._code, self._stencils[number], Totals()
        spans = [(min(each), max(each)) for each in zip(*stencil.values(), strict=True)]
        center = [id + low for id, (low, _) in zip(self._id, spans, strict=True)]
        self._set_sizes()
        self._set_id(center)
        self._replay.wanted = (
            set(self._activity.needed(self._template.function.blocks)) - self._done
        )
        for shift in dict.fromkeys(stencil.values()):
            id = [each - step for each, step in zip(center, shift, strict=True)]
            is_run = reduce(and_, (a < b for a, b in zip(id, self._extents, strict=True)))
            code.branch(is_run, partial(self._neighbour, id, stencil, shift, totals))
        self._set_id(center)
        first, tests = next(iter(stencil)), [code.truth(True)]
        self._replay.compute(path := path_of(first.operands[0])[1], self._done)
        for limit in position_and_limits(path[1])[1]:  # They show `bounds` that the element exists.
            tests.append(
                self._replay.value(limit.operands[3]) < self._replay.value(limit.operands[4])
            )
        if [each.op for each in pointee_of(variable_of(first)).operands] == [Op.TypeRuntimeArray]:
            position = self._replay.value(position_and_limits(path[1])[0])
            tests.append(position < code.term(Op.ArrayLength, code.u32, variable_of(first), 0))
        code.branch(reduce(and_, tests), partial(self._sweep.flush, totals, self._done))
        self._replay.finish()
        sizes = [
            ("+", a.extent, high - low)
            for a, (low, high) in zip(self._grid.ids, spans, strict=True)
        ]
        produces = self._parameters.written_gradients()
        return Step(self._template.name, (*sizes, 1, 1)[:3], self._parameters.arguments(), produces)

    def _set_id(self, id: list[Term]) -> None:
        for axis, coordinate in zip(self._grid.ids, id, strict=True):
            self._set(axis.values, coordinate)

    def _neighbour(self, id: list[Term], stencil: Stencil, shift: Shift, totals: Totals) -> None:
        def scatter(load: Instruction, gradient: Gradient) -> None:
            if stencil.get(load) == shift:
                self._sweep.add_to_totals(totals, next(iter(stencil)), gradient)

        def seed(write: Instruction, path: Path, _: Instruction) -> Term:
            return self._code.load(self._slot(self._work, self._numbers[write, path], id))

        self._set_id(id)
        self._sweep.scatter, self._sweep.seed = scatter, seed
        self._sweep.sweep(self._template.tree)
