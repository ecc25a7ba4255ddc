"""Bounds of cooperative matrices, as assembly, since Debian 12's tools predate them."""

import pytest

from spvbuild.artifact.conditions import evaluate
from spvbuild.builder.pipeline import run_passes
from spvbuild.plugin import Unit
from tests.support.modules import compute_module, opcodes, parse, registry

DECLARATIONS = """%Matrix = OpTypeCooperativeMatrixKHR %u32 %c3 %c4 %c8 %c2
    %first = OpSpecConstant %u32 0  %stride = OpSpecConstant %u32 0"""
CODE = """%p = OpAccessChain %to_u32 %buffer %c0 %first
    %m = OpCooperativeMatrixLoadKHR %Matrix %p {0} %stride
    OpCooperativeMatrixStoreKHR %p %m {0} %stride"""
IDS = "OpDecorate %first SpecId 0  OpDecorate %stride SpecId 1"


@pytest.mark.parametrize(
    ("layout", "first", "stride", "needs"),
    [("%c0", 0, 8, 32), ("%c0", 5, 10, 43), ("%c1", 5, 10, 79), ("%c0", 0, 0x55555556, 1 << 32)],
)
def test_a_four_by_eight_matrix_needs_its_whole_span(layout, first, stride, needs):
    unit = Unit(parse(compute_module(CODE.format(layout), DECLARATIONS, IDS)))
    run_passes(unit, registry().only(["normalize", "bounds"]))
    ((condition, unchecked),) = unit.alternatives

    def holds(length):
        return evaluate(
            condition, lambda v: length if v.kind == "length" else (first, stride)[v.place[0]]
        )

    assert not holds(min(needs, 1 << 31) - 1) and (needs >> 31 or holds(needs))
    assert opcodes(unit).count("SelectionMerge") == 3 and "SelectionMerge" not in opcodes(unchecked)
