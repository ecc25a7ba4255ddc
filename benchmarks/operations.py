"""Four operations on large arrays, beside hand-written kernels and any installed peers."""

import subprocess
from importlib.util import find_spec

import spvbuild as spv
from benchmarks.common import FOLDER, print_table
from benchmarks.processes import in_own_process

PEERS = {"taichi": "Taichi", "cupy": "CuPy"}


def main():
    is_cpu = spv.current_device().kind == "cpu"
    script, scale = FOLDER / "arrays" / "measure.py", "1" if is_cpu else "16"
    columns = {"spvbuild": in_own_process(script, "ours", scale)}
    columns["By hand"] = in_own_process(script, "by_hand", scale)
    for peer in filter(find_spec, PEERS):
        try:
            columns[PEERS[peer]] = in_own_process(script, f"with_{peer}", scale)
        except (SystemExit, subprocess.TimeoutExpired) as error:
            print(f"{peer} failed: {str(error).strip().splitlines()[-1][:200]}")
    rows = [
        [name, *(f"{1e3 * seconds[name]:.3g}" for seconds in columns.values())]
        for name in columns["spvbuild"]
    ]
    print_table(["Operation on f32, ms", *columns], rows)
