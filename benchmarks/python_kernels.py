"""Six Python kernels, safe, against the same algorithm in unchecked GLSL and in each peer."""

import numpy as np

import spvbuild as spv
from benchmarks.common import FOLDER, print_table, side_by_side
from benchmarks.processes import in_own_process
from benchmarks.six import ours
from benchmarks.six.cases import CASES
from tests.support import tools
from tests.support.modules import kernel_from

PEERS = {
    "Taichi": "with_taichi",
    "Quadrants": "with_quadrants",
    "numba-vulkan": "with_numba_vulkan",
}
ROUNDS, PROCESSES = 41, 3


def against_glsl(case, kernels):
    """Compares each kernel with its GLSL twin, in one process and on the same arrays."""
    name, (grid, arguments, expected) = case.__name__, case()
    given = [spv.to_device(a) if isinstance(a, np.ndarray) else a for a in arguments]
    arrays = [a for a in given if not isinstance(a, float)]
    sizes = {"reduction": (), "product": (*grid, arrays[0].shape[-1])}.get(name, grid)
    glsl = kernel_from(tools.glslc((FOLDER / "six" / f"{name}.comp").read_text(), "-O"))
    launches = {label: (each[name][grid], given) for label, each in kernels.items()}
    launches["glsl"] = (glsl[grid], [*arrays, *(a for a in given if isinstance(a, float)), *sizes])

    def action(launch, values):
        arrays[-1][...] = arguments[-1]
        launch(*values)
        np.testing.assert_allclose(arrays[-1].numpy(), expected, rtol=1e-3, atol=1e-2)
        return lambda: (launch(*values), spv.synchronize())

    times = side_by_side({label: action(*launch) for label, launch in launches.items()}, ROUNDS)
    is_checked = launches["fast"][0].plan(*given).checked
    ratios = (f"{times[label] / times['glsl']:.2f}" for label in kernels)
    return [name, "guarded" if is_checked else "proved", f"{times['glsl'] * 1e3:.1f} ms", *ratios]


def main():
    kernels = {"fast": ours.kernels(fastmath=True), "default": ours.kernels(fastmath=False)}
    rows = [against_glsl(case, kernels) for case in CASES]
    runs = {module: [] for module in ("ours", *PEERS.values())}
    for _ in range(PROCESSES):
        for module, found in runs.items():
            found.append(in_own_process(FOLDER / "six" / "measure.py", module))
    bars = []
    for row in rows:
        best = {module: min(run[row[0]] for run in found) for module, found in runs.items()}
        gains = [best[module] / best["ours"] for module in PEERS.values()]
        row += [f"{gain:.2f}" for gain in gains]
        bars.append((f"Kernel: {row[0]}", min(gains)))
    ours_over_glsl = ["`fastmath` / GLSL", "Default / GLSL"]
    headings = ["Kernel", "Its accesses", "GLSL", *ours_over_glsl, *(f"{p} / ours" for p in PEERS)]
    print_table(headings, rows)
    return bars
