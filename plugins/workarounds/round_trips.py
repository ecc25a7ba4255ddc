"""NVIDIA's driver may miscompile a masked 64-bit integer that is converted to a float and back.

It was seen on an H100 with driver 580, which has other faults in 64-bit integers that it knows to
be small. So both conversions are done in 32 bits wherever the value is known to fit.
"""

from __future__ import annotations

from spvbuild.ir import Editor, Instruction, Op
from spvbuild.ir.types import lanes_of, number_width
from spvbuild.unit import Unit
from spvbuild_plugins.workarounds.magnitudes import Magnitudes

_TO_FLOAT, _TO_INTEGER = (Op.ConvertUToF, Op.ConvertSToF), (Op.ConvertFToU, Op.ConvertFToS)


def run(unit: Unit) -> None:
    for function in unit.module.bodies():
        if conversions := list(filter(_is_long_conversion, function.instructions())):
            magnitudes = Magnitudes(function)
            for found in conversions:
                if max(magnitudes.of(found.operands[0])) < 2 ** (31 + (found.op in _TO_FLOAT)):
                    _convert_in_32_bits(found, unit.edit)


def _is_long_conversion(found: Instruction) -> bool:
    if found.op in _TO_FLOAT:
        return number_width(found.operands[0].type) == 64
    return found.op in _TO_INTEGER and number_width(found.type) == 64


def _convert_in_32_bits(conversion: Instruction, edit: Editor) -> None:
    steps = (
        (Op.UConvert, Op.ConvertUToF)
        if conversion.op in _TO_FLOAT
        else (Op.ConvertFToS, Op.SConvert)
    )
    word = edit.vector_type(edit.int_type(), lanes_of(conversion.type))
    edit.rewrite(
        conversion, steps[1], edit.insert(conversion, steps[0], word, *conversion.operands)
    )
