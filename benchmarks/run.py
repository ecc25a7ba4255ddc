"""Runs the benchmarks that are named, or all of them. Start it with `tools/dev.py bench`.

One that has peers returns its bars for the chart, which is redrawn if all of those have run.
"""

import importlib
import sys
from pathlib import Path

NAMES = [
    *("tiling", "python_kernels", "bounds", "launch", "replay", "host_arrays"),
    *("builds", "compiling", "passes", "simulator", "footprint", "interfaces"),
]
CHARTED = ["tiling", "python_kernels", "launch", "builds", "compiling"]

if __name__ == "__main__":
    # Last, so that the installed spvbuild is measured and not the checkout's.
    sys.path.append(str(Path(__file__).parents[1]))
    import spvbuild as spv
    from benchmarks import chart
    from benchmarks.common import install_kernels

    if unknown := set(sys.argv[1:]) - set(NAMES):
        raise SystemExit(f"no benchmark {', '.join(unknown)}; choose from {', '.join(NAMES)}")
    install_kernels()
    device = spv.use_device(spv.empty(0).device)
    print(f"{device.name}; {device.driver}; Python {sys.version.split()[0]}")
    bars = {}
    for name in sys.argv[1:] or NAMES:
        print(f"\n## {name}\n")
        bars[name] = importlib.import_module(f"benchmarks.{name}").main()
    if bars.keys() >= set(CHARTED):
        chart.draw([bar for name in CHARTED for bar in bars[name]], device)
