"""Checks the search against NumPy's distances between all pairs."""

import numpy as np

import spvbuild as spv
from neighbours import neighbours

COUNT, RADIUS = 1000, 1 / 32

points = np.random.default_rng(0).random((COUNT, 2), np.float32)
found, nearest = neighbours(spv.to_device(points), RADIUS)

squared = ((points[:, None] - points) ** 2).sum(axis=2)
np.fill_diagonal(squared, np.inf)
expected = (squared < RADIUS**2).sum(axis=1)
np.testing.assert_array_equal(found.numpy(), expected)
np.testing.assert_array_equal(nearest.numpy(), np.where(expected, squared.argmin(axis=1), -1))
print(f"the {expected.sum():,} neighbours of {COUNT:,} particles agree with NumPy")
