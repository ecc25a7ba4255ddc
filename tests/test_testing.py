"""The helpers for plugin authors fail when they should. The plugin template shows them passing."""

from types import SimpleNamespace

import numpy as np
import pytest

from spvbuild.ir import Op
from spvbuild.plugin import Pass, hookimpl, rule
from spvbuild.rules.notation import x, y
from spvbuild.testing import assert_same_results, prove, run_passes
from tests.support import tools
from tests.support.modules import compute_module
from tests.support.projects import shader


class Swapping:
    def __init__(self, old, new):
        self.old, self.new = old, new

    @hookimpl
    def spvbuild_passes(self):
        return [Pass("swap", self.swap)]

    def swap(self, unit):
        for found in unit.module.functions[0].instructions():
            if found.op == self.old:
                unit.edit.rewrite(found, self.new, *found.operands)
                unit.remark("swapped\none")


def test_text_goes_in_and_comes_out():
    text = compute_module("%a = OpLoad %u32 %at0  %b = OpIAdd %u32 %a %c1  OpStore %at1 %b")
    after = run_passes(text, "swap", plugin=Swapping(Op.IAdd, Op.ISub))
    assert "OpISub" in after and "OpIAdd" not in after and "; swap: swapped\n" in after
    tools.validated(tools.spirv_as(after))


def test_a_wrong_rule_is_not_proved():
    with pytest.raises(AssertionError):
        prove(rule((x | y) - (x & y), x | y))


@pytest.mark.parametrize(
    ("declaration", "argument", "old", "new"),
    [
        ("uint a[];", np.ones(1, np.uint32), Op.IMul, Op.IAdd),
        ("float a[];", np.ones(1, np.float32), Op.FMul, Op.FAdd),
        ("int n; float a[1];", {"n": 0, "a": np.ones(1, np.float32)}, Op.FMul, Op.FAdd),
    ],
)
def test_a_changed_result_is_caught(declaration, argument, old, new):
    source = shader("a[0] *= 3;", f"layout(binding = 0) buffer B {{ {declaration} }};", size=1)
    with pytest.raises(AssertionError, match="the plugin changes"):
        assert_same_results(source, 1, argument, plugin=Swapping(old, new))


def test_a_comparison_that_shows_nothing_fails():
    with pytest.raises(AssertionError, match="as it was"):
        assert_same_results(shader("a[0] = 1;"), 1, np.ones(1, np.uint32), plugin=SimpleNamespace())
