"""Proves rules with z3, on bit vectors. Install `z3-solver` to use it."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import z3

from spvbuild.ir import Op
from spvbuild.ir import operations as ext
from spvbuild.ir.semantics import Components, bits_dtype, evaluate
from spvbuild.rules.patterns import Pattern, Rule

WIDTHS = (8, 16, 32, 64)
NARROW_WIDTHS = (4, 8)
_EFFORT = 40_000_000  # Counted in z3's own steps, so it is the same on every machine.


class Unproved(AssertionError):
    """The rule is wrong, or z3 gave up: neither is a proof."""


def prove(rule: Rule) -> None:
    """Prove that a rule is right, or raise `Unproved`.

    Wherever the guard holds and the left side is defined, the right side must be defined and equal.
    A `hard` rule is proved at the narrow widths, and tried on every 8-bit input as well.
    """
    for width in NARROW_WIDTHS if rule.is_hard else WIDTHS:
        _prove_at(rule, width)
    if rule.is_hard:
        _try_every_byte(rule)


def _prove_at(rule: Rule, width: int) -> None:
    (before, before_defined), (after, after_defined) = (
        encode(side, width) for side in (rule.before, rule.after)
    )
    guard = encode(rule.guard, width) if rule.guard else ()
    solver = z3.SolverFor("QF_BV")
    solver.set(rlimit=_EFFORT)
    solver.add(before_defined, *guard)
    if solver.check() == z3.unsat:
        raise Unproved(f"{rule.place}: {rule} can never apply at {width} bits")
    solver.add(z3.Not(z3.And(after_defined, before == after)))
    verdict = solver.check()
    if verdict == z3.sat:
        model = solver.model()
        example = ", ".join(
            sorted(f"{name} = {model[name]}" for name in model if name.arity() == 0)
        )
        raise Unproved(f"{rule.place}: {rule} is wrong at {width} bits, for {example}")
    if verdict != z3.unsat:
        raise Unproved(f"{rule.place}: z3 gave up on {rule} at {width} bits; mark it hard=True")


def _try_every_byte(rule: Rule) -> None:
    variables = list(dict.fromkeys(rule.before.variables()))
    axes = [
        np.arange(2 if v.is_bool else 256).astype(bits_dtype(1 if v.is_bool else 8))
        for v in variables
    ]
    values = dict(zip(variables, np.meshgrid(*axes, sparse=True), strict=True))
    (before, applies), (after, after_defined) = (_run(s, values) for s in (rule.before, rule.after))
    for condition in _run(rule.guard, values) if rule.guard else ():
        applies = applies & condition
    if (applies & ~(after_defined & (before == after))).any():
        raise Unproved(f"{rule.place}: {rule} is wrong for some 8-bit values")


def _run(pattern: Pattern, values: dict[Pattern, Components]) -> tuple[Components, Components]:
    width = 1 if pattern.is_bool else 8
    if pattern.operation is None:
        literal = np.array([(pattern.literal or 0) % 256], bits_dtype(width))
        return values.get(pattern, literal), np.array(True)
    operands, defined = zip(*(_run(part, values) for part in pattern.operands), strict=True)
    bits, is_defined = evaluate(pattern.operation, width, operands)
    return bits, reduce(operator.and_, defined, is_defined)


def encode(pattern: Pattern, width: int) -> tuple[Any, Any]:
    """The pattern's value in z3, and when it is defined."""
    if pattern.operation is None:
        if pattern.is_bool:
            value = z3.Bool(pattern.name) if pattern.name else z3.BoolVal(bool(pattern.literal))
        elif pattern.name:
            value = z3.BitVec(pattern.name, width)
        else:
            value = z3.BitVecVal(pattern.literal, width)
        return value, z3.BoolVal(True)
    operands, defined = zip(*(encode(part, width) for part in pattern.operands), strict=True)
    if pattern.operation not in ENCODINGS:
        raise Unproved(f"{ext.operation_name(pattern.operation)} has no encoding for z3")
    condition = _DEFINED[pattern.operation](*operands) if pattern.operation in _DEFINED else True
    return ENCODINGS[pattern.operation](*operands), z3.And(condition, *defined)


def _highest_bit(a: Any) -> Any:
    found = z3.BitVecVal(-1, a.size())
    for bit in range(a.size()):
        found = z3.If(z3.Extract(bit, bit, a) == 1, z3.BitVecVal(bit, a.size()), found)
    return found


def _pick(first_if: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: z3.If(first_if(a, b), a, b)


def _clamp(below: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda x, lo, hi: z3.If(below(x, lo), lo, z3.If(below(hi, x), hi, x))


ENCODINGS: dict[int, Callable[..., Any]] = {
    Op.IAdd: operator.add,
    Op.ISub: operator.sub,
    Op.IMul: operator.mul,
    Op.SNegate: operator.neg,
    Op.UDiv: z3.UDiv,
    Op.SDiv: operator.truediv,
    Op.UMod: z3.URem,
    Op.SRem: z3.SRem,
    Op.SMod: operator.mod,
    Op.Not: operator.invert,
    Op.BitwiseAnd: operator.and_,
    Op.BitwiseOr: operator.or_,
    Op.BitwiseXor: operator.xor,
    Op.ShiftLeftLogical: operator.lshift,
    Op.ShiftRightLogical: z3.LShR,
    Op.ShiftRightArithmetic: operator.rshift,
    ext.UMIN: _pick(z3.ULT),
    ext.UMAX: _pick(z3.UGT),
    ext.SMIN: _pick(operator.lt),
    ext.SMAX: _pick(operator.gt),
    ext.UCLAMP: _clamp(z3.ULT),
    ext.SCLAMP: _clamp(operator.lt),
    ext.SABS: lambda a: z3.If(a < 0, -a, a),
    ext.HIGHEST_BIT: _highest_bit,
    Op.IEqual: operator.eq,
    Op.INotEqual: operator.ne,
    Op.ULessThan: z3.ULT,
    Op.ULessThanEqual: z3.ULE,
    Op.SLessThan: operator.lt,
    Op.SLessThanEqual: operator.le,
    Op.LogicalAnd: z3.And,
    Op.LogicalOr: z3.Or,
    Op.LogicalNot: z3.Not,
    Op.LogicalEqual: operator.eq,
    Op.LogicalNotEqual: z3.Xor,
    Op.Select: z3.If,
}
_DEFINED: dict[int, Callable[..., Any]] = {
    **dict.fromkeys([Op.UDiv, Op.UMod], lambda a, b: b != 0),
    **dict.fromkeys([Op.SRem, Op.SMod], lambda a, b: z3.And(a >= 0, b > 0)),
    **dict.fromkeys(ext.SHIFTS, lambda a, count: z3.ULT(count, a.size())),
    Op.SDiv: lambda a, b: z3.And(b != 0, z3.Or(b != -1, a != 1 << a.size() - 1)),
    ext.UCLAMP: lambda x, lo, hi: z3.ULE(lo, hi),
    ext.SCLAMP: lambda x, lo, hi: lo <= hi,
}
