"""Checks sums and prefix sums against NumPy."""

import numpy as np

import spvbuild as spv
from scan import prefix_sum, total

for dtype in (np.int32, np.float32):
    for length in (0, 1, 70, 40_001):
        values = np.random.default_rng(length).integers(-9, 10, length).astype(dtype)
        on_device = spv.to_device(values)
        assert total(on_device) == values.sum()
        np.testing.assert_array_equal(prefix_sum(on_device).numpy(), values.cumsum())
print("sums and prefix sums of up to 40,001 values agree with NumPy")
