"""Checks the solver against NumPy's solution of the dense system."""

import numpy as np

import spvbuild as spv
from conjugate_gradient import laplacian, solve

HEIGHT, WIDTH = 9, 12


def second_differences(n: int) -> np.ndarray:
    """The matrix of the negative second derivative, on `n` points."""
    return 2 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)


matrix = np.kron(second_differences(HEIGHT), np.eye(WIDTH))
matrix += np.kron(np.eye(HEIGHT), second_differences(WIDTH))
charges = np.random.default_rng(0).normal(size=(HEIGHT, WIDTH)).astype(np.float32)
potential = solve(laplacian, spv.to_device(charges)).numpy()
np.testing.assert_allclose(potential.ravel(), np.linalg.solve(matrix, charges.ravel()), atol=1e-4)
print(f"conjugate gradients on a grid of {HEIGHT} by {WIDTH} agree with NumPy")
