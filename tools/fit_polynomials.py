"""Writes the constants of the kernel language's maths library. It needs mpmath.

python tools/fit_polynomials.py
"""

import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mpmath as mp  # type: ignore[import-not-found]
import numpy as np

Real = Any
"""A number of mpmath, which has no type annotations."""
Formula = Callable[[Real], Real]
TARGET = Path(__file__).parents[1] / "plugins/python/library/constants.py"
PRECISION = {4: 24, 8: 53}
"""The significant bits of a float, by its size in bytes."""
LARGE_ANGLE_EXPONENT = {4: 12, 8: 20}
LAST_ERFC = {4: 10.1, 8: 27.3}
NEAR_ZERO = 1e-40
"""Stands for 0, where many of the formulas divide by it."""
HEADER = '''"""The maths library's constants, by the size of a float in bytes.

`tools/fit_polynomials.py` writes this file. A polynomial has its highest power first.
"""

# fmt: off
'''


def of_square(function: Formula) -> Formula:
    """P, where `function(x)` is `P(x**2)`."""
    return lambda z: function(mp.sqrt(z))


def odd_tail(function: Formula) -> Formula:
    """P, where `function(x)` is `x + x**3 * P(x**2)`."""
    return of_square(lambda x: (function(x) - x) / x**3)


def erfc_exponent(t: Real) -> Real:
    """`log((1 + 2x) erfc(x)) + x**2`, with x mapped to t in [-1, 1)."""
    x = 2 * (1 + t) / (1 - t)
    return mp.log((1 + 2 * x) * mp.erfc(x)) + x * x


def stirling(z: Real) -> Real:
    """The correction to Stirling's series for log-gamma, times x, where z is `1 / x**2`."""
    x = 1 / mp.sqrt(z)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def polynomials(size: int) -> dict[str, tuple[Formula, float, float, float]]:
    """Each polynomial's formula, interval, and the weight of its error in the final result."""
    last = LAST_ERFC[size]
    return {
        "EXP: (exp(x) - 1 - x) / x**2": (lambda x: (mp.expm1(x) - x) / x**2, -0.348, 0.3481, 0.4),
        "ATANH: (atanh(x) - x) / x**3, in x**2": (odd_tail(mp.atanh), 0, 0.0295, 0.03),
        "LONG_ATANH: (atanh(x) - x - x**3 / 3) / x**5, in x**2": (
            of_square(lambda x: (mp.atanh(x) - x - x**3 / 3) / x**5),
            *(0, 0.0295, 1),
        ),
        "SIN: (sin(x) - x) / x**3, in x**2": (odd_tail(mp.sin), 0, 0.62, 0.6),
        "COS: (cos(x) - 1) / x**2, in x**2": (
            of_square(lambda x: (mp.cos(x) - 1) / x**2),
            0,
            0.62,
            0.8,
        ),
        "TAN: (tan(x) - x) / x**3, in x**2": (odd_tail(mp.tan), 0, 0.62, 0.5),
        "ATAN: (atan(x) - x) / x**3, in x**2": (odd_tail(mp.atan), 0, 1, 1),
        "ASIN: (asin(x) - x) / x**3, in x**2": (odd_tail(mp.asin), 0, 0.25, 0.5),
        "SINH: (sinh(x) - x) / x**3, in x**2": (odd_tail(mp.sinh), 0, 1, 0.5),
        "TANH: (tanh(x) - x) / x**3, in x**2": (odd_tail(mp.tanh), 0, 0.391, 0.4),
        "ERF: erf(x) / x - 1, in x**2": (of_square(lambda x: mp.erf(x) / x - 1), 0, 1, 1),
        "ERFC: log((1 + 2 * x) * erfc(x)) + x**2, in (x - 2) / (x + 2)": (
            erfc_exponent,
            *(-0.6, (last - 2) / (last + 2), 2),
        ),
        "STIRLING: x times the error of Stirling's formula for lgamma(x), in 1 / x**2": (
            stirling,
            *(0, 1 / 64, 8),
        ),
        "LGAMMA_NEAR_1: lgamma(1 + x) / x": (lambda x: mp.loggamma(1 + x) / x, -0.25, 0.2501, 3),
        "LGAMMA_NEAR_2: lgamma(2 + x) / x": (lambda x: mp.loggamma(2 + x) / x, -0.25, 0.2501, 3),
        "LOG_SINC: log(sin(pi * x) / (pi * x)) / x**2, in x**2": (
            of_square(lambda x: mp.log(mp.sincpi(x)) / x**2),
            *(0, 0.25, 1),
        ),
    }


