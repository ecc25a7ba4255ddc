"""Finds the loops whose iterations can run on a subgroup's lanes, and their recurrences."""

from __future__ import annotations

from typing import NamedTuple

from spvbuild.analysis.launch.expressions import assume_at_least, assumed_by
from spvbuild.artifact.conditions import Expression
from spvbuild.ir import Decoration, Instruction, Op
from spvbuild.ir.intrinsics import ACCUMULATE, intrinsic_of
from spvbuild.ir.types import SCALARS, scalar_of
from spvbuild.transform.memory_model import VULKAN_MODEL
from spvbuild_plugins.tiling.form.kernel import Kernel, Loop
from spvbuild_plugins.tiling.form.legality import ACCESSES
from spvbuild_plugins.tiling.form.operators import ATOMIC_OPERATORS, Operator, match_reduction
from spvbuild_plugins.tiling.form.scratch import accesses_by_binding
from spvbuild_plugins.tiling.schedules import accesses

MIN_LENGTH = 16
"""A shorter loop would leave most of a subgroup's lanes idle."""
_MAX_INPUTS, _MAX_CHAIN = 8, 40


class ParallelLoop(NamedTuple):
    """A loop whose iterations are distributed over the lanes of a subgroup."""

    reductions: dict[Instruction, Operator]
    compensated: dict[Instruction, Instruction]
    """The reductions that are compensated sums, each with one of its instructions."""
    changes_rounding: bool
    """Whether an exact sum is reordered, so that tuning must not choose its order."""
    ordered: list[Instruction]
    """The carried phis that are not reductions, and are computed in order."""
    inputs: list[Instruction]
    """The values that the ordered phis take from each iteration."""
    ahead: set[Instruction]
    """The instructions that need no carried value and store nothing."""
    early: list[Instruction]
    """The loads that are made ahead of an iteration, since they need only its number."""
    conditions: list[Expression]


def find_parallel_loops(kernel: Kernel) -> dict[Loop, ParallelLoop]:
    """The innermost counted loops that access a buffer, with no dependence through memory."""
    if kernel.module.memory_model[0].operands[1] == VULKAN_MODEL:
        return {}
    loops = (loop for loop in kernel.top.inner() if loop.counter and not any(loop.inner()))
    return {loop: found for loop in loops if (found := _as_parallel(kernel, loop))}


def _as_parallel(kernel: Kernel, loop: Loop) -> ParallelLoop | None:
    insts = loop.insts()
    moving = [each for each in accesses.buffer_accesses(insts) if kernel.deps(each) & loop.bit]
    trips = kernel.launch.of(loop.trips) if loop.trips else None
    if isinstance(trips, int) and trips < MIN_LENGTH:
        return None
    if not moving or (conditions := _independence(kernel, loop)) is None:
        return None
    found = (
        (phi, _reduction_chain(kernel, loop, phi, following)) for phi, _, following in loop.carried
    )
    chains = {phi: chain for phi, chain in found if chain}
    ordered = [each.phi for each in loop.carried if each.phi not in chains]
    carried = sum(loop.phi_bits.values())
    blocks = (block for block in loop.blocks() if not kernel.mask_deps(block.mask) & carried)
    free = (inst for block in blocks for inst in block.insts if not kernel.deps(inst) & carried)
    ahead = {inst for inst in free if inst.op == Op.Load or inst.op not in ACCESSES}
    inputs = _inputs(kernel, loop, ordered)
    if inputs is None or (ordered and not _loads_come_first(kernel, insts, ahead)):
        return None
    early = [
        load
        for block in loop.blocks()
        for load in accesses.numeric_loads(kernel, block.insts)
        if not block.mask or accesses.is_contiguous(kernel, load, loop.counter)
        if kernel.deps(load) & loop.bit and kernel.can_speculate(load, loop, loop.bit)
    ]
    reductions = {phi: operator for phi, (operator, _) in chains.items()}
    links = [(phi, inst) for phi, (_, chain) in chains.items() for inst in chain]
    compensated = {phi: inst for phi, inst in links if intrinsic_of(inst) == ACCUMULATE}
    is_exact = any(inst.is_decorated(Decoration.NoContraction) for _, inst in links)
    return ParallelLoop(
        reductions, compensated, is_exact, ordered, inputs, ahead, early, conditions
    )


