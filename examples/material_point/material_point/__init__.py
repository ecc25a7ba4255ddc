"""Elastic solids in 2D and 3D, by the moving least squares material point method."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import spvbuild as spv
from spvbuild import Array, Array2D, Array3D, Mat2, Mat3, Vec2, Vec3, Vec4, f32, i32

DT, GRAVITY, MU, LAMBDA, WALL = 2e-4, 9.8, 60.0, 60.0, 3


def simulator(d: int, Vec: Any, Mat: Any, Grid: Any) -> Callable[..., None]:
    """Makes `step(x, v, C, F, grid)` for `d` dimensions. A node holds momentum, then mass."""
    offsets, down = tuple(np.ndindex(*[3] * d)), -np.eye(d)[1]

    def stencil(x: Any, offset: Any) -> tuple[Any, Any, Any]:
        """A node near the point `x`, in cells: its index, its weight and the way to it."""
        corner = i32(x - 0.5)
        f = x - corner
        splines = np.array([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2])
        weight = math.prod(splines[k, axis] for axis, k in enumerate(offset))
        return tuple(corner + np.array(offset)), weight, np.array(offset) - f

    @spv.kernel(fastmath=True)
    def scatter(x: Array[Vec], v: Array[Vec], C: Array[Mat], F: Array[Mat], grid: Grid) -> None:
        p, n = spv.global_id.x, len(grid)
        F[p] = strain = (np.eye(d) + DT * C[p]) @ F[p]
        (U, _, Vh), J = np.linalg.svd(strain), np.linalg.det(strain)
        stress = 2 * MU * (strain - U @ Vh) @ strain.T + LAMBDA * J * (J - 1) * np.eye(d)
        affine, at, velocity = C[p] / n - 4 * DT * n * stress, x[p] * n, v[p]
        for offset in offsets:
            node, weight, way = stencil(at, offset)
            grid[node] += weight * np.array([*(velocity + affine @ way), 1])

    @spv.kernel(fastmath=True)
    def collide(grid: Grid) -> None:
        node = spv.global_id.xyz[:d][::-1]
        momentum, mass = grid[tuple(node)][:d], grid[tuple(node)][d]
        v = momentum / max(mass, 1e-20) + DT * GRAVITY * down
        is_blocked = (node < WALL) & (v < 0) | (node >= len(grid) - WALL) & (v > 0)
        grid[tuple(node)][:d] = np.where(is_blocked, 0, v)

    @spv.kernel(fastmath=True)
    def gather(x: Array[Vec], v: Array[Vec], C: Array[Mat], grid: Grid) -> None:
        p, n = spv.global_id.x, len(grid)
        velocity, gradient = np.zeros(d), np.zeros((d, d))
        for offset in offsets:
            node, weight, way = stencil(x[p] * n, offset)
            velocity += weight * grid[node][:d]
            gradient += np.outer(weight * grid[node][:d], way)
        x[p], v[p], C[p] = x[p] + DT * velocity, velocity, 4 * n * gradient

    def step(x: Any, v: Any, C: Any, F: Any, grid: Any) -> None:
        grid[...] = 0
        scatter[len(x)](x, v, C, F, grid)
        collide[grid.shape[:d]](grid)
        gather[len(x)](x, v, C, grid)

    return step


STEP = {2: simulator(2, Vec2[f32], Mat2[f32], Array2D[Vec3[f32]])}
STEP[3] = simulator(3, Vec3[f32], Mat3[f32], Array3D[Vec4[f32]])
