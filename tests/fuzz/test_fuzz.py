"""A few hundred inputs for each target. tools/fuzz.py is for the long runs."""

import random

import pytest

from spvbuild import ir
from tests.fuzz.targets import TARGETS, survives


@pytest.mark.parametrize("name", TARGETS)
def test_each_input_gives_a_result_or_one_of_our_errors(name, monkeypatch, simulator):
    monkeypatch.setattr(ir, "write", ir.writer.write)  # spirv-val refuses more than we do.
    target, seeds = TARGETS[name]
    choices, seeds, outcomes = random.Random(0), seeds(), set()
    for _ in range(200):
        data = bytearray(choices.choice(seeds))
        data[choices.randrange(len(data))] = choices.choice([*data, choices.randrange(256)])
        outcomes.add(survives(target, bytes(data)))
    assert outcomes == {True, False}
