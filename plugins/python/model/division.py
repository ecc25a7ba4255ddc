"""Division of floats. Mesa's CPU driver gives anything at all where it can see a divisor of 0."""

from __future__ import annotations

from typing import TYPE_CHECKING

from spvbuild.analysis.effects import is_pure
from spvbuild.ir import OUTSIDE, Instruction, Op
from spvbuild.ir.types import bits_of
from spvbuild_plugins.python.model.values import Number

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker

_DEEPEST = 6


def quotient(w: Walker, a: Number, b: Number) -> Number:
    """The test for 0 is made only of constants, so the passes or the driver fold it away."""
    emit, type = w.emit, a.type
    found = emit.op(Op.FDiv, type, a, b)
    is_nonzero = (bits_of(b.ir) or 0) % (1 << type.bits - 1)
    if is_nonzero or emit.fastmath or not _is_constant(b.ir, _DEEPEST):
        return found
    is_zero = emit.op(Op.FOrdEqual, type.like("b"), b, emit.constant(type, 0))
    infinity = emit.op(Op.FDiv, type, emit.constant(type, 1), b)
    return emit.op(Op.Select, type, is_zero, emit.op(Op.FMul, type, a, infinity), found)


def _is_constant(value: Instruction, depth: int) -> bool:
    if value.block is OUTSIDE:
        return value.op != Op.Variable
    if not depth or not is_pure(value):
        return False
    return all(_is_constant(each, depth - 1) for each in value.references())
