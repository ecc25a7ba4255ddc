"""Checks a few steps of the simulation against NumPy."""

import numpy as np

import spvbuild as spv
from n_body import BODY, SOFTENING, simulate

COUNT, DT, STEPS = 300, 0.01, 5
bodies = np.zeros(COUNT, BODY)
bodies["position"] = np.random.default_rng(0).normal(size=(COUNT, 3))
bodies["mass"] = np.linspace(0.5, 1.5, COUNT) / COUNT
found = simulate(spv.to_device(bodies), DT, STEPS).numpy()

position, velocity = bodies["position"].astype(float), np.zeros((COUNT, 3))
for _ in range(STEPS):
    apart = position[None] - position[:, None]
    strength = bodies["mass"] / ((apart**2).sum(2) + SOFTENING**2) ** 1.5
    velocity += (apart * strength[..., None]).sum(1) * DT
    position += velocity * DT
np.testing.assert_allclose(found["position"], position, atol=1e-5)
np.testing.assert_allclose(found["velocity"], velocity, atol=1e-5)
print(f"{STEPS} steps of {COUNT} bodies agree with NumPy")
