import random

import pytest

from spvbuild import ir
from spvbuild.ir.cfg import postorder
from tests.support.modules import compute_module


@pytest.mark.parametrize("seed", range(20))
def test_a_block_dominates_what_cannot_be_reached_without_it(seed):
    choices, count = random.Random(seed), 16
    code = "OpBranch %b0"
    for number in range(count):
        a, b = number + 1, choices.randint(number + 1, count)
        code += " %b{} = OpLabel OpBranchConditional %true %b{} %b{}".format(
            number, *choices.sample([choices.choice([a, a, min(a + 1, count)]), b], 2)
        )
    (function,) = ir.assemble(compute_module(f"{code} %b{count} = OpLabel")).functions
    cfg = ir.ControlFlowGraph(function)
    for above in cfg.order:
        reached = postorder(function.entry, lambda b, cut=above: b.successors() * (b is not cut))
        for below in cfg.order:
            assert cfg.dominates(above, below) == (below is above or below not in reached)
