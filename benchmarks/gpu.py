"""Sixteen plain kernels and the encoder, on any device, beside whichever peers are installed."""

import statistics
import subprocess
import tempfile
from importlib.util import find_spec

import numpy as np

import spvbuild as spv
from benchmarks.common import FOLDER, print_table
from benchmarks.plain.cases import CASES
from benchmarks.processes import in_own_process

SAME_SOURCE = {
    "numba_cuda": "numba-cuda",
    "numba_vulkan": "numba-vulkan",
    "taichi": "Taichi",
    "quadrants": "Quadrants",
}
PEERS = SAME_SOURCE | {"torch": "PyTorch"}


def results(name, peers, kind, cache):
    """The figures by contestant. A peer that fails or is wrong is reported and omitted."""
    script = FOLDER / "plain" / "measure.py"
    found = in_own_process(script, "ours", name, kind, SPVBUILD_CACHE=cache)
    for peer in peers:
        try:
            found |= in_own_process(script, peer, name, kind)
        except (SystemExit, subprocess.TimeoutExpired) as error:
            print(f"{peer} failed on {name}: {str(error).strip().splitlines()[-1][:200]}")
    expected = found["plain"]["sample"]
    for who, figures in list(found.items()):
        # Rounding decides a few of the Mandelbrot set's counts.
        if (
            np.isclose(figures["sample"], expected, 1e-2, 1e-3 * np.abs(expected).max()).mean()
            < 0.98
        ):
            print(f"{who} gave a wrong result for {name}")
            assert who in PEERS
            del found[who]
    return found


def cell(figures):
    return f"{figures['ms']:.3g} {figures.get('schedule', '')}".strip() if figures else ""


def ratios(table, others):
    """For each kernel that a peer ran, the best peer's time divided by ours."""
    times = {name: [row[who]["ms"] for who in others if who in row] for name, row in table.items()}
    return {name: min(each) / table[name]["tuned"]["ms"] for name, each in times.items() if each}


def main():
    kind = "cpu" if spv.empty(0).device.kind == "cpu" else "gpu"
    peers = [p for p in PEERS if find_spec(p) and (kind == "gpu" or p != "numba_cuda")]
    with tempfile.TemporaryDirectory() as cache:  # Tuning must start from an empty cache.
        table = {name: results(name, peers, kind, cache) for name in CASES}
        encoder = results("encoder", [p for p in peers if p == "torch"], kind, cache)
    columns = {"plain": "Plain", "first": "First schedule", "tuned": "Tuned", "by hand": "By hand"}
    columns |= {peer: PEERS[peer] for peer in peers}
    rows = (table | {"encoder": encoder}).items()
    print_table(
        ["Kernel, ms", *columns.values()],
        [[name, *(cell(row.get(who)) for who in columns)] for name, row in rows],
    )
    against = {"Plain": ["plain"], "By hand": ["by hand"], "The best peer": SAME_SOURCE}
    found = {
        label: ratios(table, others) for label, others in (against | {"PyTorch": ["torch"]}).items()
    }
    means = {
        label: statistics.geometric_mean(each.values()) for label, each in found.items() if each
    }
    print_table(
        ["Tuned, in times the speed of", "Geometric mean", "Least"],
        [
            [
                label,
                f"{mean:.2f}",
                "{1:.2f} ({0})".format(*min(found[label].items(), key=lambda e: e[1])),
            ]
            for label, mean in means.items()
        ],
    )
    bar = "16 plain kernels, geometric mean"
    return [(bar, mean) for label, mean in means.items() if label == "The best peer"]
