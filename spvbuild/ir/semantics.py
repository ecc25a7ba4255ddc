"""The semantics of each component-wise operation, on NumPy arrays.

Constant folding, the proofs of rules and the simulator all use this one definition. Integers wrap,
and signedness comes from the operation. Of floats, only what IEEE 754 fixes exactly is here.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spvbuild.ir import operations as ext
from spvbuild.ir.names import Op

Components = NDArray[Any]


class Semantics(NamedTuple):
    """How one operation reads its operands and computes its result."""

    operand_kinds: str
    """How each operand's bits are read, the last repeating: `u`, `i`, `f` or `b`."""
    result_kind: str
    compute: Callable[..., Any]
    """Computes the result, which is then converted to its width. A pair stands for a struct."""
    is_defined: Callable[..., Any] | None = None
    """Tells where Vulkan defines the result, from the result's dtype and then the operands."""

    def dtypes(self, operands: Sequence[np.dtype[Any]]) -> list[np.dtype[Any]]:
        """The dtypes as which the operation reads operands of these sizes."""
        return list(
            map(as_kind, operands, self.operand_kinds.ljust(len(operands), self.operand_kinds[-1]))
        )


def bits_dtype(width: int) -> np.dtype[Any]:
    """The unsigned dtype of that width, or `bool` for a width of 1."""
    return np.dtype(bool if width == 1 else f"u{width // 8}")


def evaluate(
    operation: int, width: int, operands: Sequence[Components]
) -> tuple[Components, Components]:
    """Evaluate an operation on bits. Return the `width`-bit results, and where each is defined."""
    semantics = SEMANTICS[operation]
    read_as = semantics.dtypes([bits.dtype for bits in operands])
    values = [bits.view(dtype) for bits, dtype in zip(operands, read_as, strict=True)]
    dtype = as_kind(bits_dtype(width), semantics.result_kind)
    with np.errstate(all="ignore"):
        result = np.asarray(semantics.compute(*values)).astype(dtype)
        if semantics.result_kind == "f" and operation != Op.FNegate:
            result[np.isnan(result)] = np.nan  # Hosts differ in the NaN that they make.
        defined = semantics.is_defined(dtype, *values) if semantics.is_defined else True
    return result.view(bits_dtype(width)), np.broadcast_to(defined, result.shape)


def as_kind(dtype: np.dtype[Any], kind: str) -> np.dtype[Any]:
    """The dtype that reads the same bits as `u`, `i` or `f`. A bool stays one."""
    return dtype if dtype.kind == "b" else np.dtype(f"{kind}{dtype.itemsize}")


def _width(values: Components) -> int:
    return 8 * values.itemsize


def _bytes(values: Components) -> Components:
    """Each value's bytes, along a new last axis."""
    return np.ascontiguousarray(values)[..., None].view(np.uint8)


def _count_bits(values: Components) -> Components:
    return np.unpackbits(_bytes(values), axis=-1).sum(-1, dtype=np.int8)  # type: ignore[no-any-return, unused-ignore]


def _highest_bit(values: Components) -> Components:
    for step in range(_width(values).bit_length() - 1):
        values = values | values >> (1 << step)
    return _count_bits(values) - 1


def _reverse(values: Components) -> Components:
    bits = np.unpackbits(_bytes(values), axis=-1)
    return np.ascontiguousarray(np.packbits(bits[..., ::-1], axis=-1)).view(values.dtype)[..., 0]


def _extract_field(base: Components, offset: Components, count: Components) -> Components:
    spare = _width(base) - count.astype(base.dtype)
    return np.where(count == 0, 0, base << (spare - offset.astype(base.dtype)) >> spare)  # type: ignore[no-any-return, unused-ignore]


def _insert_field(
    base: Components, field: Components, offset: Components, count: Components
) -> Components:
    offset = offset.astype(base.dtype)
    mask = _extract_field(~np.zeros_like(base), np.zeros_like(base), count) << offset
    return base & ~mask | field << offset & mask


