"""Gives two axes to a kernel that has one, and takes it apart as `i / w` and `i % w`."""

from __future__ import annotations

from typing import Any

from spvbuild.ir import Instruction, Op
from spvbuild.ir.operations import SMAX, UMAX, UMIN, operation_of
from spvbuild.ir.types import bits_of, width_of
from spvbuild_plugins.tiling.estimates import Estimates
from spvbuild_plugins.tiling.steps import Kernel, Rows, Step, settle

_NARROWEST = 16
_LARGEST = (1 << 31) - 1
_RESULTS: dict[tuple[Any, ...], Any] = {
    **{(op, "id", "width"): "row" for op in (Op.UDiv, Op.SDiv)},
    **{(op, "id", "width"): "column" for op in (Op.UMod, Op.SMod, Op.SRem)},
    **{(op, "id", "bits"): "row" for op in (Op.ShiftRightLogical, Op.ShiftRightArithmetic)},
    (Op.BitwiseAnd, "id", "last"): "column",
    (Op.IMul, "row", "width"): "start",
    (Op.IMul, "width", "row"): "start",
    (Op.ShiftLeftLogical, "row", "bits"): "start",
    (Op.ISub, "id", "start"): "column",
    # The tests with which a front end makes division mean what it does in Python.
    **{(op, "width", 1): "width" for op in (UMAX, SMAX)},
    (UMIN, "width", _LARGEST): "width",
    **{(op, "width", 0): True for op in (Op.SGreaterThan, Op.UGreaterThan, Op.INotEqual)},
    **{(op, "width", 0): False for op in (Op.SLessThan, Op.IEqual)},
    (Op.SLessThan, "id", 0): False,
    (Op.SGreaterThanEqual, "id", 0): True,
    (Op.LogicalNot, True): False,
    (Op.LogicalNot, False): True,
}
"""True if the width is positive, and it and the id fit a signed integer."""


def find_rows(kernel: Kernel, estimates: Estimates) -> None:
    if [*kernel.ids] != [0]:
        return
    steps = list(kernel.top.steps())
    for width in _widths(steps, estimates):
        meanings = _meanings(steps, kernel.ids[0], width, estimates)
        if {"row", "column"} <= {*meanings.values()}:
            _split(kernel, width, meanings)
            return


def _widths(steps: list[Step], estimates: Estimates) -> list[Instruction]:
    """The constants and pushed words from which a divisor is made."""
    found = [s.operands[1] for s in steps if (s.op, "id", "width") in _RESULTS and s.axes]
    found = [divisor for divisor in found if divisor.type.op == Op.TypeInt]
    for step in steps:
        if (step.op, "id", "bits") in _RESULTS and step.axes and (n := bits_of(step.operands[1])):
            found.append(Step(Op.Constant, step.type, 1 << min(n, 31)))
    for value in found:
        if isinstance(value, Step) and value.op != Op.Load:
            found += [each for each in value.references() if each not in found]
    return [
        value
        for value in found
        if (value.op == Op.Load and estimates.value(value))
        or (value.op == Op.Constant and _NARROWEST <= value.operands[0] <= _LARGEST)
        if _is_word(value)
    ]


def _is_word(value: Instruction) -> bool:
    return value.type.op == Op.TypeInt and width_of(value.type) == 32


def _meanings(
    steps: list[Step], id: Step, width: Instruction, estimates: Estimates
) -> dict[Instruction, Any]:
    meanings: dict[Instruction, Any] = {id: "id", width: "width"}
    constants: dict[int | None, Any] = {}
    if size := bits_of(width):
        constants[size] = "width"
        if size.bit_count() == 1:
            constants |= {size - 1: "last", size.bit_length() - 1: "bits"}

    def meaning(value: Any) -> Any:
        bits = bits_of(value) if isinstance(value, Instruction) else None
        is_constant_word = bits is not None and _is_word(value)
        return meanings.get(value, constants.get(bits, bits) if is_constant_word else bits)

    for step in steps:
        operation, operands = operation_of(step)
        given = [*map(meaning, operands)]
        if step in meanings or not (_is_word(step) or step.type.op == Op.TypeBool):
            continue
        if operation == Op.Select and given[0] is not None:
            meanings[step] = given[1 if given[0] else 2]
        elif operation == Op.Bitcast or (given[:1] == ["id"] and estimates.bare(step) is id):
            meanings[step] = given[0]
        elif (operation, *given) in _RESULTS:
            meanings[step] = _RESULTS[(operation, *given)]
    return meanings


def _split(kernel: Kernel, width: Instruction, meanings: dict[Instruction, Any]) -> None:
    id = kernel.ids[0]
    column, row = Step(Op.Nop, id.type), Step(Op.Nop, id.type)
    column.axes, row.axes, kernel.ids, kernel.rows = 1, 2, {0: column, 1: row}, Rows(id, width)
    for step, meaning in meanings.items():
        if isinstance(step, Step) and meaning in ("row", "column"):
            step.op = Op.CopyObject if step.type is id.type else Op.Bitcast
            step.operands, step.needs_mask = [row if meaning == "row" else column], False
    id.axes = column.axes | row.axes
    for step in kernel.top.steps():
        step.axes = step.axes if step.is_of_output else 0
    settle(kernel)
