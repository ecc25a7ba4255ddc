"""Keeps an output in a variable while a loop adds to it, as in `c[y, x] += a[y, k] * b[k, x]`.

Otherwise each item's own load and store, at every turn, would cost more than all that is shared.
"""

from __future__ import annotations

from typing import Any

from spvbuild.analysis.memory import binding_of, path_of
from spvbuild.ir import Instruction, Op, StorageClass
from spvbuild.ir.types import NUMBERS, pointee_of, scalar_of
from spvbuild_plugins.tiling.steps import EVERY_AXIS, Kernel, Loop, Run, Step, axes_of, settle
from spvbuild_plugins.tiling.windows import LONGEST_INDEX, element_of


def keep_outputs_in_cells(kernel: Kernel) -> None:
    for loop in list(kernel.top.loops())[1:]:
        by_binding: dict[object, list[tuple[Step, Run]]] = {}
        for run in (part for part in loop.parts() if isinstance(part, Run)):
            for step in (step for step in run.steps if step.is_of_output):
                binding = binding_of(path_of(step.operands[0])[0])
                by_binding.setdefault(binding, []).append((step, run))
        for accesses in by_binding.values():
            if _is_one_element([step.operands[0] for step, _ in accesses], loop, kernel):
                _keep(accesses, loop, kernel)
    settle(kernel)


def _is_one_element(pointers: list[Instruction], loop: Loop, kernel: Kernel) -> bool:
    """The same at every turn, and one that each item is likely to have to itself."""
    first, element = pointers[0], element_of(pointers[0])
    return (
        element is not None
        and scalar_of(pointee_of(first)).op in NUMBERS
        and axes_of(element[0]) == sum(id.axes for id in kernel.ids.values())
        and all(_are_alike(first, other, loop) for other in pointers)
    )


def _are_alike(a: object, b: object, loop: Loop) -> bool:
    """Whether they are computed in the same way from what does not change in the loop."""
    pairs, seen = [(a, b)], set[tuple[Step, Step]]()
    for a, b in pairs:
        if not (isinstance(a, Step) and isinstance(b, Step) and loop.holds(a)):
            if a != b:
                return False
        elif (a, b) not in seen:
            if a.needs_mask or a.op in (Op.Phi, Op.Load) or len(seen) > LONGEST_INDEX:
                return False
            if (a.op, a.type, len(a.operands)) != (b.op, b.type, len(b.operands)):
                return False
            seen.add((a, b))
            pairs += zip(a.operands, b.operands, strict=True)
    return True


def _keep(accesses: list[tuple[Step, Run]], loop: Loop, kernel: Kernel) -> None:
    outer = loop.parent
    assert outer is not None
    before, after = Run([], outer.mask), Run([], outer.mask)

    def add(run: Run, op: int, type: Instruction | None, *operands: object) -> Step:
        run.steps.append(step := Step(op, type, *operands))
        step.loop = outer
        return step

    def hoisted(value: Any) -> Any:
        if isinstance(value, Step) and loop.holds(value) and value not in copies:
            copies[value] = add(before, value.op, value.type, *map(hoisted, value.operands))
        return copies.get(value, value)

    def only_if(test: Step, run: Run) -> Run:
        mask = add(run, Op.Select, boolean, loop.mask, test, false)
        return Run([], mask, mask)

    def access(run: Run, op: int, type: Instruction | None, *values: Step) -> Step:
        step = add(run, op, type, pointer, *values)
        step.needs_mask, step.is_of_output, step.axes = True, True, EVERY_AXIS
        return step

    copies: dict[object, Step] = {}
    pointer = hoisted(accesses[0][0].operands[0])
    type, boolean, element = pointee_of(pointer), loop.mask.type, element_of(pointer)
    assert element is not None
    true, false = Step(Op.ConstantTrue, boolean), Step(Op.ConstantFalse, boolean)
    cell, is_changed = _variable(type), _variable(boolean)

    parts: list[Run | Loop] = [before, loop, after]
    if any(step.op == Op.Load for step, _ in accesses):
        # The loop may never come to the access, and only that was proved to be in bounds.
        length = kernel.length(element[1])
        fetch = only_if(add(before, Op.ULessThan, boolean, element[0], length), before)
        parts.insert(1, fetch)
        add(fetch, Op.Store, None, cell, access(fetch, Op.Load, type))
    if any(step.op == Op.Store for step, _ in accesses):
        add(before, Op.Store, None, is_changed, false)
        parts.append(put_back := only_if(add(after, Op.Load, boolean, is_changed), after))
        access(put_back, Op.Store, None, add(put_back, Op.Load, type, cell))
    at = outer.body.index(loop)
    outer.body[at : at + 1] = parts

    for step, run in accesses:
        step.operands = [cell, *step.operands[1:2]] if step.op == Op.Store else [cell]
        step.is_of_output, step.needs_mask = False, run.mask is not loop.mask
        if step.op == Op.Store:
            run.steps.append(mark := Step(Op.Store, None, is_changed, true))
            mark.loop, mark.needs_mask = step.loop, step.needs_mask


def _variable(type: Instruction) -> Step:
    """Each item has its own."""
    variable = Step(Op.Variable, Step(Op.TypePointer, None, StorageClass.Function, type))
    variable.axes = EVERY_AXIS
    return variable