def _reduction_chain(
    kernel: Kernel, loop: Loop, phi: Instruction, following: Instruction
) -> tuple[Operator, list[Instruction]] | None:
    """The operator and the instructions of a phi that only accumulates terms, in any order."""
    bit, carried = loop.phi_bits[phi], sum(loop.phi_bits.values())
    others = [each.following for each in loop.carried if each.phi is not phi]
    if kernel.deps(*others, *kernel.pinned.intersection(loop.insts())) & bit:
        return None
    if kernel.deps(following) & carried != bit or scalar_of(phi.type).op not in SCALARS:
        return None

    def is_accumulator(value: Instruction) -> int:
        return kernel.deps(value) & bit

    pending, insts, operators = [following], [], set()
    for value in (each for each in pending if each is not phi):
        if step := match_reduction(value, is_accumulator):
            is_strict = step.operator.kind == "f" and kernel.is_strict
            if (is_strict and intrinsic_of(value) is None) or value.type is not phi.type:
                return None
            operators.add(step.operator)
            insts.append(value)
            parts = [step.accumulator]
        elif value.op == Op.Select and not is_accumulator(value.operands[0]):
            parts = value.operands[1:]
        else:
            return None
        pending += [part for part in parts if part not in pending]
        if len(pending) > _MAX_CHAIN or not all(map(is_accumulator, parts)):
            return None
    return (operators.pop(), insts) if len(operators) == 1 else None


def _inputs(kernel: Kernel, loop: Loop, ordered: list[Instruction]) -> list[Instruction] | None:
    carried, found = sum(loop.phi_bits.values()), []
    pending = list(dict.fromkeys(each.following for each in loop.carried if each.phi in ordered))
    seen = set(pending)
    for value in pending:
        if value in loop.phi_bits or value is loop.counter or not kernel.defined_in(loop, value):
            continue
        if kernel.deps(value) & carried:
            if value in kernel.loads or value in kernel.pinned:
                return None
            pending += [part for part in value.references() if part not in seen]
            seen.update(value.references())
        elif kernel.deps(value) & loop.bit:
            found.append(value)
    can_be_shuffled = all(scalar_of(value.type).op in SCALARS for value in found)
    return list(dict.fromkeys(found)) if can_be_shuffled and len(found) <= _MAX_INPUTS else None


def _loads_come_first(kernel: Kernel, insts: list[Instruction], ahead: set[Instruction]) -> bool:
    in_memory = [inst in ahead for inst in insts if inst in kernel.pinned and inst.op in ACCESSES]
    return in_memory == sorted(in_memory, reverse=True)


def _independence(kernel: Kernel, loop: Loop) -> list[Expression] | None:
    """The conditions under which no iteration touches what another writes, or else None."""
    assert loop.counter is not None
    conditions: list[Expression] = []
    pinned = (each for each in loop.insts() if each in kernel.pinned)
    for binding, found in accesses_by_binding(pinned).items():
        kinds = {kernel.emulated.get(each) or each.op for each in found}
        are_atomic = all(each.op in ATOMIC_OPERATORS or each in kernel.emulated for each in found)
        are_updates = are_atomic and not any(each.users for each in found)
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
        starts = [offset or 0 for offset in offsets]
        end = max(at + accesses.accessed_bytes(i) for at, i in zip(starts, found, strict=True))
        numbers = list(map(kernel.launch.of, monomial))
        if end - min(starts) > abs(factor) or None in numbers:
            return None
        conditions += [assumed_by(assume_at_least(number or 0, 1)) for number in numbers]
    return conditions
