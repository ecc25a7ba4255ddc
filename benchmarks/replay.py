"""What replaying 100 recorded launches costs the calling thread, against making them."""

import time

import numpy as np

import spvbuild as spv
from benchmarks.common import print_table, side_by_side

COUNT, LAUNCHES, REPEATS = 1024, 100, 10


def cpu_time(action, waits):
    """The CPU time of one call, with its share of submitting and waiting."""

    def timed():
        start = time.thread_time()
        for _ in range(REPEATS):
            action()
            if waits:
                spv.synchronize()
        spv.synchronize()
        return (time.thread_time() - start) / REPEATS

    return timed


def measure(label, outputs):
    saxpy = spv.load("bench_kernels", "saxpy")[COUNT]
    x, ys = spv.to_device(np.ones(COUNT, np.float32)), [spv.zeros(COUNT) for _ in range(outputs)]
    targets = ys * (LAUNCHES // outputs)

    def make():
        for y in targets:
            saxpy(x, y, 1.0)

    with spv.record() as steps:
        make()
    steps.run()
    assert (ys[-1].numpy() == LAUNCHES // outputs).all()
    actions = {(a, waits): cpu_time(a, waits) for waits in (False, True) for a in (make, steps.run)}
    times = side_by_side(actions | {"device": lambda: spv.device_time(steps.run)}, 21)
    row = [label]
    for waits in (False, True):
        made, replayed = times[make, waits], times[steps.run, waits]
        row.append(f"{replayed * 1e6:.1f} µs against {made * 1e6:.0f} µs ({replayed / made:.3f})")
    return [*row, f"{times['device'] * 1e3:.1f} ms"]


def main():
    rows = [measure(f"{count} output{'s' * (count > 1)}", count) for count in (1, 4, LAUNCHES)]
    print_table(["100 launches on", "Queued", "With a wait after each", "On the device"], rows)
