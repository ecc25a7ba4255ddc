"""Times one contestant, in a process of its own: `measure.py PACKAGE`."""

import json
import sys
import time
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[2]))


def ours():
    from benchmarks.reuse.ours import kernels
    from benchmarks.six.ours import preparer

    return preparer(kernels(fastmath=False))


def like_taichi():
    from benchmarks.reuse.like_taichi import preparer

    return preparer(__import__(sys.argv[1]))


def numba_vulkan():
    from benchmarks.reuse.with_numba_vulkan import prepare

    return prepare


def main():
    from benchmarks.reuse.cases import CASES

    prepare = {"spvbuild": ours, "numba_vulkan": numba_vulkan}.get(sys.argv[1], like_taichi)()
    figures = {}
    for case in CASES:
        grid, arguments, expected = case()
        run, result = prepare(case.__name__, grid, arguments)
        run()
        np.testing.assert_allclose(result(), expected, rtol=1e-3, atol=1e-2)
        figures[case.__name__] = min_times({"": run}, 7)[""]
    print(json.dumps(figures), flush=True)


def min_times(actions, rounds):
    """Each action's minimum wall-clock time, and minimum CPU time over all threads."""
    times = {name: [] for name in actions}
    for _ in range(rounds):
        for name, action in actions.items():
            clock, processor = time.perf_counter(), time.process_time()
            action()
            times[name].append((time.perf_counter() - clock, time.process_time() - processor))
    return {name: np.min(found, axis=0).tolist() for name, found in times.items()}


if __name__ == "__main__":
    main()
