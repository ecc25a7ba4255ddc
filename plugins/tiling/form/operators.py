"""The associative operators that reductions and atomic updates combine values with."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from spvbuild.ir import Glsl, Instruction, Op
from spvbuild.ir.intrinsics import ACCUMULATE, MULTIPLY_ADD, intrinsic_of
from spvbuild.ir.operations import SMAX, SMIN, UMAX, UMIN, glsl, operation_of
from spvbuild.ir.types import width_of

_EXPONENT_BITS = {16: 5, 32: 8, 64: 11}


class Operator(NamedTuple):
    """An associative and commutative operation."""

    operation: int
    identity: str
    """The name of its identity: `zero`, `one`, `ones` (every bit), `least` or `greatest`."""
    kind: str
    """The kind of its operands: `f`, `i` or `u`."""
    keeps_nan: bool = False
    """For a minimum or a maximum: whether a NaN wins, as in NumPy."""

    def identity_bits(self, type: Instruction) -> int:
        """The bits of the operator's identity in that type."""
        width = width_of(type)
        sign = 1 << width - 1
        if self.kind != "f":
            least = sign * (self.kind == "i")
            integers = {"zero": 0, "one": 1, "ones": -1, "least": least, "greatest": least - 1}
            return integers[self.identity]
        fraction = width - 1 - _EXPONENT_BITS[width]
        infinity = sign - (1 << fraction)
        one = infinity >> fraction + 1 << fraction
        floats = {"zero": sign, "one": one, "least": sign | infinity, "greatest": infinity}
        return floats[self.identity]


INTEGER_SUM, FLOAT_SUM = Operator(Op.IAdd, "zero", "u"), Operator(Op.FAdd, "zero", "f")
_MINIMA = {"f": glsl(Glsl.NMin), "i": SMIN, "u": UMIN}
_MAXIMA = {"f": glsl(Glsl.NMax), "i": SMAX, "u": UMAX}
_OPERATORS = {
    each.operation: each
    for each in (
        INTEGER_SUM,
        FLOAT_SUM,
        Operator(Op.IMul, "one", "u"),
        Operator(Op.FMul, "one", "f"),
        *(Operator(op, "ones", "u") for op in (Op.BitwiseAnd, Op.LogicalAnd)),
        *(Operator(op, "zero", "u") for op in (Op.BitwiseOr, Op.BitwiseXor, Op.LogicalOr)),
        *(Operator(op, "greatest", kind) for kind, op in _MINIMA.items()),
        *(Operator(op, "least", kind) for kind, op in _MAXIMA.items()),
    )
}
_OPERATORS[glsl(Glsl.FMin)] = _OPERATORS[_MINIMA["f"]]
_OPERATORS[glsl(Glsl.FMax)] = _OPERATORS[_MAXIMA["f"]]
ATOMIC_OPERATORS = {
    Op.AtomicIAdd: INTEGER_SUM,
    Op.AtomicFAddEXT: FLOAT_SUM,
    Op.AtomicAnd: _OPERATORS[Op.BitwiseAnd],
    Op.AtomicOr: _OPERATORS[Op.BitwiseOr],
    Op.AtomicXor: _OPERATORS[Op.BitwiseXor],
    Op.AtomicUMin: _OPERATORS[UMIN],
    Op.AtomicUMax: _OPERATORS[UMAX],
    Op.AtomicSMin: _OPERATORS[SMIN],
    Op.AtomicSMax: _OPERATORS[SMAX],
    Op.AtomicFMinEXT: _OPERATORS[_MINIMA["f"]],
    Op.AtomicFMaxEXT: _OPERATORS[_MAXIMA["f"]],
    Op.AtomicISub: INTEGER_SUM,  # The amounts add up, and their sum is subtracted.
}
_COMPARISONS = {
    getattr(Op, f"{prefix}{relation}Than{equal}"): (kind, relation == "Less")
    for prefix, kind in (("FOrd", "f"), ("FUnord", "f"), ("S", "i"), ("U", "u"))
    for relation in ("Less", "Greater")
    for equal in ("", "Equal")
}


class ReductionStep(NamedTuple):
    """One step of a reduction: an instruction that combines an accumulator with some terms."""

    operator: Operator
    accumulator: Instruction
    terms: tuple[Instruction, ...]


def match_reduction(
    value: Instruction, is_accumulator: Callable[[Instruction], Any]
) -> ReductionStep | None:
    """The value as a reduction step, if exactly one of its operands is an accumulator."""
    operation, operands = operation_of(value)
    if intrinsic_of(value) in (ACCUMULATE, MULTIPLY_ADD):
        found = ReductionStep(FLOAT_SUM, operands[2], (*operands[3:],))
    elif operation == glsl(Glsl.Fma):
        found = ReductionStep(FLOAT_SUM, operands[2], (*operands[:2],))
    elif operation in (Op.ISub, Op.FSub):
        addition = INTEGER_SUM if operation == Op.ISub else FLOAT_SUM
        found = ReductionStep(addition, operands[0], (operands[1],))
    elif operator := _OPERATORS.get(operation) or _min_or_max(value):
        accumulator, term = operands[-2:][:: 1 if is_accumulator(operands[-2]) else -1]
        found = ReductionStep(operator, accumulator, (term,))
    else:
        return None
    has_one = is_accumulator(found.accumulator) and not any(map(is_accumulator, found.terms))
    return found if has_one else None


def _min_or_max(choice: Instruction) -> Operator | None:
    """The operator of `a < b ? a : b` and its like, or NumPy's `a <= b || a != a ? a : b`."""
    if choice.op != Op.Select:
        return None
    test, a, b = choice.operands
    is_nan = test.operands[1] if test.op == Op.LogicalOr else test
    keeps_nan = is_nan.op == Op.FUnordNotEqual and is_nan.operands == [a, a] and is_nan is not test
    test = test.operands[0] if keeps_nan else test
    if test.op not in _COMPARISONS or {*test.operands} != {a, b}:
        return None
    kind, is_less = _COMPARISONS[test.op]
    table = _MINIMA if is_less == (test.operands[0] is a) else _MAXIMA
    return _OPERATORS[table[kind]]._replace(keeps_nan=keeps_nan)
