import numpy as np
import pytest
import spvbuild as spv
from spvbuild import Array, f32, u32
from spvbuild.testing import assert_same_results, prove, run_passes

import my_plugin


@spv.kernel
def quarter(a: Array[f32]) -> None:
    a[spv.global_id.x] /= 4.0


@spv.kernel
def third(a: Array[f32]) -> None:
    a[spv.global_id.x] /= 3.0


@spv.kernel
def differing_bits(a: Array[u32], b: Array[u32]) -> None:
    i = spv.global_id.x
    x, y = a[i], b[i]
    a[i] = (x | y) - (x & y)


def test_only_an_exact_reciprocal_is_used():
    assert "OpFDiv" not in run_passes(quarter, "normalize", "my-plugin", plugin=my_plugin)
    assert "OpFDiv" in run_passes(third, "normalize", "my-plugin", plugin=my_plugin)


def test_the_rule_applies():
    text = run_passes(differing_bits, "normalize", "folding", plugin=my_plugin)
    assert "OpBitwiseXor" in text and "OpBitwiseOr" not in text


@pytest.mark.parametrize("rule", my_plugin.RULES, ids=str)
def test_each_rule_is_proved(rule):
    prove(rule)


def test_results_stay_the_same():
    random = np.random.default_rng(0)
    assert_same_results(quarter, 100, random.random(100, np.float32), plugin=my_plugin)
    a, b = random.integers(1 << 32, size=(2, 100), dtype=np.uint32)
    assert_same_results(differing_bits, 100, a, b, plugin=my_plugin)
