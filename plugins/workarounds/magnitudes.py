"""Upper bounds on values, for each component: as unsigned integers, or as floats' magnitudes.

`analysis.ranges` knows more about scalar integers, but follows neither floats nor vectors.
"""

from __future__ import annotations

import math
import operator
import struct
from collections import Counter
from collections.abc import Callable

from spvbuild.ir import Function, Glsl, Instruction, Op
from spvbuild.ir.operations import SABS, SMAX, SMIN, UMAX, UMIN, glsl, operation_of
from spvbuild.ir.types import bits_of, lanes_of, number_width, scalar_of, width_of

Bounds = list[float]
_FORMATS = {16: "<e", 32: "<f", 64: "<d"}
_ROUNDING = 1 + 2**-9
"""More than any float operation adds to a magnitude."""
_MAX_GROWTHS = 3
"""A phi that grows more often is taken to be unbounded."""
_KEEPING = [Op.CopyObject, Op.UConvert, Op.FConvert, Op.ConvertUToF, Op.ConvertSToF, Op.FNegate]
_ROUNDINGS = (Glsl.Floor, Glsl.Ceil, Glsl.Trunc, Glsl.Round, Glsl.RoundEven)
_RULES: dict[int, Callable[..., float]] = {
    **dict.fromkeys([*_KEEPING, glsl(Glsl.FAbs), Op.Bitcast], abs),
    **dict.fromkeys([Op.Phi, Op.Select, UMAX, glsl(Glsl.FMin), glsl(Glsl.FMax)], lambda *a: max(a)),
    **dict.fromkeys(map(glsl, _ROUNDINGS), lambda a: a + 1),
    **dict.fromkeys([Op.BitwiseAnd, Op.UMod, UMIN], min),
    **dict.fromkeys([Op.BitwiseOr, Op.BitwiseXor], lambda a, b: (1 << (a | b).bit_length()) - 1),
    **dict.fromkeys([Op.IAdd, Op.FAdd, Op.FSub], operator.add),
    **dict.fromkeys([Op.IMul, Op.FMul, Op.VectorTimesScalar], operator.mul),
    Op.UDiv: lambda a, _: a,
    Op.ShiftRightLogical: operator.rshift,
    Op.ShiftLeftLogical: lambda a, b: a << min(b, 64),
    glsl(Glsl.Fma): lambda a, b, c: a * b + c,
}
_AS_UNSIGNED = {Op.SConvert: Op.UConvert, Op.SDiv: Op.UDiv, Op.SMod: Op.UMod, Op.SRem: Op.UMod}
_AS_UNSIGNED |= {Op.ShiftRightArithmetic: Op.ShiftRightLogical, SABS: Op.CopyObject}
_AS_UNSIGNED |= {SMIN: UMIN, SMAX: UMAX}
"""What each is for operands that are not negative."""


class Magnitudes:
    def __init__(self, function: Function) -> None:
        numbers = [value for value in function.instructions() if number_width(value.type)]
        self._found: dict[Instruction, Bounds] = {v: [0] * lanes_of(v.type) for v in numbers}
        growths, is_settled = Counter[Instruction](), False
        while not is_settled:
            is_settled = True
            for value in numbers:
                bounds = list(map(max, self._derived(value), self._found[value]))
                if bounds != self._found[value]:
                    growths[value] += value.op == Op.Phi
                    if growths[value] > _MAX_GROWTHS:
                        pairs = zip(bounds, self._found[value], strict=True)
                        bounds = [new if new == old else _most(value) for new, old in pairs]
                    self._found[value], is_settled = bounds, False

    def of(self, value: Instruction) -> Bounds:
        if value in self._found:
            return self._found[value]
        if value.op == Op.ConstantComposite:
            return self._derived(value)
        if value.op in (Op.ConstantNull, Op.Undef):
            return [0] * lanes_of(value.type)
        if (bits := bits_of(value)) is None:
            return [_most(value)] * lanes_of(value.type)
        if not _is_float(value):
            return [bits]
        width = width_of(value.type)
        (number,) = struct.unpack(_FORMATS[width], bits.to_bytes(width // 8, "little"))
        return [math.inf if math.isnan(number) else abs(number)]

    def _derived(self, value: Instruction) -> Bounds:
        operation, operands = operation_of(value)
        if operation in (Op.Phi, Op.Select):
            operands = operands[::2] if operation == Op.Phi else operands[1:]
        inputs = [each for each in operands if isinstance(each, Instruction)]
        unknown = [_most(value)] * lanes_of(value.type)
        if not all(number_width(each.type) for each in inputs):
            return unknown
        given = list(map(self.of, inputs))
        if moved := _moved(operation, given, operands[len(inputs) :]):
            return moved
        if operation in _AS_UNSIGNED and all(2 * max(self.of(v)) < _most(v) for v in inputs):
            operation = _AS_UNSIGNED[operation]
        if operation not in _RULES or (operation == Op.Bitcast and not _keeps_value(value)):
            return unknown
        if operation == Op.ShiftRightLogical and inputs[1].op not in (
            Op.Constant,
            Op.ConstantComposite,
        ):
            return given[0]
        columns = zip(*(each * (len(unknown) // len(each)) for each in given), strict=True)
        bounds = [math.inf if math.inf in each else _RULES[operation](*each) for each in columns]
        return [b * _ROUNDING if _rounds(value) else min(b, _most(value)) for b in bounds]


def _moved(operation: int, given: list[Bounds], indices: list[int]) -> Bounds | None:
    """The bounds after an operation that only rearranges components."""
    joined = [bound for each in given for bound in each]
    if operation in (Op.CompositeConstruct, Op.ConstantComposite):
        return joined
    if operation in (Op.CompositeExtract, Op.VectorShuffle):
        return [joined[at] if at < len(joined) else 0 for at in indices]
    if operation == Op.CompositeInsert:
        return [*given[1][: indices[0]], *given[0], *given[1][indices[0] + 1 :]]
    return None


def _keeps_value(cast: Instruction) -> bool:
    (source,) = cast.operands
    return not (_is_float(cast) or _is_float(source)) and _most(cast) == _most(source)


def _rounds(value: Instruction) -> bool:
    return _is_float(value) and value.op not in (Op.Phi, Op.Select)


def _is_float(value: Instruction) -> bool:
    return scalar_of(value.type).op == Op.TypeFloat


def _most(value: Instruction) -> float:
    return math.inf if _is_float(value) else (1 << width_of(value.type)) - 1
