"""Checks the product against NumPy, and that it runs with no bounds checks."""

import numpy as np

from matrix_product import multiply, product

random = np.random.default_rng(0)
a, b = random.random((75, 130), np.float32), random.random((130, 61), np.float32)
c = product(a, b)
np.testing.assert_allclose(c, a @ b, rtol=1e-5)
assert not multiply[61, 75].plan(a, b, c).checked
print(f"{a.shape} by {b.shape}, with no checks on the device: the results agree with NumPy")
