"""A few sources from the grammar. python_sources.py itself is for the long runs."""

import pytest

from tests.fuzz.python_sources import outcome, source_from


@pytest.mark.filterwarnings("ignore:.*out of bounds whenever")
def test_each_gives_valid_modules_or_one_error_with_a_line():
    outcomes = [outcome(source_from(seed)) for seed in range(60)]
    assert min(outcomes.count("built"), outcomes.count("refused")) >= 15
