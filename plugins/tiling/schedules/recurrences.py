"""Finds the loops whose iterations the lanes of a subgroup can share out, and what they carry."""

from __future__ import annotations

from typing import NamedTuple

from spvbuild.analysis.launch.expressions import assumed_by, at_least
from spvbuild.artifact.conditions import Expression
from spvbuild.ir import Decoration, Instruction, Op
from spvbuild.ir.intrinsics import ACCUMULATE, intrinsic_of
from spvbuild.ir.types import SCALARS, pointee_of, scalar_of
from spvbuild.transform.memory_model import VULKAN_MODEL
from spvbuild_plugins.tiling.form.kernel import Kernel, Loop
from spvbuild_plugins.tiling.form.legality import ACCESSES
from spvbuild_plugins.tiling.form.operators import OF_ATOMIC, Operator, step_of
from spvbuild_plugins.tiling.schedules import accesses

MIN_LENGTH = 16
"""A shorter loop would leave most of a subgroup's lanes idle."""
_MAX_INPUTS, _MAX_CHAIN = 8, 40


class Spread(NamedTuple):
    """How one loop is shared out."""

    reductions: dict[Instruction, Operator]
    compensated: dict[Instruction, Instruction]
    """The reductions that are compensated sums, each with one of its steps."""
    changes_rounding: bool
    """Whether a sum is reordered that timing must not choose the order of."""
    ordered: list[Instruction]
    """The other carried phis."""
    inputs: list[Instruction]
    """What those take from each iteration."""
    ahead: set[Instruction]
    """The steps that need no carried value and store nothing."""
    early: list[Instruction]
    """The loads that are made ahead of an iteration, since they need only its number."""
    conditions: list[Expression]


def find_spread_loops(kernel: Kernel) -> dict[Loop, Spread]:
    """The innermost counted loops that access a buffer, where iterations do not meet in memory."""
    if kernel.module.memory_model[0].operands[1] == VULKAN_MODEL:
        return {}
    loops = (loop for loop in kernel.top.inner() if loop.counter and not any(loop.inner()))
    return {loop: found for loop in loops if (found := _spread(kernel, loop))}


def _spread(kernel: Kernel, loop: Loop) -> Spread | None:
    steps = loop.steps()
    moving = [each for each in accesses.buffer_accesses(steps) if kernel.bits_of(each) & loop.bit]
    trips = kernel.launch.of(loop.trips) if loop.trips else None
    if isinstance(trips, int) and trips < MIN_LENGTH:
        return None
    if not moving or (conditions := _independence(kernel, loop)) is None:
        return None
    chains = {
        phi: chain
        for phi, _, following in loop.carried
        if (chain := _chain(kernel, loop, phi, following))
    }
    ordered = [each.phi for each in loop.carried if each.phi not in chains]
    carried = sum(loop.phi_bits.values())
    runs = (run for run in loop.runs() if not kernel.bits_of_mask(run.mask) & carried)
    free = (step for run in runs for step in run.steps if not kernel.bits_of(step) & carried)
    ahead = {step for step in free if step.op == Op.Load or step.op not in ACCESSES}
    inputs = _inputs(kernel, loop, ordered)
    if inputs is None or (ordered and not _loads_come_first(kernel, steps, ahead)):
        return None
    every_step = [step for _, chain in chains.values() for step in chain]
    early = [
        load
        for run in loop.runs()
        for load in accesses.number_loads(kernel, run.steps)
        if not run.mask or accesses.is_contiguous(kernel, load, loop.counter)
        if kernel.bits_of(load) & loop.bit and kernel.can_run_ahead(load, loop, loop.bit)
    ]
    return Spread(
        {phi: operator for phi, (operator, _) in chains.items()},
        {
            phi: step
            for phi, (_, chain) in chains.items()
            for step in chain
            if intrinsic_of(step) == ACCUMULATE
        },
        any(step.is_decorated(Decoration.NoContraction) for step in every_step),
        ordered,
        inputs,
        ahead,
        early,
        conditions,
    )


