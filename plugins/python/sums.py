"""The `sums` pass: expands the steps of `.sum()`, `.mean()` and `@`, once they are scheduled."""

from __future__ import annotations

from functools import partial

from spvbuild.ir import Decoration, Editor, Glsl, Instruction, Op
from spvbuild.ir.intrinsics import ACCUMULATE, MULTIPLY_ADD, intrinsics_in, remove_unused_intrinsics
from spvbuild.ir.operations import glsl
from spvbuild.ir.types import scalar_of, width_of
from spvbuild.plugin import Unit

_INFINITY = {32: 0x7F80_0000, 64: 0x7FF << 52}


def expand_sums(unit: Unit) -> None:
    """Lowers the `ACCUMULATE` and `MULTIPLY_ADD` intrinsics."""
    for intrinsic in intrinsics_in(unit.module):
        if intrinsic.operands[1] == ACCUMULATE:
            unit.edit.replace(intrinsic, _compensated_add(intrinsic, unit.edit))
        elif intrinsic.operands[1] == MULTIPLY_ADD:
            total, a, b = intrinsic.operands[2:]
            unit.edit.replace(intrinsic, _exact(intrinsic, unit.edit, glsl(Glsl.Fma), a, b, total))
    remove_unused_intrinsics(unit.edit)


def _compensated_add(intrinsic: Instruction, edit: Editor) -> Instruction:
    """One step of Kahan's summation, whose error does not grow with the number of terms."""
    pair, term = intrinsic.operands[2:]
    type, exact = term.type, partial(_exact, intrinsic, edit)
    total, excess = (edit.insert(intrinsic, Op.CompositeExtract, type, pair, at) for at in (0, 1))
    corrected = exact(Op.FSub, term, excess)
    following = exact(Op.FAdd, total, corrected)
    excess = exact(Op.FSub, exact(Op.FSub, following, total), corrected)
    # Past an infinity the excess is NaN, which would turn the sum into NaN too.
    size = edit.operation(intrinsic, glsl(Glsl.FAbs), type, excess)
    infinity = edit.constant(type, _INFINITY[width_of(type)])
    is_finite = edit.insert(intrinsic, Op.FOrdLessThan, edit.bool_type(), size, infinity)
    excess = edit.insert(intrinsic, Op.Select, type, is_finite, excess, edit.zero(type))
    return edit.insert(intrinsic, Op.CompositeConstruct, intrinsic.type, following, excess)


def _exact(
    intrinsic: Instruction, edit: Editor, operation: int, *operands: Instruction
) -> Instruction:
    made = edit.operation(intrinsic, operation, scalar_of(intrinsic.type), *operands)
    edit.decorate(made, Decoration.NoContraction)
    return made
