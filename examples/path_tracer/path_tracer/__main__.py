"""Writes path_tracer.png, after checking pixels against the same methods run by NumPy.

Usage: python -m path_tracer [SIZE [SAMPLES]]
"""

import sys
from dataclasses import astuple

import numpy as np
from PIL import Image

import spvbuild as spv
from path_tracer import QUADS, SPHERES, Scene

arrays = (np.array(list(map(astuple, each)), spv.dtype(type(each[0]))) for each in (SPHERES, QUADS))
scene = Scene(*map(spv.to_device, arrays))

scene.render[8, 8](small := np.zeros((8, 8, 3), np.float32), 4)
with np.errstate(all="ignore"):  # A ray may be parallel to a wall.
    expected = [Scene(SPHERES, QUADS).pixel(x, y, 8, 4, 0) for y, x in np.ndindex(8, 8)]
is_close = np.isclose(small.reshape(-1, 3), expected, rtol=1e-3).all(1)
assert is_close.mean() > 0.9 and small.any()  # Rounding can send a path another way at an edge.

size, samples = (*map(int, sys.argv[1:]), *(400, 256)[len(sys.argv) - 1 :])
scene.render[size, size](image := np.zeros((size, size, 3), np.float32), samples)
Image.fromarray((image.clip(0, 1) ** (1 / 2.2) * 255).astype(np.uint8)).save("path_tracer.png")
print("wrote path_tracer.png; the pixels agree with NumPy")
