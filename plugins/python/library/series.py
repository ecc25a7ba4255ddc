"""The elementary functions in `f64`, which Vulkan has only in `f32`, and series that both use."""

from __future__ import annotations

import math
from decimal import Context, Decimal
from typing import Any

from spvbuild.lang import clamp, i32, select
from spvbuild_plugins.python.library import turns
from spvbuild_plugins.python.library.floats import copysign, frexp, ldexp, rint
from spvbuild_plugins.python.library.primitives import spirv


def _in_pieces(digits: str) -> tuple[float, ...]:
    """Floats that add up to it. All but the last are short, so that their multiples are exact."""
    rest, pieces = Decimal(digits), []
    for _ in range(3):
        fraction, power = math.frexp(rest)
        pieces.append(math.ldexp(round(fraction * 2**32), power - 32))
        rest = Context(prec=80).subtract(rest, Decimal(pieces[-1]))
    return (*pieces, float(rest))


_LOG_OF_TWO = _in_pieces("0.693147180559945309417232121458176568075500134360255")
_QUARTER_TURN = _in_pieces("1.570796326794896619231321691639751442098584699687553")
# Highest power first, for each size of float.
_EXPM1 = {s: tuple(1 / math.factorial(n) for n in range(t, 0, -1)) for s, t in ((4, 7), (8, 14))}
_ATANH = {s: tuple(1 / n for n in range(t, 0, -2)) for s, t in ((4, 9), (8, 23))}
_SINE = tuple((-1) ** (n // 2) / math.factorial(n) for n in range(17, 0, -2))
_COSINE = tuple((-1) ** (n // 2) / math.factorial(n) for n in range(18, -1, -2))


def polynomial(x: Any, coefficients: tuple[float, ...]) -> Any:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


def small_expm1(x: Any) -> Any:
    """Up to 0.35 either way."""
    return x * polynomial(x, _EXPM1[x.itemsize])


def small_log1p(x: Any) -> Any:
    """From -0.3 to 0.42."""
    ratio = x / (2 + x)
    return 2 * ratio * polynomial(ratio * ratio, _ATANH[x.itemsize])


def exp(x: Any) -> Any:
    x = clamp(x, -800, 800)
    twos = rint(x * (1 / math.log(2)))
    return ldexp(1 + small_expm1(_less(x, twos, _LOG_OF_TWO)), i32(twos))


def exp2(x: Any) -> Any:
    x = clamp(x, -1200, 1200)
    return ldexp(1 + small_expm1((x - rint(x)) * math.log(2)), i32(rint(x)))


def log(x: Any) -> Any:
    """Here and in the next, `x` is positive and finite."""
    twos, rest = _split_logarithm(x)
    return twos * math.log(2) + rest


def log2(x: Any) -> Any:
    twos, rest = _split_logarithm(x)
    return twos + rest * (1 / math.log(2))


def _split_logarithm(x: Any) -> tuple[Any, Any]:
    fraction, twos = frexp(x)
    is_low = fraction < math.sqrt(0.5)
    near_one = select(is_low, fraction * 2, fraction)
    return x.dtype.type(twos - i32(is_low)), small_log1p(near_one - 1)


def sin(x: Any) -> Any:
    return _sine(*_reduced(x))


def cos(x: Any) -> Any:
    quadrant, rest = _reduced(x)
    return _sine(quadrant + 1, rest)


def tan(x: Any) -> Any:
    quadrant, rest = _reduced(x)
    return _sine(quadrant, rest) / _sine(quadrant + 1, rest)


def _reduced(x: Any) -> tuple[Any, Any]:
    """The nearest count of quarter turns, right in its last two bits, and the angle left over."""
    if abs(x) < turns.HUGE:
        whole = rint(x * (2 / math.pi))
        return spirv.ConvertFToS(whole, type=i32), _less(x, whole, _QUARTER_TURN)
    return turns.reduced(x)


def _sine(quadrant: Any, rest: Any) -> Any:
    square = rest * rest
    found = select(quadrant & 1, polynomial(square, _COSINE), rest * polynomial(square, _SINE))
    return select(quadrant & 2, -found, found)


def atan(x: Any) -> Any:
    """Halving the angle three times brings any tangent within the series' reach."""
    small = select(abs(x) > 1, 1 / abs(x), abs(x))
    for _ in (1, 2, 3):
        small = small / (1 + spirv.Sqrt(1 + small * small))
    angle = 8 * small * polynomial(-small * small, _ATANH[8])
    return copysign(select(abs(x) > 1, math.pi / 2 - angle, angle), x)


def _less(x: Any, count: Any, pieces: tuple[float, ...]) -> Any:
    for piece in pieces:
        x = x - count * piece
    return x
