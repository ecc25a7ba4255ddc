"""Finds the loads that slide: what an item reads in one turn, its neighbour reads in the next.

A convolution's `image[x + k]` is one. A row of items then keeps a window of values, moves it along
at each turn, and loads only the one that is new.
"""

from __future__ import annotations

from typing import NamedTuple

from spvbuild.analysis.launch.inputs import length_value
from spvbuild.analysis.memory import binding_of, path_of
from spvbuild.artifact.conditions import Value
from spvbuild.ir import Instruction, Op
from spvbuild.ir.operations import SHIFTS, operation_of
from spvbuild.ir.types import bits_of, length_of, part_of, pointee_of, to_signed, width_of
from spvbuild_plugins.tiling.estimates import stride_of
from spvbuild_plugins.tiling.steps import Kernel, Step, axes_of

LONGEST_INDEX = 100
"""In steps. It keeps what follows one from recursing too deeply."""


class Window(NamedTuple):
    load: Step
    axis: int
    heir: int
    """Where the item that next reads an item's value stands from it: -1 or 1."""
    position: Instruction
    length: Value
    """The window runs ahead of the items' own tests, so its loads are checked against this."""


def find_windows(kernel: Kernel, axes: int) -> list[Window]:
    loads = [step for step in kernel.top.steps() if step.op == Op.Load and step.needs_mask]
    found = (_window(load, kernel, axes) for load in loads if not load.is_of_output)
    return list(filter(None, found))


def is_recomputed(value: object, window: Window) -> bool:
    """Whether the index of an item that is not there needs this value made again."""
    loop = window.load.loop
    return isinstance(value, Step) and bool(
        value.axes >> window.axis & 1 or (loop and loop.holds(value))
    )


def _number(value: Instruction) -> int | None:
    bits = bits_of(value)
    return bits and to_signed(bits, width_of(value.type))


def element_of(pointer: Instruction) -> tuple[Instruction, Value] | None:
    """Its index and its array's length, if those alone say whether it is in bounds."""
    variable, path = path_of(pointer)
    if len(path) < 2 or not binding_of(variable):
        return None
    member = bits_of(path[0]) or 0
    if (array := part_of(pointee_of(variable), member)).op != Op.TypeRuntimeArray:
        return None
    type = part_of(array, 0)
    for index in map(bits_of, path[2:]):
        if index is None or index >= (length_of(type) or 0):
            return None
        type = part_of(type, index)
    length = length_value(variable, member)
    return (path[1], length) if length and width_of(path[1].type) == 32 else None


def _window(load: Step, kernel: Kernel, axes: int) -> Window | None:
    if load.loop is kernel.top or (element := element_of(load.operands[0])) is None:
        return None
    for axis, id in kernel.ids.items():
        for heir in (-1, 1) if (axes & axes_of(element[0])) >> axis & 1 else ():
            window = Window(load, axis, heir, *element)
            moves: dict[Instruction, int | None] = {id: heir}
            if kernel.rows and axis == 0:
                moves[kernel.rows.id] = heir
            if _change(window.position, window, moves) == 0:
                return window
    return None


def _change(value: Instruction, window: Window, known: dict[Instruction, int | None]) -> int | None:
    """What is added to it from one item at one turn to its heir at the next, if that is known."""
    if value not in known and len(known) < LONGEST_INDEX:
        known[value] = None
        known[value] = _new_change(value, window, known) if is_recomputed(value, window) else 0
    return known.get(value)


def _new_change(
    value: Instruction, window: Window, known: dict[Instruction, int | None]
) -> int | None:
    assert window.load.loop is not None
    if value in window.load.loop.carried:
        is_shared = not axes_of(value) >> window.axis & 1
        return stride_of(value) if is_shared and width_of(value.type) == 32 else None
    operation, operands = operation_of(value)
    # It will be computed for items that are not there, so it must be defined for any operands.
    if not isinstance(value, Step) or value.needs_mask or operation in (Op.Phi, Op.Nop, Op.Undef):
        return None
    is_wild_shift = operation in SHIFTS and bits_of(operands[1]) is None
    if is_wild_shift or value.type.op not in (Op.TypeInt, Op.TypeBool):
        return None
    changes = [c for o in operands if (c := _change(o, window, known)) is not None]
    if len(changes) < len(operands):
        return None
    if not any(changes):
        return 0
    if operation in (Op.IAdd, Op.Bitcast):
        return sum(changes)
    if operation in (Op.ISub, Op.SNegate):
        return sum(changes[:-1]) - changes[-1]
    if operation == Op.ShiftLeftLogical:
        return changes[0] << (bits_of(operands[1]) or 0) % 64
    factor = _number(operands[1]) if operation == Op.IMul else None
    return None if factor is None else changes[0] * factor