def _wide_product(a: Components, b: Components) -> Any:
    wide = object if a.itemsize == 8 else as_kind(bits_dtype(64), a.dtype.kind)
    product, mask = a.astype(wide) * b.astype(wide), (1 << _width(a)) - 1
    return product & mask, product >> _width(a) & mask


def _remainder(a: Components, b: Components) -> Any:
    return a - a // b * b  # Several times faster than `np.mod`.


def _truncated_quotient(a: Components, b: Components) -> Any:
    floor = a // b
    return floor + ((floor < 0) & (floor * b != a))


def _can_divide(_: Any, a: Components, b: Components) -> Any:
    return (b != 0) & ~((a.dtype.kind == "i") & (a == np.iinfo(a.dtype).min) & (~b == 0))


def _field_fits(_: Any, base: Components, *rest: Components) -> Any:
    offset, count = (np.minimum(value, 127).astype(int) for value in rest[-2:])
    return offset + count <= _width(base)


def _fits(dtype: np.dtype[Any], values: Components) -> Any:
    whole, limits = np.trunc(values.astype(np.float64)), np.iinfo(dtype)
    return (whole >= float(limits.min)) & (whole < float(limits.max + 1))


def _shift(kind: str, shift: Callable[[Components, Components], Components]) -> Semantics:
    return Semantics(
        f"{kind}u", kind, lambda a, n: shift(a, n.astype(a.dtype)), lambda _, a, n: n < _width(a)
    )


def _clamp(kind: str) -> Semantics:
    return Semantics(
        kind, kind, lambda x, lo, hi: np.minimum(np.maximum(x, lo), hi), lambda _, x, a, b: a <= b
    )


def _compare_floats(compare: Callable[[Components, Components], Any], with_nan: bool) -> Semantics:
    if with_nan == (compare is operator.ne):  # As NumPy has it.
        return Semantics("f", "b", compare)
    return Semantics(
        "f", "b", lambda a, b: np.where(np.isnan(a) | np.isnan(b), with_nan, compare(a, b))
    )


_SIGNED_REMAINDER = Semantics("i", "i", _remainder, lambda _, a, b: (a >= 0) & (b > 0))