def fitted(size: int, function: Formula, low: float, high: float, weight: float) -> list[str]:
    """The shortest Chebyshev interpolant that costs the result less than a third of an ULP."""
    for terms in range(2, 40):
        found, error = mp.chebyfit(function, [low or NEAR_ZERO, high], terms, error=True)
        if error * weight < mp.ldexp(1, -PRECISION[size]) / 3:
            return [literal(each, size) for each in found]
    raise ValueError("no polynomial is close enough")


def literal(value: Real, size: int) -> str:
    """The value as the shortest literal of a float of `size` bytes."""
    return str(np.dtype(f"f{size}").type(float(value)))


def split_constant(value: Real, size: int, *bits: int) -> list[str]:
    """Floats that add up to the value: one with each count of bits, and then the rest."""
    found = []
    for count in bits:
        fraction, power = mp.frexp(value)
        found.append(mp.ldexp(mp.nint(mp.ldexp(fraction, count)), power - count))
        value -= found[-1]
    return [*(repr(float(each)) for each in found), literal(value, size)]


def two_over_pi(size: int) -> list[str]:
    """The bits of 2/pi in 32-bit words, for reducing large angles."""
    count, leading_zeros = {4: 7, 8: 38}[size], PRECISION[size] + 1 - LARGE_ANGLE_EXPONENT[size]
    with mp.workprec(32 * count + 64):
        bits = int(mp.ldexp(2 / mp.pi, 32 * count - leading_zeros))
    return [f"0x{bits >> 32 * at & 0xFFFFFFFF:08X}" for at in reversed(range(count))]


def constants(size: int) -> dict[str, list[str]]:
    """The literals of every constant and polynomial for floats of `size` bytes."""
    whole, for_exponents = PRECISION[size], PRECISION[size] - {4: 8, 8: 11}[size]
    for_angles = whole - LARGE_ANGLE_EXPONENT[size]
    return {
        "LOG_OF_2: log(2) in two parts; the first times any exponent is exact": split_constant(
            mp.log(2), size, for_exponents
        ),
        "LOG10_OF_2: log10(2) in two such parts": split_constant(mp.log10(2), size, for_exponents),
        "QUARTER_TURN: pi / 2 in parts; all but the last have exact multiples": split_constant(
            mp.pi / 2, size, *[for_angles] * 3
        ),
        "HALF_PI: pi / 2 as a pair": split_constant(mp.pi / 2, size, whole),
        "THIRD: 1 / 3 as a pair": split_constant(mp.mpf(1) / 3, size, whole),
        "STIRLING_OFFSET: (log(2 * pi) - 1) / 2 as a pair": split_constant(
            (mp.log(2 * mp.pi) - 1) / 2, size, whole
        ),
        "TWO_OVER_PI: 2 / pi in words, from the first bit that a large angle needs": two_over_pi(
            size
        ),
        **{title: fitted(size, *row) for title, row in polynomials(size).items()},
    }


def main() -> None:
    """Write the maths library's constants."""
    mp.mp.dps = 150
    by_size = {size: constants(size) for size in PRECISION}
    lines = [HEADER + f"LARGE_ANGLE_EXPONENT = {LARGE_ANGLE_EXPONENT}", f"LAST_ERFC = {LAST_ERFC}"]
    for title in by_size[4]:
        name, meaning = title.split(": ")
        lines += [f"# {meaning}", f"{name} = {{"]
        for size, found in by_size.items():
            row = f"{size}: ({', '.join(found[title])}),"
            lines += textwrap.wrap(row, 100, initial_indent=" " * 4, subsequent_indent=" " * 8)
        lines.append("}")
    TARGET.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
