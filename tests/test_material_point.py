"""The material-point example, against the same method on whole NumPy arrays."""

import importlib

import numpy as np
import pytest

import spvbuild as spv
from tests.support import tools


def step_in_numpy(example, x, v, affine, strain, n):
    d, dt = x.shape[1], example.DT
    strain = (np.eye(d) + dt * affine) @ strain
    u, _, vh = np.linalg.svd(strain)
    volume = np.linalg.det(strain)[:, None, None]
    stress = 2 * example.MU * (strain - u @ vh) @ strain.mT
    stress += example.LAMBDA * volume * (volume - 1) * np.eye(d)
    nodes = np.indices((n,) * d).reshape(d, -1).T
    ways = nodes[None] / n - x[:, None]
    r = abs(ways * n)
    weights = np.where(r < 0.5, 0.75 - r**2, 0.5 * np.maximum(1.5 - r, 0) ** 2).prod(2)
    momenta = v[:, None] + ways @ (affine - 4 * n * n * dt * stress).mT
    speeds = np.einsum("pg,pgi->gi", weights, momenta) / np.maximum(weights.sum(0), 1e-20)[:, None]
    speeds[:, 1] -= dt * example.GRAVITY
    speeds[(nodes < example.WALL) & (speeds < 0) | (nodes >= n - example.WALL) & (speeds > 0)] = 0
    v = weights @ speeds
    return x + dt * v, v, 4 * n * n * np.einsum("pg,gi,pgj->pij", weights, speeds, ways), strain


@pytest.mark.parametrize("d", [2, 3])
def test_it_agrees_with_numpy(monkeypatch, d):
    monkeypatch.syspath_prepend(tools.ROOT / "examples/material_point")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    example, rng, n = importlib.import_module("material_point"), np.random.default_rng(d), 10
    x, v = rng.uniform(0.2, 0.75, (60, d)), rng.normal(size=(60, d))
    expected = x, v, np.zeros((60, d, d)), np.eye(d) + rng.normal(0, 0.05, (60, d, d))
    state = [spv.to_device(each.astype(np.float32)) for each in expected]
    grid = spv.zeros((n,) * d + (d + 1,))
    for _ in range(4):
        example.STEP[d](*state, grid)
        expected = step_in_numpy(example, *expected, n)
    for found, wanted in zip(state, expected, strict=True):
        np.testing.assert_allclose(found.numpy(), wanted, atol=2e-5 * abs(wanted).max())
