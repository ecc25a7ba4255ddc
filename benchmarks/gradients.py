"""Forward and backward together, against the forward alone and against Taichi; a tape's memory."""

import subprocess
from importlib.util import find_spec

import numpy as np

from benchmarks.common import FOLDER, print_table
from benchmarks.processes import in_own_process


def main():
    script = FOLDER / "tapes/measure.py"
    ours, theirs = in_own_process(script, "ours"), {}
    try:
        theirs = in_own_process(script, "with_taichi") if find_spec("taichi") else {}
    except (SystemExit, subprocess.TimeoutExpired) as error:
        print(f"Taichi failed: {str(error).strip().splitlines()[-1][:200]}")
    rows = []
    for name, (forward, both, sample) in ours.items():
        rows.append([name, f"{1e3 * forward:.2f}", f"{1e3 * both:.2f}", f"{both / forward:.1f}"])
        if name in theirs:
            np.testing.assert_allclose(theirs[name][2], sample, rtol=2e-3, atol=2e-3)
        rows[-1] += [f"{1e3 * s:.2f}" for s in theirs[name][:2]] if name in theirs else ["", ""]
    print_table(["ms", "Forward", "With backward", "Ratio", "Taichi", "With backward"], rows)
    memory = in_own_process(FOLDER / "tapes/memory.py")
    print_table(
        ["A tape's device memory, in arrays", "10 steps", "100 steps"],
        [[k, *v] for k, v in memory.items()],
    )
