"""Finds the stiffness along a string, and its damping, from the way that it moves."""

import numpy as np

import spvbuild as spv
from spvbuild import Array, f32

POINTS, STEPS, DT = 64, 120, 0.5
KNOTS = 9
"""The stiffness is linear between this many values. The last parameter is the damping."""
SAMPLED = 10
"""The string's shape is observed after every so many steps."""


@spv.kernel(differentiable=True)
def accelerate(height: Array[f32], speed: Array[f32], parameters: Array[f32]):
    i = spv.global_id.x + 1  # Both ends are fixed.
    along = f32(i) * (KNOTS - 1) / (POINTS - 1)
    knot = int(along)
    stiffness = parameters[knot] + (along - f32(knot)) * (parameters[knot + 1] - parameters[knot])
    bend = height[i - 1] - 2 * height[i] + height[i + 1]
    speed[i] += DT * (stiffness * bend - 0.02 * parameters[KNOTS] * speed[i])


def simulate(parameters):
    """The shapes of a plucked string as time passes. Its state is updated in place."""
    x = np.linspace(0, 1, POINTS, dtype=f32)
    height = spv.to_device(np.exp(-(((x - 0.35) / 0.1) ** 2)))
    speed, shapes = spv.zeros(POINTS), spv.empty((STEPS // SAMPLED, POINTS))
    for step in range(STEPS):
        accelerate[POINTS - 2](height, speed, parameters)
        height += DT * speed
        if step % SAMPLED == SAMPLED - 1:
            shapes[step // SAMPLED] = height
    return shapes


def loss_and_gradient(parameters, observed):
    """The mean squared error of a simulation, and its gradient."""
    parameters = spv.to_device(parameters.astype(f32))
    with spv.Tape() as tape:
        loss = ((simulate(parameters) - observed) ** 2).mean()
    return float(loss), tape.gradient(loss, parameters).numpy()


def fit(observed, iterations, rate=0.04):
    """Adam's descent from a uniform string. Returns the parameters, and each iteration's loss."""
    parameters, mean, square, losses = np.ones(KNOTS + 1), 0, 0, []
    for count in range(1, iterations + 1):
        loss, gradient = loss_and_gradient(parameters, observed)
        mean, square = 0.8 * mean + 0.2 * gradient, 0.99 * square + 0.01 * gradient**2
        parameters -= rate * mean / (1 - 0.8**count) / (np.sqrt(square / (1 - 0.99**count)) + 1e-12)
        losses.append(loss)
    return parameters, losses
