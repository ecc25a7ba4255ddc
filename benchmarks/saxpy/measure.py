"""Times one contestant, in a process of its own: `measure.py MODULE first|launches`.

A contestant has `prepare(x, y)`, which gives `launch(a)`, `wait()`, `result()` and perhaps
`cases()`.
Each case is another kind of launch: `make(length)` for its arrays, and `launch(arrays, a)`.
"""

import sys
import time

import numpy as np

COUNT, LAUNCHES, ROUNDS = 1024, 1000, 7


def middle(values):
    return sorted(values)[len(values) // 2]


def queued(launch_all, wait):
    """The calling thread's CPU time for a launch, with its share of submitting and waiting."""
    wait()
    start = time.thread_time()
    launch_all()
    wait()
    return (time.thread_time() - start) / LAUNCHES


def waited(launch, wait):
    start = time.perf_counter()
    for step in range(200):
        launch(step * 1e-6)
        wait()
    return (time.perf_counter() - start) / 200


def each_step(launch):
    def launch_all():
        for step in range(LAUNCHES):
            launch(step * 1e-6)

    return launch_all


def on_each(launch, arguments):
    def launch_all():
        for step, each in enumerate(arguments):
            launch(each, step * 1e-6)

    return launch_all


x = np.arange(COUNT, dtype=np.float32)
contestant = __import__(sys.argv[1])
launch, wait, result, *others = contestant.prepare(x, np.ones(COUNT, np.float32))
launch(2.0)
wait()
first = result()
figures = {"first": time.time()}
assert (first == 2 * x + 1).all()
if sys.argv[2] == "launches":
    cases, sizes = others[0]() if others else {}, range(COUNT // 2, COUNT // 2 + LAUNCHES)
    times = {name: [] for name in ("queued", *cases)}
    for _ in range(ROUNDS):  # Interleaved, so that noise affects all alike.
        times["queued"].append(queued(each_step(launch), wait))
        for name, (make, launch_on) in cases.items():
            # There are more sizes than our caches hold, so each is new again in the next round.
            times[name].append(queued(on_each(launch_on, list(map(make, sizes))), wait))
    figures |= {name: middle(found) for name, found in times.items()}
    figures["waited"] = middle([waited(launch, wait) for _ in range(ROUNDS)])
    total = 2 + 1e-6 * ROUNDS * (sum(range(LAUNCHES)) + sum(range(200)))
    np.testing.assert_allclose(result(), total * x + 1, rtol=1e-2)
print(str(figures).replace("'", '"'), flush=True)
