"""Times one contestant's operations, in a process of its own: `measure.py MODULE SCALE`.

A contestant has `to_device`, `to_host` and `wait`, and a function for each operation.
"""

import json
import sys
import time

import numpy as np

contestant, scale = __import__(sys.argv[1]), int(sys.argv[2])
CASES = [
    ("a + b", contestant.add, np.add, 2, 4 * scale << 20),
    ("a.sum()", contestant.total, np.sum, 1, 4 * scale << 20),
    ("cumsum", contestant.cumsum, np.cumsum, 1, 4 * scale << 20),
    ("sort", contestant.sort, np.sort, 1, scale << 20),
    ("a + b, queued", contestant.add, np.add, 2, 1024),
]
SECONDS, QUEUED = 1.0, 200

figures = {}
for name, operation, reference, arity, length in CASES:
    rng, calls = np.random.default_rng(0), QUEUED if "queued" in name else 1
    host = [rng.random(length, np.float32) for _ in range(arity)]
    arrays = list(map(contestant.to_device, host))
    expected = reference(*(each.astype(float) for each in host))
    np.testing.assert_allclose(contestant.to_host(operation(*arrays)), expected, rtol=1e-3)
    times = []
    while sum(times) < SECONDS or len(times) < 2:
        start = time.perf_counter()
        for _ in range(calls):
            operation(*arrays)
        contestant.wait()
        times.append(time.perf_counter() - start)
    figures[f"{name}, {length:,}"] = min(times) / calls
print(json.dumps(figures), flush=True)
