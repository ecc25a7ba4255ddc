import numpy as np
import pytest
import spvbuild as spv

from my_project import scaled_sum


def test_it_agrees_with_numpy():
    x, y = np.random.default_rng(0).random((2, 1000), np.float32)
    np.testing.assert_allclose(scaled_sum(2.0, x, y), 2 * x + y, rtol=1e-6)


def test_a_short_input_raises():
    with pytest.raises(spv.OutOfBounds):
        scaled_sum(2.0, [1, 2], [1, 2, 3])
