"""Kernels that reuse data, safe and as built by default, against unchecked GLSL and the peers.

Each figure is how many times faster ours is: by the clock, and in brackets by processor time.
"""

from functools import partial

import numpy as np

import spvbuild as spv
from benchmarks.common import FOLDER, print_table
from benchmarks.processes import in_own_process
from benchmarks.reuse import ours, shaders
from benchmarks.reuse.cases import CASES
from benchmarks.reuse.measure import min_times
from tests.plugins.tiling.support import PASSES
from tests.support import tools
from tests.support.modules import kernel_from, registry

PEERS = {"Taichi": "taichi", "Quadrants": "quadrants", "numba-vulkan": "numba_vulkan"}
ROUNDS = 9
GRIDS = [(w, 3000) for w in (1, 9, 12, 17, 33)] + [(3000, h) for h in (1, 2, 3, 9)] + [(33, 33)]


def against_glsl(case, optimized, plain, python):
    """Compares each kernel with its GLSL twin, in one process and on the same arrays."""
    grid, arguments, expected = case()
    arrays = [spv.to_device(each) for each in arguments]
    for_glsl = [*arrays, *shaders.sizes(case.__name__, grid, arguments)]

    def action(kernel, values):
        launch, arrays[-1][...] = kernel[grid], 0
        launch(*values)
        np.testing.assert_allclose(arrays[-1].numpy(), expected, rtol=1e-3, atol=1e-2)
        return partial(run, launch, *values)

    passes = [found.name for found in registry().passes()]
    actions = {
        "glslc": action(kernel_from(optimized), for_glsl),
        "ours": action(kernel_from(plain, *passes), for_glsl),
        "python": action(python, arrays),
    }
    times = min_times(actions, ROUNDS)
    return [np.divide(times["glslc"], times[side]) for side in ("ours", "python")]


def against_untiled(name, spirv):
    """The smallest speed-up of any tiled launch, over narrow, short and ragged sizes."""
    kernel = kernel_from(spirv, *PASSES)
    arrays = [spv.to_device(np.ones(1 << 20, np.float32)) for _ in range(3 - (name == "n_body"))]
    if name == "n_body":
        launches = [((n,), (n,)) for n in (257, 300, 520, 700, 1030)]
    else:
        counts = (2, 3, 7) if name == "convolution" else (3, 8, 100)
        launches = [((w, h), (w, h, n)) for w, h in GRIDS for n in counts]
    gains = []
    for grid, sizes in launches:
        if kernel[grid].plan(*arrays, *sizes).schedule != "plain":
            launchers = {"plain": kernel[grid].using("plain"), "tiled": kernel[grid]}
            runs = {name: partial(run, each, *arrays, *sizes) for name, each in launchers.items()}
            times = min_times(runs, ROUNDS)
            gains.append((*np.divide(times["plain"], times["tiled"]), sizes))
    clock, processor, sizes = min(gains, key=lambda gain: min(gain[:2]))
    return [name, f"{len(gains)} of {len(launches)}", f"{clock:.2f} ({processor:.2f})", sizes]


def run(launch, *values):
    launch(*values)
    spv.synchronize()


def main():
    names, python = [case.__name__ for case in CASES], ours.kernels(fastmath=False)
    sources = [shaders.SOURCES[name] for name in names]
    plain = tools.glslc_all(sources)
    modules = zip(tools.glslc_all(sources, "-O"), plain, strict=True)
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
    rows = [against_untiled(*pair) for pair in zip(names, plain, strict=True)]
    print_table(["Kernel", "Sizes tiled", "Least gain over untiled", "At"], rows)
    return [("Kernels that reuse data, geometric mean", means[-1][0])]
