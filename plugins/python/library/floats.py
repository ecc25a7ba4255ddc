"""The exact operations on `f32` and `f64`. Most go by the bits, which no device bends."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from spvbuild.lang import bitcast, clamp, clz, i32, select
from spvbuild_plugins.python.library.integers import UNSIGNED
from spvbuild_plugins.python.library.primitives import is_fast, spirv
from spvbuild_plugins.python.library.scaling import two_to


def bits_of(x: Any) -> Any:
    return bitcast(x, UNSIGNED[x.itemsize])


def magnitude(x: Any) -> Any:
    """The bits without the sign. They are in the order of the values, with NaN last."""
    return bits_of(x) & (1 << 8 * x.itemsize - 1) - 1


def _infinity(x: Any) -> int:
    info = np.finfo(x.dtype)
    return (1 << info.nexp) - 1 << info.nmant


def isnan(x: Any) -> Any:
    return magnitude(x) > _infinity(x)


def isinf(x: Any) -> Any:
    return magnitude(x) == _infinity(x)


def isfinite(x: Any) -> Any:
    return magnitude(x) < _infinity(x)


def signbit(x: Any) -> Any:
    return bits_of(x) >> 8 * x.itemsize - 1 != 0


def copysign(x: Any, y: Any) -> Any:
    return bitcast(magnitude(x) | _sign_bit(y), x.dtype.type)


def _sign_bit(x: Any) -> Any:
    return bits_of(x) & 1 << 8 * x.itemsize - 1


def special(condition: Any, value: Any, otherwise: Any) -> Any:
    """For a case that only NaN, infinity or signed zero brings, or gives."""
    return otherwise if is_fast() else select(condition, value, otherwise)


def minimum(a: Any, b: Any) -> Any:
    return spirv.NMin(a, b) if is_fast() else select((a <= b) | (a != a), a, b)


def maximum(a: Any, b: Any) -> Any:
    return spirv.NMax(a, b) if is_fast() else select((a >= b) | (a != a), a, b)


def fmin(a: Any, b: Any) -> Any:
    return select((a <= b) | (b != b), a, b)


def fmax(a: Any, b: Any) -> Any:
    return select((a >= b) | (b != b), a, b)


def sign(x: Any) -> Any:
    return select(x > 0, 1, select(x < 0, -1, abs(x)))


def heaviside(x: Any, at_zero: Any) -> Any:
    return select(x == 0, at_zero, select(x > 0, 1, select(x < 0, 0, x)))


def floor(x: Any) -> Any:
    return _whole(spirv.Floor(x), x)


def ceil(x: Any) -> Any:
    return _whole(spirv.Ceil(x), x)


def trunc(x: Any) -> Any:
    return _whole(spirv.Trunc(x), x)


def rint(x: Any) -> Any:
    return _whole(spirv.RoundEven(x), x)


def _whole(rounded: Any, x: Any) -> Any:
    return rounded if is_fast() else copysign(rounded, x)


def modf(x: Any) -> tuple[Any, Any]:
    return copysign(special(isinf(x), 0, x - trunc(x)), x), trunc(x)


def frexp(x: Any) -> tuple[Any, Any]:
    info = np.finfo(x.dtype)
    digits, exponent = _parts(x)
    shift = clz(digits) - info.nexp
    fraction = (digits << shift) + ((-info.minexp - 1) << info.nmant)
    is_plain = (magnitude(x) != 0) & isfinite(x)
    power = i32(exponent) - i32(shift) + info.minexp
    return select(is_plain, copysign(bitcast(fraction, x.dtype.type), x), x), select(
        is_plain, power, 0
    )


def ldexp(x: Any, power: Any) -> Any:
    """In three steps, as no one factor reaches from the least float to the greatest."""
    most = np.finfo(x.dtype).maxexp - 2
    power = clamp(power, -3 * most, 3 * most)
    last = clamp(power, -most, most)
    middle = clamp(power - last, -most, most)
    return x * two_to(power - last - middle, x) * two_to(middle, x) * two_to(last, x)


def nextafter(x: Any, towards: Any) -> Any:
    grows = (x < towards) != signbit(x)
    stepped = bitcast(select(grows, bits_of(x) + 1, bits_of(x) - 1), x.dtype.type)
    least = bitcast(UNSIGNED[x.itemsize](1), x.dtype.type)
    found = select(magnitude(x) == 0, copysign(least, towards), stepped)
    return select(isnan(x) | isnan(towards), math.nan, select(x == towards, towards, found))


def _parts(x: Any) -> tuple[Any, Any]:
    """Its digits as an integer, and its biased exponent."""
    fraction_bits = np.finfo(x.dtype).nmant
    exponent = max(magnitude(x) >> fraction_bits, 1)
    return magnitude(x) - (exponent - 1 << fraction_bits), exponent


def fmod(a: Any, b: Any) -> Any:
    return _lifted_fmod(a, b, i32(0))


def _lifted_fmod(a: Any, b: Any, lift: Any) -> Any:
    """Times `2**lift`, by long division of the digits. `OpFMod` is far from exact."""
    info = np.finfo(a.dtype)
    rest, high = _parts(a)
    divisor, low = _parts(b)
    # In 32 bits: NVIDIA's driver has left garbage in the high half of a small 64-bit difference.
    left: Any = max(i32(high) - i32(low), 0)
    for _ in range((1 << info.nexp) // info.nexp + 1):
        step = min(left, info.nexp)
        rest, left = (rest << rest.dtype.type(step)) % divisor, left - step
        if left == 0:
            break
    low += low.dtype.type(lift)
    shift = min(clz(rest) - info.nexp, low - 1)
    bits = select(rest == 0, 0, (rest << shift) + (low - 1 - shift << info.nmant))
    found = select(magnitude(a) < magnitude(b), a * two_to(lift, a), bitcast(bits, a.dtype.type))
    return select((magnitude(b) == 0) | ~isfinite(a) | isnan(b), math.nan, copysign(found, a))


def _lift_for(divisor: Any) -> Any:
    """A power of two that keeps a remainder from being subnormal, which a device may flush."""
    info = np.finfo(divisor.dtype)
    return i32(abs(divisor) < 2.0 ** (info.minexp + info.nmant)) * info.nmant


def remainder(a: Any, b: Any) -> Any:
    """Python's, with the sign of `b`."""
    lift = _lift_for(b)
    rest, b = _lifted_fmod(a, b, lift), b * two_to(lift, b)
    return copysign(
        select((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest) * two_to(-lift, b), b
    )


def quotient(a: Any, b: Any) -> Any:
    """It agrees with `remainder`, which `floor(a / b)` does not."""
    lift = _lift_for(b)
    rest, factor = _lifted_fmod(a, b, lift), two_to(lift, b)
    near = select(b == 0, a, a * factor - rest) / (b * factor)
    near = select((b != 0) & (rest != 0) & ((rest < 0) != (b < 0)), near - 1, near)
    whole = spirv.Floor(near)
    found = abs(select(near - whole > 0.5, whole + 1, whole))
    return bitcast(bits_of(found) | _sign_bit(a) ^ _sign_bit(b), a.dtype.type)


def nearest_remainder(a: Any, b: Any) -> Any:
    """IEEE 754's, from the nearest quotient."""
    size = abs(b)
    twice = abs(fmod(a, size + size))
    rest = select(twice >= size, twice - size, twice)
    goes_up = (rest > size - rest) | ((rest == size - rest) & (twice >= size))
    rest = select(goes_up, rest - size, rest)
    return select(signbit(a), -rest, rest)


def isclose(a: Any, b: Any, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    is_near = abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return (a == b) | (is_near & isfinite(a) & isfinite(b))


def fabs(x: Any) -> Any:
    return abs(x)


def reciprocal(x: Any) -> Any:
    return 1 / x
