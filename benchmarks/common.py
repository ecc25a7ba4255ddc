"""How the benchmarks time things and show them."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

FOLDER = Path(__file__).parent


def install_kernels():
    options = ["--quiet", "--no-build-isolation", "--force-reinstall"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, FOLDER / "kernels"], check=True
    )


def side_by_side(actions, rounds):
    """The median seconds of each action. Runs are interleaved, so noise affects all alike.

    An action that returns a float has timed itself.
    """
    times = {name: [] for name in actions}
    for _ in range(rounds + 1):
        for name, action in actions.items():
            start = time.perf_counter()
            own = action()
            times[name].append(own if isinstance(own, float) else time.perf_counter() - start)
    return {name: statistics.median(found[1:]) for name, found in times.items()}


def print_table(headings, rows):
    for row in [headings, ["---"] * len(headings), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