def _chain(
    kernel: Kernel, loop: Loop, phi: Instruction, following: Instruction
) -> tuple[Operator, list[Instruction]] | None:
    """The operator and the steps of a reduction: a phi that only gathers terms, in any order."""
    bit, carried = loop.phi_bits[phi], sum(loop.phi_bits.values())
    others = [each.following for each in loop.carried if each.phi is not phi]
    if kernel.bits_of(*others, *kernel.pinned.intersection(loop.steps())) & bit:
        return None
    if kernel.bits_of(following) & carried != bit or scalar_of(phi.type).op not in SCALARS:
        return None

    def is_running(value: Instruction) -> int:
        return kernel.bits_of(value) & bit

    pending, steps, operators = [following], [], set()
    for value in (each for each in pending if each is not phi):
        if step := step_of(value, is_running):
            is_exact = (
                step.operator.kind == "f" and kernel.is_strict and intrinsic_of(value) is None
            )
            if is_exact or value.type is not phi.type:
                return None
            operators.add(step.operator)
            steps.append(value)
            parts = [step.running]
        elif value.op == Op.Select and not is_running(value.operands[0]):
            parts = value.operands[1:]
        else:
            return None
        pending += [part for part in parts if part not in pending]
        if len(pending) > _MAX_CHAIN or not all(map(is_running, parts)):
            return None
    return (operators.pop(), steps) if len(operators) == 1 else None


def _inputs(kernel: Kernel, loop: Loop, ordered: list[Instruction]) -> list[Instruction] | None:
    carried, found = sum(loop.phi_bits.values()), []
    pending = list(dict.fromkeys(each.following for each in loop.carried if each.phi in ordered))
    seen = set(pending)
    for value in pending:
        if value in loop.phi_bits or value is loop.counter or not kernel.holds(loop, value):
            continue
        if kernel.bits_of(value) & carried:
            if value in kernel.loads or value in kernel.pinned:
                return None
            pending += [part for part in value.references() if part not in seen]
            seen.update(value.references())
        elif kernel.bits_of(value) & loop.bit:
            found.append(value)
    can_be_shuffled = all(scalar_of(value.type).op in SCALARS for value in found)
    return list(dict.fromkeys(found)) if can_be_shuffled and len(found) <= _MAX_INPUTS else None


def _loads_come_first(kernel: Kernel, steps: list[Instruction], ahead: set[Instruction]) -> bool:
    in_memory = [step in ahead for step in steps if step in kernel.pinned and step.op in ACCESSES]
    return in_memory == sorted(in_memory, reverse=True)


def _independence(kernel: Kernel, loop: Loop) -> list[Expression] | None:
    """The conditions under which no iteration touches what another writes, or else None."""
    assert loop.counter is not None
    by_binding: dict[object, list[Instruction]] = {}
    for step in (each for each in loop.steps() if each in kernel.pinned and each.op in ACCESSES):
        by_binding.setdefault(accesses.binding_of(step), []).append(step)
    conditions: list[Expression] = []
    for binding, found in by_binding.items():
        kinds = {kernel.emulated.get(each) or each.op for each in found}
        are_updates = all(
            (each.op in OF_ATOMIC or each in kernel.emulated) and not each.users for each in found
        )
        if kinds == {Op.Load} or (are_updates and len(kinds) == 1):
            continue
        if binding is None or not kinds <= {Op.Load, Op.Store}:
            return None
        stride = accesses.coefficient(kernel, found[0], loop.counter)
        forms = [kernel.forms.of_address(each.operands[0]) for each in found]
        offsets = [form.plus(forms[0], -1).constant for form in forms]
        if stride is None or len(stride.terms) != 1 or None in offsets:
            return None
        ((monomial, factor),) = stride.terms.items()
        sizes = (accesses.bytes_of(pointee_of(each.operands[0])) for each in found)
        edges = [
            edge
            for offset, size in zip(offsets, sizes, strict=True)
            for edge in (offset or 0, (offset or 0) + size)
        ]
        numbers = list(map(kernel.launch.of, monomial))
        if max(edges) - min(edges) > abs(factor) or None in numbers:
            return None
        conditions += [assumed_by(at_least(number or 0, 1)) for number in numbers]
    return conditions
