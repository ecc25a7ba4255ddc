"""Gravity among all pairs of bodies, each of which is a struct."""

import math
from typing import Annotated

import numpy as np

import spvbuild as spv
from spvbuild import Array, Vec3, f32

BODY = np.dtype([("position", f32, 3), ("mass", f32), ("velocity", f32, 3)])
Bodies = Array[Annotated[np.void, BODY]]
SOFTENING = 0.05


@spv.kernel(fastmath=True)
def step(before: Bodies, after: Bodies, dt: float) -> None:
    """Advances one body by `dt`."""
    i = spv.global_id.x
    position = before[i]["position"]
    pull = Vec3[f32](0)
    for other in before:
        apart = other["position"] - position
        inverse = 1 / math.sqrt(apart.dot(apart) + SOFTENING**2)
        pull += apart * (other["mass"] * inverse**3)
    velocity = before[i]["velocity"] + pull * dt
    after[i] = (position + velocity * dt, before[i]["mass"], velocity)


def simulate(bodies: spv.DeviceArray, dt: float, steps: int) -> spv.DeviceArray:
    """The bodies after `steps` steps. Nothing waits for the launches until the result is read."""
    now, spare = bodies.copy(), bodies.copy()
    for _ in range(steps):
        step[len(now)](now, spare, dt)
        now, spare = spare, now
    return now
