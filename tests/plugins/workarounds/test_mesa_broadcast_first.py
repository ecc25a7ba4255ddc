"""A broadcast of a computed float from the first lane, which aborts Mesa 22.3 without the pass."""

import numpy as np
import pytest

from spvbuild import ir
from spvbuild.plugin import Unit
from spvbuild_plugins.workarounds.mesa import broadcast_first
from tests.support import tools
from tests.support.modules import kernel_from, opcodes
from tests.support.projects import shader

DECLARATIONS = """#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(binding = 0) buffer A { ivec2 a[]; };"""


@pytest.mark.parametrize(
    "first",
    [
        "subgroupBroadcastFirst(x)",
        "subgroupBroadcastFirst(double(x))",
        "subgroupBroadcastFirst(vec2(0, x)).y",
        "uintBitsToFloat(subgroupBroadcastFirst(floatBitsToUint(x)))",
    ],
)
def test_every_active_lane_gets_the_first_ones_float(first):
    code = f"float x = i * 0.5; if (i % 8 > 2) a[i] = ivec2({first} * 2, subgroupMin(i));"
    module, a = tools.glslc(shader(code, DECLARATIONS)), np.zeros((64, 2), "i4")
    broadcast_first.run(unit := Unit(ir.read(module)))
    assert "GroupNonUniformBroadcastFirst" not in opcodes(unit)
    kernel_from(ir.write(unit.module))[64](a)
    found, lowest = a[np.arange(64) % 8 > 2].T
    assert found.tolist() == lowest.tolist() and lowest.min() == 3
