"""Times one contestant, in a process of its own: `measure.py MODULE first|launches`.

A contestant has `prepare(x, y)`, which gives `launch(a)`, `wait()` and `result()`.
"""

import sys
import time

import numpy as np

COUNT = 1024


def middle(values):
    return sorted(values)[len(values) // 2]


def queued(launch, wait):
    """The calling thread's CPU time for a launch, with its share of submitting and waiting."""
    start = time.thread_time()
    for step in range(1000):
        launch(step * 1e-6)
    wait()
    return (time.thread_time() - start) / 1000


def waited(launch, wait):
    start = time.perf_counter()
    for step in range(200):
        launch(step * 1e-6)
        wait()
    return (time.perf_counter() - start) / 200


x = np.arange(COUNT, dtype=np.float32)
launch, wait, result = __import__(sys.argv[1]).prepare(x, np.ones(COUNT, np.float32))
launch(2.0)
wait()
first = result()
figures = {"first": time.time()}
assert (first == 2 * x + 1).all()
if sys.argv[2] == "launches":
    figures["queued"] = middle([queued(launch, wait) for _ in range(7)])
    figures["waited"] = middle([waited(launch, wait) for _ in range(15)])
    total = 2 + 1e-6 * (7 * sum(range(1000)) + 15 * sum(range(200)))
    np.testing.assert_allclose(result(), total * x + 1, rtol=1e-2)
print(str(figures).replace("'", '"'), flush=True)
