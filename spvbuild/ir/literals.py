"""Parsing and formatting of the numeric literals in SPIR-V text."""

from __future__ import annotations

import re
import struct
from fractions import Fraction

from spvbuild.errors import InvalidModule
from spvbuild.ir.grammar import enum_name
from spvbuild.ir.model import Instruction
from spvbuild.ir.names import Op
from spvbuild.ir.types import NUMBERS, to_signed

_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]{1,32}|\d{1,32})")
_DECIMAL = re.compile(r"(\d{1,400}\.?\d{0,400}|\.\d{1,400})([eE][-+]?\d{1,3})?")
_HEX_FLOAT = re.compile(r"0x([0-9a-f]{1,32})\.?([0-9a-f]{0,32})p([-+]?\d{1,4})", re.IGNORECASE)
_IEEE_EXPONENT_BITS = {16: 5, 32: 8, 64: 11}
_OTHER_EXPONENT_BITS = {"BFloat16KHR": 8, "Float8E4M3EXT": 4, "Float8E5M2EXT": 5}


def parse_integer(text: str, width: int = 32) -> int:
    """The bits of a decimal or hexadecimal integer that must fit in `width` bits."""
    if not _INTEGER.fullmatch(text):
        raise InvalidModule(f"expected an integer, not {text!r}")
    value = int(text, 16 if "x" in text.lower() else 10)
    if not -(1 << width - 1) <= value < 1 << width:
        raise InvalidModule(f"{text} does not fit in {width} bits")
    return value & ((1 << width) - 1)


def parse_number(text: str, type: Instruction) -> int:
    """The bits of a literal of an integer or float type."""
    if type.op not in NUMBERS or not 0 < type.operands[0] <= 64:
        raise InvalidModule(f"the type of {text} is not a number declared before it")
    width: int = type.operands[0]
    if type.op == Op.TypeInt:
        return parse_integer(text, width)
    digits = text.lstrip("+-")
    if hexadecimal := _HEX_FLOAT.fullmatch(digits):
        whole, part, power = hexadecimal.groups()
        value = int(whole + part, 16) * Fraction(2) ** (int(power) - 4 * len(part))
    elif _DECIMAL.fullmatch(digits):
        value = Fraction(digits)
    else:
        raise InvalidModule(f"expected a float, not {text!r}")
    fraction_bits, bias = _float_format(type)
    # One past the greatest exponent is how hexadecimal floats spell infinity and NaN.
    exponent = max(_floor_log2(value), 1 - bias) if value else 1 - bias
    significand = round(value * Fraction(2) ** (fraction_bits - exponent))
    bits: int = ((exponent + bias - 1) << fraction_bits) + significand
    if bits >> (width - 1) or (not hexadecimal and bits >> fraction_bits > 2 * bias):
        raise InvalidModule(f"{text} does not fit in a {width}-bit float")
    return bits | text.startswith("-") << (width - 1)


def format_number(bits: int, type: Instruction) -> str:
    """The literal that `parse_number` reads back as exactly these bits."""
    width: int = type.operands[0]
    if type.op == Op.TypeInt:
        return str(to_signed(bits, width) if type.operands[1] else bits)
    fraction_bits, bias = _float_format(type)
    sign, magnitude = divmod(bits, 1 << (width - 1))
    biased, fraction = divmod(magnitude, 1 << fraction_bits)
    if width >= 32 and (magnitude == 0 or 0 < biased <= 2 * bias):
        (value,) = struct.unpack("<f" if width == 32 else "<d", bits.to_bytes(width // 8, "little"))
        return f"{value:.9g}" if width == 32 else repr(value)
    if magnitude == 0:
        return "-" * sign + "0x0p+0"
    significand = fraction | bool(biased) << fraction_bits
    places = significand.bit_length() - 1
    exponent = max(biased, 1) - bias - fraction_bits + places
    digits = f"{significand << -places % 4:x}"[1:].rstrip("0")
    return f"{'-' * sign}0x1{'.' if digits else ''}{digits}p{exponent:+d}"


def _float_format(type: Instruction) -> tuple[int, int]:
    """The bits of the fraction, and the exponent's bias."""
    width, *encoding = type.operands
    if encoding:
        exponent_bits = _OTHER_EXPONENT_BITS.get(enum_name("FPEncoding", encoding[0]))
    else:
        exponent_bits = _IEEE_EXPONENT_BITS.get(width)
    if exponent_bits is None or width <= exponent_bits:
        raise InvalidModule(f"there is no such {width}-bit float format")
    return width - 1 - exponent_bits, (1 << exponent_bits - 1) - 1


def _floor_log2(value: Fraction) -> int:
    guess = value.numerator.bit_length() - value.denominator.bit_length()
    return guess if Fraction(2) ** guess <= value else guess - 1
