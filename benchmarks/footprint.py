"""What spvbuild costs someone who imports it: disk space, and import time."""

import subprocess
import sys
import tempfile
from collections import Counter
from importlib import metadata
from pathlib import Path

from benchmarks.common import FOLDER, print_table

TIMED = """
import time
start = time.perf_counter()
import numpy
middle = time.perf_counter()
{}
print(middle - start, time.perf_counter() - middle)
"""
STATEMENTS = ["import spvbuild", "from spvbuild import Array, f32, kernel, load"]


def sizes(site):
    """The bytes of each distribution as pip installs it, bytecode included."""
    found = Counter()
    for each in metadata.distributions(path=[str(site)]):
        files = (Path(file.locate()) for file in each.files)
        found[each.name] = sum(file.stat().st_size for file in files if file.is_file())
    del found["numpy"]
    return found


def import_times(site, statement):
    """The import times of NumPy and then of spvbuild, each the minimum over many processes."""
    command = [sys.executable, "-S", "-E", "-c", "import site\n" + TIMED.format(statement)]
    runs = [subprocess.check_output(command, cwd=site).split() for _ in range(25)]
    return [min(map(float, column)) for column in zip(*runs, strict=True)]


def main():
    with tempfile.TemporaryDirectory() as site:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", site]
        subprocess.run([*pip, FOLDER.parent], check=True)
        found = sizes(site)
        rows = [*found.most_common(), ("All but NumPy", found.total())]
        print_table(["Installed", "MB"], [[name, f"{size / 1e6:.1f}"] for name, size in rows])
        times = {statement: import_times(site, statement) for statement in STATEMENTS}
    print_table(
        ["After NumPy", "Time", "NumPy's", "Ratio"],
        [
            [
                f"`{statement}`",
                f"{ours * 1e3:.1f} ms",
                f"{numpy * 1e3:.0f} ms",
                f"{ours / numpy:.3f}",
            ]
            for statement, (numpy, ours) in times.items()
        ],
    )
