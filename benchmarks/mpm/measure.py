"""Times one contestant's steps in 2D and 3D, in a process of its own: `measure.py CONTESTANT`.

A contestant has `prepare(cells, x, v, C, F)`, which gives `run(steps)` and `positions()`.
"""

import json
import sys
import timeit

import numpy as np

CASES = {"2D": (2, 128, 32_768), "3D": (3, 32, 16_384)}
"""The dimensions, the cells along each, and the particles."""
STEPS = 5

if sys.argv[1] == "spvbuild":
    from ours import prepare
else:
    from like_taichi import preparer

    prepare = preparer(__import__(sys.argv[1]))

figures = {}
for name, (d, cells, count) in CASES.items():
    rng = np.random.default_rng(d)
    x = rng.uniform(0.3, 0.7, (count, d))
    strain = np.eye(d) + rng.normal(0, 0.02, (count, d, d))
    start = x, np.sin(9 * x[:, ::-1]), np.zeros((count, d, d)), strain
    run, positions = prepare(cells, *(each.astype(np.float32, order="C") for each in start))
    run(STEPS)
    moved = positions() - x.astype(np.float32)
    seconds = min(timeit.repeat(lambda: run(STEPS), number=1, repeat=15)) / STEPS  # noqa: B023
    figures[name] = seconds, moved[:200].tolist()
print(json.dumps(figures), flush=True)
