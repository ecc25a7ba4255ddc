"""Cooperative matrices: their own instructions, and the others that may take or give one."""

from __future__ import annotations

from spvbuild.analysis.validity.signatures import wants as w
from spvbuild.analysis.validity.signatures.memory import SHARED
from spvbuild.analysis.validity.signatures.wants import ANY, RESULT, SAME, Signatures, Want
from spvbuild.ir import Instruction, Op
from spvbuild.ir.model import NO_TYPE
from spvbuild.ir.types import bits_of

MATRIX = w.a("a cooperative matrix", Op.TypeCooperativeMatrixKHR)


def _agree(*pairs: tuple[Instruction, Instruction]) -> bool:
    """Specialization constants may agree with anything."""
    values = ((bits_of(a), bits_of(b)) for a, b in pairs)
    return all(a == b or a is None or b is None for a, b in values)


def _is_shaped_as_result(value: Instruction, row: w.Row) -> bool:
    """An extension lets a conversion change a matrix's use, and transpose it."""
    if row[0].decorations:
        return True
    return _agree(*zip(value.type.operands[1:4], row[0].type.operands[1:4], strict=True))


def _is_product(addend: Instruction, row: w.Row) -> bool:
    _, scopes, rows, columns, uses = zip(
        *(x.type.operands for x in (*row[1:4], row[0])), strict=True
    )
    sizes = [(rows[0], rows[2]), (columns[0], rows[1]), (columns[1], columns[2])]
    return (
        _agree(*sizes, (rows[2], rows[3]), (columns[2], columns[3]))
        and _agree(*((scopes[0], scope) for scope in scopes))
        and all(bits_of(use) in (None, min(at, 2)) for at, use in enumerate(uses))
    )


def _of(words: str, op: int) -> Want:
    return MATRIX & w.typed(words, lambda type: type.operands[0].op == op)


_INTS, _FLOATS = _of("of integers", Op.TypeInt), _of("of floats", Op.TypeFloat)
_SHAPED = Want("of its result's shape", _is_shaped_as_result)
_ALIKE = MATRIX & _SHAPED & w.same_components(RESULT)
_TO_NUMBERS = SHARED & w.pointer_to(w.NUMERIC)
_STRIDED = Want(
    "followed by a stride if it is by rows or by columns",
    lambda layout, row: bits_of(layout) not in (0, 1) or len(row) > 3 + (row[0].type is NO_TYPE),
)
_LAYOUT = w.WORD & w.CONSTANT & _STRIDED

SIGNATURES: Signatures = {
    "CooperativeMatrixLoadKHR": (MATRIX, _TO_NUMBERS, _LAYOUT, w.INT),
    "CooperativeMatrixStoreKHR": (ANY, _TO_NUMBERS, MATRIX, _LAYOUT, w.INT),
    "CooperativeMatrixLengthKHR": (w.WORD & w.UNSIGNED, MATRIX),
    "CooperativeMatrixMulAddKHR": (
        MATRIX,
        MATRIX,
        MATRIX,
        MATRIX & Want("of the shape and use that the product has", _is_product),
    ),
}
ELEMENTWISE: Signatures = {
    "FNegate FAdd FSub FMul FDiv": (_FLOATS, _ALIKE, _ALIKE),
    "SNegate IAdd ISub IMul SDiv UDiv": (_INTS, _ALIKE, _ALIKE),
    "MatrixTimesScalar": (MATRIX, SAME, w.same(RESULT.part)),
    "ConvertFToU ConvertFToS": (_INTS, _FLOATS & _SHAPED),
    "ConvertUToF ConvertSToF": (_FLOATS, _INTS & _SHAPED),
    "UConvert SConvert": (_INTS, _INTS & _SHAPED),
    "FConvert": (_FLOATS, _FLOATS & _SHAPED),
    "Bitcast": (MATRIX, MATRIX & _SHAPED & w.as_wide_as(RESULT)),
}
"""In place of their usual signatures, where the result is a cooperative matrix."""
