"""Turns `x / 4.0` into `x * 0.25`, which is exact for a power of two."""

from spvbuild.ir import Op
from spvbuild.ir.types import bits_of, width_of
from spvbuild.plugin import Unit

SIGN, FRACTION = 1 << 31, (1 << 23) - 1


def multiply_by_reciprocals(unit: Unit) -> None:
    for function in unit.module.functions:
        for instruction in function.instructions():
            if instruction.op == Op.FDiv and width_of(instruction.type) == 32:
                dividend, divisor = instruction.operands
                if (bits := reciprocal(bits_of(divisor))) is not None:
                    factor = unit.edit.constant(instruction.type, bits)
                    unit.edit.rewrite(instruction, Op.FMul, dividend, factor)
                    unit.remark("a division became a multiplication", at=instruction)


def reciprocal(bits: int | None) -> int | None:
    """Of a float32's bits, if it and its reciprocal are both normal powers of two."""
    if bits is None or bits & FRACTION:
        return None
    exponent = (bits & ~SIGN) >> 23
    return bits & SIGN | (254 - exponent) << 23 if 1 <= exponent <= 253 else None
