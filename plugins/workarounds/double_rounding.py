"""Mesa 22.3 converts f64 to f16 by way of f32, so it rounds twice even under `RoundingModeRTE`.

Few GPUs have an instruction for that conversion, so the pass is for Python kernels on any driver.
"""

from __future__ import annotations

from spvbuild.ir import Op
from spvbuild.ir.types import number_width
from spvbuild.unit import Unit
from spvbuild_plugins.workarounds.narrowing import round_first


def run(unit: Unit) -> None:
    for function in unit.module.bodies():
        for found in function.instructions():
            is_to_half = found.op == Op.FConvert and number_width(found.type) == 16
            if is_to_half and number_width(found.operands[0].type) == 64:
                round_first(found, unit.edit)
