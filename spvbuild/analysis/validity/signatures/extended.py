"""The functions of GLSL.std.450 of AMD's sets, and of `ir.marks`."""

from __future__ import annotations

from spvbuild.analysis.validity.signatures import wants as w
from spvbuild.analysis.validity.signatures.wants import (
    FIRST,
    FLOAT,
    FLOATS,
    INT,
    INTS,
    MATRIX,
    RESULT,
    SAME,
    VECTOR,
    WORD,
    Signatures,
    bits,
    lanes,
)
from spvbuild.ir import Op

_SHORT_FLOATS = FLOATS & bits(16, 32)
_ALIKE = INTS & w.as_long_as(RESULT) & w.as_wide_as(RESULT)
_SQUARE = MATRIX & w.typed("square", lambda t: w.count_of(t) == w.count_of(t.operands[0]))
_MEASURED = FLOATS & w.same_components(RESULT)
_EXPONENTS = INTS & w.as_long_as(FIRST) & bits(16, 32)
_VEC2, _VEC3, _VEC4 = (FLOATS & bits(32) & lanes(count) for count in (2, 3, 4))
_DOUBLE, _TWO_WORDS = FLOAT & bits(64), INTS & bits(32) & lanes(2)
_STRING = w.Want("a string", lambda operand, _: operand.op == Op.String)

SIGNATURES: Signatures = {
    "Round RoundEven Trunc FAbs FSign Floor Ceil Fract Sqrt InverseSqrt Normalize": (FLOATS, SAME),
    "Radians Degrees Exp Log Exp2 Log2": (_SHORT_FLOATS, SAME),
    "Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh": (_SHORT_FLOATS, SAME),
    "Atan2 Pow": (_SHORT_FLOATS, SAME, SAME),
    "FMin FMax NMin NMax Step Reflect": (FLOATS, SAME, SAME),
    "FClamp NClamp FMix SmoothStep Fma FaceForward": (FLOATS, SAME, SAME, SAME),
    "Modf": (FLOATS, SAME, w.pointer_to(SAME)),
    "ModfStruct": (w.pair(w.same(FIRST), w.same(FIRST)), FLOATS),
    "Frexp": (FLOATS, SAME, w.pointer_to(_EXPONENTS)),
    "FrexpStruct": (w.pair(w.same(FIRST), _EXPONENTS), FLOATS),
    "Ldexp": (FLOATS, SAME, INTS & w.as_long_as(RESULT)),
    # Integers
    "SAbs SSign": (INTS, _ALIKE),
    "UMin SMin UMax SMax": (INTS, _ALIKE, _ALIKE),
    "UClamp SClamp": (INTS, _ALIKE, _ALIKE, _ALIKE),
    "FindILsb": (INTS, _ALIKE),
    "FindSMsb FindUMsb": (INTS & bits(32), _ALIKE),
    # Geometry
    "Length": (FLOAT, _MEASURED),
    "Distance": (FLOAT, _MEASURED, w.same(FIRST)),
    "Cross": (VECTOR & FLOATS & lanes(3), SAME, SAME),
    "Refract": (FLOATS, SAME, SAME, FLOAT),
    "Determinant": (FLOAT, _SQUARE & w.same_components(RESULT)),
    "MatrixInverse": (_SQUARE, SAME),
    # Packing
    "PackSnorm4x8 PackUnorm4x8": (WORD, _VEC4),
    "PackSnorm2x16 PackUnorm2x16 PackHalf2x16": (WORD, _VEC2),
    "PackDouble2x32": (_DOUBLE, _TWO_WORDS),
    "UnpackSnorm4x8 UnpackUnorm4x8": (_VEC4, WORD),
    "UnpackSnorm2x16 UnpackUnorm2x16 UnpackHalf2x16": (_VEC2, WORD),
    "UnpackDouble2x32": (_TWO_WORDS, _DOUBLE),
    # Fragments
    "InterpolateAtCentroid": (FLOATS, w.POINTER),
    "InterpolateAtSample": (FLOATS, w.POINTER, INT),
    "InterpolateAtOffset": (FLOATS, w.POINTER, FLOATS & lanes(2)),
    # AMD
    "FMin3AMD FMax3AMD FMid3AMD": (FLOATS, SAME, SAME, SAME),
    "UMin3AMD UMax3AMD UMid3AMD SMin3AMD SMax3AMD SMid3AMD": (INTS, _ALIKE, _ALIKE, _ALIKE),
    "CubeFaceIndexAMD": (FLOAT, _VEC3),
    "CubeFaceCoordAMD": (_VEC2, _VEC3),
    "TimeAMD": (INT & bits(64),),
    "SwizzleInvocationsAMD SwizzleInvocationsMaskedAMD": (w.NUMERIC, SAME, INTS & w.CONSTANT),
    "WriteInvocationAMD": (w.NUMERIC, SAME, SAME, INT),
    "MbcntAMD": (INT, INT),
    "InterpolateAtVertexAMD": (w.NUMERIC, w.ANY, INT),
    # Marks, which a module has if it was dumped before the pass `bounds`
    "Limit": (INT, SAME, INT, INT, _STRING, _STRING),
    "Unchecked": (INT, SAME),
    "Require": (w.ANY, INT, INT, _STRING, _STRING),
}
