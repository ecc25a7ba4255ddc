"""Kernels that reuse data, safe and as built by default, against unchecked GLSL and the peers.

Each figure is how many times faster ours is: by the clock, and in brackets by processor time.
"""

import numpy as np

import spvbuild as spv
from benchmarks.common import FOLDER, print_table
from benchmarks.processes import in_own_process
from benchmarks.reuse import ours, shaders
from benchmarks.reuse.cases import CASES
from benchmarks.reuse.measure import least_times
from tests.support import tools
from tests.support.modules import kernel_from, registry

PEERS = {"Taichi": "taichi", "Quadrants": "quadrants", "numba-vulkan": "numba_vulkan"}
ROUNDS = 9


def against_glsl(case, optimized, plain, python):
    """In one process, on the same arrays."""
    grid, arguments, expected = case()
    arrays = [spv.to_device(each) for each in arguments]
    for_glsl = [*arrays, *shaders.sizes(case.__name__, grid, arguments)]

    def action(kernel, values):
        launch, arrays[-1][...] = kernel[grid], 0
        launch(*values)
        np.testing.assert_allclose(arrays[-1].numpy(), expected, rtol=1e-3, atol=1e-2)
        return lambda: (launch(*values), spv.synchronize())

    passes = [found.name for found in registry().passes()]
    actions = {
        "glslc": action(kernel_from(optimized), for_glsl),
        "ours": action(kernel_from(plain, *passes), for_glsl),
        "python": action(python, arrays),
    }
    times = least_times(actions, ROUNDS)
    return [np.divide(times["glslc"], times[side]) for side in ("ours", "python")]


def main():
    names, python = [case.__name__ for case in CASES], ours.kernels(fastmath=False)
    sources = [shaders.SOURCES[name] for name in names]
    modules = zip(tools.glslc_all(sources, "-O"), tools.glslc_all(sources), strict=True)
    ratios = [
        against_glsl(case, *pair, python[case.__name__])
        for case, pair in zip(CASES, modules, strict=True)
    ]
    script = FOLDER / "reuse" / "measure.py"
    own, *peers = (in_own_process(script, name) for name in ("spvbuild", *PEERS.values()))
    for name, row in zip(names, ratios, strict=True):
        over_peers = [np.divide(peer[name], own[name]) for peer in peers]
        row += [*over_peers, np.min(over_peers, axis=0)]
    means = np.exp(np.log(ratios).mean(axis=0))
    rows = [
        [name, *("{:.2f} ({:.2f})".format(*pair) for pair in row)]
        for name, row in zip([*names, "Geometric mean"], [*ratios, means], strict=True)
    ]
    against = ["Our GLSL over `glslc -O`", "Our Python over `glslc -O`"]
    print_table(["Kernel", *against, *(f"Over {peer}" for peer in PEERS), "Over the best"], rows)