SEMANTICS: dict[int, Semantics] = {
    Op.IAdd: Semantics("u", "u", operator.add),
    Op.ISub: Semantics("u", "u", operator.sub),
    Op.IMul: Semantics("u", "u", operator.mul),
    Op.SNegate: Semantics("i", "i", operator.neg),
    Op.UDiv: Semantics("u", "u", operator.floordiv, _can_divide),
    Op.SDiv: Semantics("i", "i", _truncated_quotient, _can_divide),
    Op.UMod: Semantics("u", "u", _remainder, _can_divide),
    Op.SRem: _SIGNED_REMAINDER,
    Op.SMod: _SIGNED_REMAINDER,
    Op.IAddCarry: Semantics("u", "u", lambda a, b: (a + b, a + b < a)),
    Op.ISubBorrow: Semantics("u", "u", lambda a, b: (a - b, a < b)),
    Op.UMulExtended: Semantics("u", "u", _wide_product),
    Op.SMulExtended: Semantics("i", "u", _wide_product),
    ext.UMIN: Semantics("u", "u", np.minimum),
    ext.SMIN: Semantics("i", "i", np.minimum),
    ext.UMAX: Semantics("u", "u", np.maximum),
    ext.SMAX: Semantics("i", "i", np.maximum),
    ext.UCLAMP: _clamp("u"),
    ext.SCLAMP: _clamp("i"),
    ext.SABS: Semantics("i", "i", np.abs),
    ext.SSIGN: Semantics("i", "i", np.sign),
    # Bits
    Op.Not: Semantics("u", "u", operator.invert),
    Op.BitwiseAnd: Semantics("u", "u", operator.and_),
    Op.BitwiseOr: Semantics("u", "u", operator.or_),
    Op.BitwiseXor: Semantics("u", "u", operator.xor),
    Op.ShiftLeftLogical: _shift("u", operator.lshift),
    Op.ShiftRightLogical: _shift("u", operator.rshift),
    Op.ShiftRightArithmetic: _shift("i", operator.rshift),
    Op.BitCount: Semantics("u", "u", _count_bits),
    Op.BitReverse: Semantics("u", "u", _reverse),
    Op.BitFieldUExtract: Semantics("u", "u", _extract_field, _field_fits),
    Op.BitFieldSExtract: Semantics("iu", "i", _extract_field, _field_fits),
    Op.BitFieldInsert: Semantics("u", "u", _insert_field, _field_fits),
    ext.LOWEST_BIT: Semantics("u", "i", lambda a: _highest_bit(a & -a)),
    ext.HIGHEST_BIT: Semantics("u", "i", _highest_bit),
    ext.HIGHEST_SIGNED_BIT: Semantics("i", "i", lambda a: _highest_bit(np.where(a < 0, ~a, a))),
    # Logic
    Op.LogicalNot: Semantics("b", "b", operator.invert),
    Op.LogicalAnd: Semantics("b", "b", operator.and_),
    Op.LogicalOr: Semantics("b", "b", operator.or_),
    Op.LogicalEqual: Semantics("b", "b", operator.eq),
    Op.LogicalNotEqual: Semantics("b", "b", operator.ne),
    Op.Select: Semantics("bu", "u", np.where),
    Op.IEqual: Semantics("u", "b", operator.eq),
    Op.INotEqual: Semantics("u", "b", operator.ne),
    # Floats
    Op.FNegate: Semantics("f", "f", operator.neg),
    Op.FAdd: Semantics("f", "f", operator.add),
    Op.FSub: Semantics("f", "f", operator.sub),
    Op.FMul: Semantics("f", "f", operator.mul),
    Op.VectorTimesScalar: Semantics("f", "f", operator.mul),
    Op.IsNan: Semantics("f", "b", np.isnan),
    Op.IsInf: Semantics("f", "b", np.isinf),
    # Conversions
    Op.UConvert: Semantics("u", "u", np.asarray),
    Op.SConvert: Semantics("i", "i", np.asarray),
    Op.FConvert: Semantics("f", "f", np.asarray),
    Op.ConvertUToF: Semantics("u", "f", np.asarray),
    Op.ConvertSToF: Semantics("i", "f", np.asarray),
    Op.ConvertFToU: Semantics("f", "u", np.asarray, _fits),
    Op.ConvertFToS: Semantics("f", "i", np.asarray, _fits),
}
for _name, _compare in [
    ("Equal", operator.eq),
    ("NotEqual", operator.ne),
    ("LessThan", operator.lt),
    ("LessThanEqual", operator.le),
    ("GreaterThan", operator.gt),
    ("GreaterThanEqual", operator.ge),
]:
    SEMANTICS[getattr(Op, f"FOrd{_name}")] = _compare_floats(_compare, with_nan=False)
    SEMANTICS[getattr(Op, f"FUnord{_name}")] = _compare_floats(_compare, with_nan=True)
    if "Than" in _name:
        SEMANTICS[getattr(Op, f"U{_name}")] = Semantics("u", "b", _compare)
        SEMANTICS[getattr(Op, f"S{_name}")] = Semantics("i", "b", _compare)


def evaluate_constants(
    operation: int, width: int, operands: Sequence[tuple[Sequence[int], int]]
) -> Any:
    """Evaluate an operation on (components, width) pairs. Return None if it is undefined."""
    if operation not in SEMANTICS:
        return None
    arrays = [
        np.array(components, bits_dtype(component_width))
        for components, component_width in operands
    ]
    bits, defined = evaluate(operation, width, arrays)
    return bits.astype(np.uint64).tolist() if defined.all() else None
