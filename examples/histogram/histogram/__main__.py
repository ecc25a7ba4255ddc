"""Checks the histogram against NumPy."""

import numpy as np

from histogram import histogram

data = np.random.default_rng(0).binomial(255, 0.4, 300_007).astype(np.uint8)
counts = histogram(data)
np.testing.assert_array_equal(counts, np.bincount(data, minlength=256))
print(f"the commonest of {len(data):,} bytes is {counts.argmax()}; the counts agree with NumPy")
