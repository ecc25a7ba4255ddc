"""Times one contestant's gradients, in a process of its own: `measure.py MODULE`.

A contestant's `prepare(name, inputs, shape)` gives `forward()`, `both()` and `gradients()`. The
first two wait, and `both` gives the gradient of the output's sum for every float input.
"""

import json
import sys
import time

import numpy as np

RANDOM, SECONDS = np.random.default_rng(0), 1.0


def floats(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


N = 1 << 21
CASES = {
    "multiply, 2M": ("multiply", [floats(N), floats(N)], (N,)),
    "activation, 2M": ("activation", [floats(N)], (N,)),
    "linear stencil, 1024 x 1024": ("diffusion", [floats(1026, 1026)], (1024, 1024)),
    "nonlinear stencil, 1024 x 1024": ("stencil", [floats(1026, 1026)], (1024, 1024)),
    "gather, 2M": ("gather", [floats(N // 8), RANDOM.integers(0, N // 8, N, np.int32)], (N,)),
    "product, 256": ("product", [floats(256, 256), floats(256, 256)], (256, 256)),
    "n-body, 2048": ("n_body", [floats(2048, 3)], (2048,)),
    "(np.tanh(a) * b).sum(), 2M": ("operations", [floats(N), floats(N)], ()),
}

contestant, figures = __import__(sys.argv[1]), {}
for label, case in CASES.items():
    if not (prepared := contestant.prepare(*case)):
        continue
    *actions, gradients = prepared
    times = [[], []]
    for action in actions * 2:
        action()
    while sum(map(sum, times)) < SECONDS or len(times[0]) < 3:
        for action, found in zip(actions, times, strict=True):
            start = time.perf_counter()
            action()
            found.append(time.perf_counter() - start)
    sample = np.concatenate([each.ravel()[:: each.size // 50] for each in gradients()])
    figures[label] = *map(min, times), sample.tolist()
print(json.dumps(figures), flush=True)
