"""Arithmetic, conversions and linear algebra."""

from __future__ import annotations

from spvbuild.analysis.validity.signatures import wants as w
from spvbuild.analysis.validity.signatures.wants import (
    ANY,
    BOOL,
    BOOLS,
    FIRST,
    FLOAT,
    FLOATS,
    INT,
    INTS,
    MATRIX,
    NUMERIC,
    POINTER,
    RESULT,
    SAME,
    SECOND,
    UNSIGNED,
    VECTOR,
    Signatures,
)

_AS_LONG = w.as_long_as(RESULT)
_SAME_COMPONENTS = w.same_components(RESULT)
_RESIZED = w.not_as_wide_as(RESULT)
_HALF = w.same(RESULT.part)
_WORDS = INTS & w.bits(32)
_PACKED = w.Want("with a packed format", lambda _, row: isinstance(row[-1], int))
_DOTTED = INTS & w.as_long_as(FIRST) & w.as_wide_as(FIRST) & (VECTOR | w.bits(32) & _PACKED)

SIGNATURES: Signatures = {
    "UDiv UMod": (UNSIGNED, SAME, SAME),
    "IAddCarry ISubBorrow UMulExtended": (w.pair(INTS & UNSIGNED, _HALF), _HALF, _HALF),
    "SMulExtended": (w.pair(INTS, _HALF), _HALF, _HALF),
    "SDot UDot SUDot": (INT, _DOTTED, _DOTTED),
    "SDotAccSat UDotAccSat SUDotAccSat": (INT, _DOTTED, _DOTTED, SAME),
    "DPdx DPdy Fwidth DPdxFine DPdyFine FwidthFine DPdxCoarse DPdyCoarse FwidthCoarse": (
        FLOATS,
        SAME,
    ),
    # Bits
    "ShiftLeftLogical ShiftRightLogical ShiftRightArithmetic": (INTS, w.as_wide_as(RESULT)),
    "BitFieldInsert": (_WORDS, SAME, SAME, INT, INT),
    "BitFieldSExtract BitFieldUExtract": (_WORDS, SAME, INT, INT),
    "BitReverse": (_WORDS, SAME),
    "BitCount": (INTS, _WORDS & _AS_LONG),
    # Tests
    "Any All": (BOOL, VECTOR & BOOLS),
    "IsNan IsInf": (BOOLS, FLOATS & _AS_LONG),
    # Conversions
    "ConvertFToU": (UNSIGNED,),
    "UConvert": (UNSIGNED, _RESIZED),
    "SConvert": (ANY, _RESIZED),
    "FConvert": (ANY, w.Want("of another type", lambda x, row: x.type is not row[0].type)),
    "QuantizeToF16": (FLOATS & w.bits(32), SAME),
    "Bitcast": (
        NUMERIC | POINTER,
        NUMERIC & w.as_large_as(RESULT)
        | w.Want("an address", lambda x, row: POINTER.holds(x, row) or POINTER.holds(row[0], row)),
    ),
    # Vectors and matrices
    "VectorExtractDynamic": (w.same(FIRST.part), VECTOR, INT),
    "VectorInsertDynamic": (VECTOR, SAME, w.same(RESULT.part), INT),
    "Dot": (FLOAT, VECTOR & _SAME_COMPONENTS, w.same(FIRST)),
    "VectorTimesScalar": (VECTOR & FLOATS, SAME, w.same(RESULT.part)),
    "MatrixTimesScalar": (MATRIX, SAME, FLOAT & _SAME_COMPONENTS),
    "VectorTimesMatrix": (VECTOR, w.same(SECOND.part), MATRIX & _AS_LONG & _SAME_COMPONENTS),
    "MatrixTimesVector": (
        w.same(FIRST.part),
        MATRIX,
        VECTOR & w.as_long_as(FIRST) & _SAME_COMPONENTS,
    ),
    "MatrixTimesMatrix": (
        MATRIX,
        MATRIX & w.same_parts(RESULT) & w.as_long_as(SECOND.part),
        MATRIX & _AS_LONG & _SAME_COMPONENTS,
    ),
    "OuterProduct": (MATRIX, w.same(RESULT.part), VECTOR & _AS_LONG & _SAME_COMPONENTS),
    "Transpose": (
        MATRIX & w.as_long_as(FIRST.part),
        MATRIX & w.as_long_as(RESULT.part) & _SAME_COMPONENTS,
    ),
}
