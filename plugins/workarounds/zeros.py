"""Mesa gives anything for `x / 0`, and 0 for `0 / x` and `x * 0` whatever `x` is.

The zero is tested for in constants alone, so a driver folds the test away.
"""

from __future__ import annotations

from spvbuild.analysis.effects import is_pure
from spvbuild.ir import OUTSIDE, Capability, Editor, Instruction, Op
from spvbuild.ir.types import bits_of, number_width, width_of
from spvbuild.unit import Unit
from spvbuild_plugins.workarounds.formula import Formula

_ONE = {16: 0xF << 10, 32: 0x7F << 23, 64: 0x3FF << 52}
_DEEPEST = 6


def run(unit: Unit) -> None:
    """Vulkan allows the zeros, unless the module asks to keep NaN and infinity."""
    keeps_nan = Capability.SignedZeroInfNanPreserve in unit.module.capabilities
    for function in unit.module.bodies():
        for found in function.instructions():
            if found.op in (Op.FMul, Op.FDiv) and number_width(found.type):
                _rewrite(found, unit.edit, keeps_nan)


def _rewrite(found: Instruction, edit: Editor, keeps_nan: bool) -> None:
    left, right = found.operands
    if found.op == Op.FDiv and _may_be_zero(right):
        _Rewriter(found, edit).multiply_by_infinity()
    elif keeps_nan and _may_be_zero(left) and not _is_constant(right):
        _Rewriter(found, edit).negate_twice(zero=left)
    elif keeps_nan and _may_be_zero(right) and not _is_constant(left):
        _Rewriter(found, edit).negate_twice(zero=right)


def _may_be_zero(value: Instruction) -> bool:
    if value.op == Op.ConstantComposite:
        return any(map(_may_be_zero, value.operands))
    if (bits := bits_of(value)) is not None:
        return not bits % (1 << width_of(value.type) - 1)
    return _is_constant(value)


def _is_constant(value: Instruction, depth: int = _DEEPEST) -> bool:
    """Whether the driver may find it so, once it has inlined every call."""
    if value.block is OUTSIDE and value.op != Op.FunctionParameter:
        return value.op != Op.Variable
    if not depth:
        return False
    if value.op == Op.FunctionParameter:
        return any(_is_constant(given, depth - 1) for given in _arguments_for(value))
    is_computed = is_pure(value) or value.op == Op.FunctionCall
    return is_computed and all(_is_constant(part, depth - 1) for part in value.references())


def _arguments_for(parameter: Instruction) -> list[Instruction]:
    function = next(iter(parameter.users)).block.function
    at = 1 + function.parameters.index(parameter)
    return [call.operands[at] for call in function.users if call.op == Op.FunctionCall]


class _Rewriter(Formula):
    def multiply_by_infinity(self) -> None:
        dividend, divisor = self._original.operands
        at_zero = self._float(Op.FMul, dividend, self._reciprocal(divisor))
        self._choose(self._against_zero(Op.FOrdEqual, divisor), at_zero)

    def negate_twice(self, zero: Instruction) -> None:
        """The driver takes -0 rightly."""
        minus_zero = self._edit.constant(self._type, 1 << width_of(self._type) - 1)
        operands = [minus_zero if each is zero else each for each in self._original.operands]
        at_zero = self._float(Op.FNegate, self._float(self._original.op, *operands))
        is_zero = self._against_zero(Op.FOrdEqual, zero)
        is_plus = self._against_zero(Op.FOrdGreaterThan, self._reciprocal(zero))
        self._choose(self._test(Op.LogicalAnd, is_zero, is_plus), at_zero)

    def _choose(self, is_zero: Instruction, at_zero: Instruction) -> None:
        otherwise = self._float(self._original.op, *self._original.operands)
        chosen = self._edit.insert(
            self._original, Op.Select, self._type, is_zero, at_zero, otherwise
        )
        self._edit.replace(self._original, chosen)

    def _reciprocal(self, constant: Instruction) -> Instruction:
        one = self._edit.constant(self._type, _ONE[width_of(self._type)])
        return self._float(Op.FDiv, one, constant)

    def _against_zero(self, op: int, value: Instruction) -> Instruction:
        return self._test(op, value, self._edit.constant(self._type, 0))
