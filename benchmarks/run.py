"""Runs the benchmarks that are named, or all of them. Start it with `tools/dev.py bench`.

One that has peers returns its bars for the chart, which is redrawn if all of those have run.
"""

import importlib
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

NAMES = [
    *("gpu", "tiling", "python_kernels", "bounds", "launch", "replay", "host_arrays"),
    "operations",
    "material_point",
    "gradients",
    *("builds", "compiling", "passes", "simulator", "footprint", "interfaces"),
    "structs",
]
CHARTED = ["gpu", "tiling", "python_kernels", "launch", "builds", "compiling"]


def run(name):
    return importlib.import_module(f"benchmarks.{name}").main()


if __name__ == "__main__":
    # Last, so that the installed spvbuild is measured and not the checkout's.
    sys.path.append(str(Path(__file__).parents[1]))
    import spvbuild as spv
    from benchmarks.common import install_kernels

    if unknown := set(sys.argv[1:]) - set(NAMES):
        raise SystemExit(f"no benchmark {', '.join(unknown)}; choose from {', '.join(NAMES)}")
    install_kernels()
    device = spv.use_device(spv.empty(0).device)
    print(f"{device.name}; {device.driver}; Python {sys.version.split()[0]}")
    bars = {}
    for name in sys.argv[1:] or NAMES:
        print(f"\n## {name}\n", flush=True)
        # A new process, so that none inherits another's settings, caches or peak of memory.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            bars[name] = process.submit(run, name).result()
    if bars.keys() >= set(CHARTED):
        from benchmarks import chart

        chart.draw([bar for name in CHARTED for bar in bars[name]], device)
