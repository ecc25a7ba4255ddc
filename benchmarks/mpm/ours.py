"""The example, as it is."""

import sys
from pathlib import Path

import spvbuild as spv

sys.path.insert(0, str(Path(__file__).parents[2] / "examples/material_point"))
from material_point import STEP


def prepare(cells, *start):
    state, d = [spv.to_device(each) for each in start], start[0].shape[1]
    grid = spv.zeros((cells,) * d + (d + 1,))

    def run(steps):
        for _ in range(steps):
            STEP[d](*state, grid)
        spv.synchronize()

    return run, state[0].numpy
