"""AMD's compiler takes every module of the examples and the benchmarks."""

import json
import sys

import pytest

from tests.support import tools

NOT_ON_THIS_CARD = {"cooperativeMatrix", "shaderBufferFloat32AtomicAdd"}


@pytest.mark.parametrize(("group", "least"), [("examples", 20), ("benchmarks", 130)])
def test_it_compiles_each_with_no_spills_and_no_scratch(group, least):
    found = json.loads(tools.run(sys.executable, "-m", "tests.support.amd", group, cwd=tools.ROOT))
    assert len(found) >= least
    for kernel, modules in found.items():
        refused = [figures["lacks"] for figures in modules.values() if "lacks" in figures]
        assert all(lacks and set(lacks) <= NOT_ON_THIS_CARD for lacks in refused), kernel
        assert len(refused) < len(modules) or kernel == "by_hand.sum", kernel
        for name, figures in modules.items():
            if "lacks" not in figures:
                assert figures["Instructions"] > 0, (kernel, name)
                assert figures["Spilled VGPRs"] == figures["Scratch size"] == 0, (kernel, name)
