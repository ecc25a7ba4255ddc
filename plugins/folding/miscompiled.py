"""Rewrites, exactly, the forms that Mesa's CPU driver gets wrong once an operand is constant."""

from __future__ import annotations

import math

import numpy as np

from spvbuild.ir import Editor, Instruction, Op
from spvbuild.ir.types import to_signed, width_of
from spvbuild_plugins.folding.constants import Constants

_SIGNED_ORDERS = (Op.SLessThan, Op.SLessThanEqual, Op.SGreaterThan, Op.SGreaterThanEqual)


def fold(instruction: Instruction, constants: Constants, edit: Editor) -> bool:
    """Says whether it changed the instruction."""
    if instruction.op == Op.FDiv:
        return _multiply_by_infinity(instruction, constants, edit)
    return instruction.op in _SIGNED_ORDERS and _compare_unwidened(instruction, constants, edit)


def _multiply_by_infinity(division: Instruction, constants: Constants, edit: Editor) -> bool:
    """In place of dividing by zero, for which the driver gives anything at all."""
    dividend, divisor = division.operands
    lanes, width = constants.lanes(divisor), width_of(divisor.type)
    if lanes is None or any(lane % (1 << width - 1) for lane in lanes):
        return False
    infinity = int(np.array(math.inf, f"f{width // 8}").view(f"u{width // 8}"))
    factor = edit.constant(divisor.type, [sign | infinity for sign in lanes])
    edit.rewrite(division, Op.FMul, dividend, factor)
    return True


def _compare_unwidened(comparison: Instruction, constants: Constants, edit: Editor) -> bool:
    """Mesa 22.3 misorders a constant and an integer that was sign-extended to 64 bits."""
    for order in (1, -1):
        wide, limit = comparison.operands[::order]
        if (
            wide.op == Op.SConvert
            and width_of(wide.type) == 64
            and (lanes := constants.lanes(limit))
        ):
            narrow, numbers = wide.operands[0], [to_signed(lane, 64) for lane in lanes]
            end = 1 << width_of(narrow.type) - 1
            if constants.can_make(narrow.type) and all(-end <= n < end for n in numbers):
                edit.set_operands(
                    comparison, [narrow, edit.constant(narrow.type, numbers)][::order]
                )
                return True
    return False
