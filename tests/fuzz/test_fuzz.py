"""A few inputs for each target. tools/fuzz.py is for the long runs."""

import random

import pytest

from tests.fuzz.targets import TARGETS, survives


@pytest.mark.parametrize("name", sorted(TARGETS.keys() - {"python"}))
def test_each_input_gives_a_result_or_one_of_our_errors(name):
    target, seeds = TARGETS[name]
    choices, seeds, outcomes = random.Random(0), seeds(), set()
    for _ in range(200):
        data = bytearray(choices.choice(seeds))
        data[choices.randrange(len(data))] = choices.choice([*data, choices.randrange(256)])
        outcomes.add(survives(target, bytes(data)))
    assert outcomes == {True, False}


def test_each_python_source_gives_valid_modules_or_one_error_with_a_line():
    target, _ = TARGETS["python"]
    outcomes = [survives(target, random.Random(seed).randbytes(300)) for seed in range(60)]
    assert min(outcomes.count(True), outcomes.count(False)) >= 15
