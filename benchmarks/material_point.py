"""The material-point example against the same method in Taichi and Quadrants, on one device."""

import numpy as np

from benchmarks.common import FOLDER, print_table
from benchmarks.processes import in_own_process

CONTESTANTS = {"spvbuild": "spvbuild", "Taichi": "taichi", "Quadrants": "quadrants"}


def main():
    script = FOLDER / "mpm/measure.py"
    figures = [in_own_process(script, module) for module in CONTESTANTS.values()]
    rows = []
    for case, (_, ours) in figures[0].items():
        for each in figures[1:]:  # All must have moved the particles alike.
            np.testing.assert_allclose(each[case][1], ours, atol=1e-5)
        rows.append([case, *(f"{1e3 * each[case][0]:.2f}" for each in figures)])
    print_table(["ms for a step", *CONTESTANTS], rows)
    scalars = in_own_process(FOLDER / "mpm/against_scalars.py")
    rows = [[name, f"{1e3 * seconds:.2f}"] for name, seconds in scalars.items()]
    print_table(["40 steps of `m = m @ b.T + s * m` on 65,536 matrices", "ms"], rows)
