"""An spvbuild plugin that raises an error at the line where a NaN is first made.

After each floating-point operation, it tests whether the result is a NaN although no operand was.
So a NaN that a kernel is given, or that it only passes on, is not reported. A NaN that is made and
then dropped is reported, as is the remainder that a Python kernel computes for `1.0 // 0.0`.
"""

from spvbuild.ir import ExecutionModel, Op
from spvbuild.ir.intrinsics import DEVICE_DIVIDE, FUNCTION, MULTIPLY_ADD, intrinsic_of
from spvbuild.ir.types import CONSTANTS, scalar_of, width_of
from spvbuild.plugin import Pass, hookimpl

ARITHMETIC = {Op.FAdd, Op.FSub, Op.FMul, Op.FDiv, Op.FRem, Op.FMod, Op.Dot, Op.ExtInst}
ARITHMETIC |= {Op.VectorTimesScalar, Op.VectorTimesMatrix, Op.MatrixTimesVector}
ARITHMETIC |= {Op.MatrixTimesScalar, Op.MatrixTimesMatrix, Op.OuterProduct}
ARITHMETIC |= {Op.Select}  # A Python kernel's `x % 0` selects a NaN.
COMPUTING_INTRINSICS = (FUNCTION, DEVICE_DIVIDE, MULTIPLY_ADD)
"""A Python kernel's `np.sqrt` and its like are still single instructions at this stage."""


@hookimpl
def spvbuild_passes():
    # Before folding, which would turn `0.0 / 0.0` into a constant.
    return [Pass("nan-check", check_for_nans, stage="optimize", before=["folding"])]


def check_for_nans(unit):
    points = [p for p in unit.module.entry_points if p.operands[0] == ExecutionModel.GLCompute]
    for function in dict.fromkeys(point.operands[1] for point in points):
        for result in filter(may_make_nan, function.instructions()):
            check(result, unit)


def may_make_nan(instruction):
    is_arithmetic = instruction.op in ARITHMETIC and has_floats(instruction.type)
    return is_arithmetic and intrinsic_of(instruction) in (None, *COMPUTING_INTRINSICS)


def has_floats(type):
    column = type.operands[0] if type.op == Op.TypeMatrix else type
    return scalar_of(column).op == Op.TypeFloat


def check(result, unit):
    edit, before, boolean = unit.edit, result.next, unit.edit.bool_type()
    operands = [each for each in result.references() if has_floats(each.type)]
    operands = [each for each in operands if each.op not in CONSTANTS]
    is_new = any_nan(result, before, edit)
    for operand in operands:
        is_number = edit.insert(before, Op.LogicalNot, boolean, any_nan(operand, before, edit))
        is_new = edit.insert(before, Op.LogicalAnd, boolean, is_new, is_number)
    shown = [each for each in operands if each.type.op != Op.TypeMatrix]
    parts = [part for at, each in enumerate(shown) for part in (" and " if at else " from ", each)]
    unit.report_error("a NaN is made", *parts, at=result, when=is_new)


def any_nan(value, before, edit):
    """A bool that says whether any component of a scalar, a vector or a matrix is a NaN."""
    type, boolean = value.type, edit.bool_type()
    if type.op == Op.TypeFloat:
        return is_nan(value, before, edit)
    found = edit.constant(boolean, 0)
    for index in range(type.operands[1]):
        part = edit.insert(before, Op.CompositeExtract, type.operands[0], value, index)
        found = edit.insert(before, Op.LogicalOr, boolean, found, any_nan(part, before, edit))
    return found


def is_nan(value, before, edit):
    """It tests the bits, as a driver may assume that `OpIsNan` is always false in a shader."""
    u32 = edit.int_type()
    if width_of(value.type) != 32:
        value = edit.insert(before, Op.FConvert, edit.float_type(32), value)
    bits = edit.insert(before, Op.Bitcast, u32, value)
    magnitude = edit.insert(before, Op.BitwiseAnd, u32, bits, edit.constant(u32, 0x7FFFFFFF))
    infinity = edit.constant(u32, 0x7F800000)
    return edit.insert(before, Op.UGreaterThan, edit.bool_type(), magnitude, infinity)
