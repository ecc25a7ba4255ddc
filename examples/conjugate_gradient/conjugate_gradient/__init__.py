"""Solves Poisson's equation on a grid by conjugate gradients, wholly on the device.

The matrix is a kernel, and the rest is array arithmetic. The scalars stay on the device too, so an
iteration never waits, and can be recorded once and replayed.
"""

from collections.abc import Callable

import numpy as np

import spvbuild as spv
from spvbuild import Array2D, DeviceArray, f32

ITERATIONS_PER_CHECK = 8


@spv.kernel
def five_point_stencil(u: Array2D[f32], out: Array2D[f32]) -> None:
    """The negative Laplacian of `u`, which is zero outside the grid."""
    x, y = spv.global_id.xy
    height, width = u.shape
    across = (u[y, x - 1] if x > 0 else 0) + (u[y, x + 1] if x + 1 < width else 0)
    down = (u[y - 1, x] if y > 0 else 0) + (u[y + 1, x] if y + 1 < height else 0)
    out[y, x] = 4 * u[y, x] - across - down


def laplacian(u: DeviceArray) -> DeviceArray:
    """The product of Poisson's matrix and a grid."""
    out = np.empty_like(u)
    five_point_stencil[u.shape[::-1]](u, out)
    return out


def ratio(a: DeviceArray, b: DeviceArray) -> DeviceArray:
    """`a / b`, or 0 once the solution is exact and both are 0."""
    return np.where(b > 0, a / b, 0)


def solve(
    multiply: Callable[[DeviceArray], DeviceArray], b: DeviceArray, tolerance: float = 1e-6
) -> DeviceArray:
    """The `x` for which `multiply(x)` is `b`, for a symmetric, positive definite matrix."""
    x, residual, direction = np.zeros_like(b), b.copy(), b.copy()
    error = (residual * residual).sum()
    goal = tolerance**2 * float(error)
    with spv.record() as iteration:
        product = multiply(direction)
        step = ratio(error, (direction * product).sum())
        x += step * direction
        residual -= step * product
        new_error = (residual * residual).sum()
        direction *= ratio(new_error, error)
        direction += residual
        error[...] = new_error
    for _ in range(b.size):
        if float(error) <= goal:  # The only wait.
            return x
        for _ in range(ITERATIONS_PER_CHECK):
            iteration.run()
    raise ArithmeticError("conjugate gradients did not converge")
