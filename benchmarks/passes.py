"""The passes against `spirv-opt -O`, on rasptorch's shaders, and on kernels ten times as long."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.common import print_table, side_by_side
from spvbuild import ir
from spvbuild.builder.pipeline import build_module
from spvbuild.plugin import Unit
from tests.support import rasptorch, tools
from tests.support.modules import registry
from tests.support.projects import shader

LONG_KERNELS = {
    "arithmetic": "x = x * 3 + (x >> 5) + {n};",
    "branches": "if (x % 7 == {n} % 5) x += a[{n}]; else if (x > 90000 + {n}) return;",
    "loops and calls": "for (uint k = 0; k < i; k++) x += pick(a[k], {n});",
}
HELPER = "layout(binding = 0) buffer A { uint a[]; };"
HELPER += "uint pick(uint v, uint n) { if (v < n) return v; return n / 2; }"


WITHOUT_BOUNDS = ("normalize", "folding", "aliasing")


def optimized(spirv, names=None):
    """Reads a module, runs those passes or else all, and writes it and its alternatives."""
    passes = registry().only(names) if names else registry().passes()
    return build_module(Unit(ir.read(spirv), rules=registry().rules), passes, None).modules[-1]


def cold(modules, names=None):
    """As in a new process, nothing is remembered from the round before."""
    for name, module in list(sys.modules.items()):
        for found in vars(module).values() if name.startswith("spvbuild") else ():
            if hasattr(type(found), "cache_clear"):
                found.cache_clear()
    for spirv in modules:
        optimized(spirv, names)


def size(spirv):
    """The number of instructions in function bodies, labels included."""
    return sum(len(f.blocks) + len(f.instructions()) for f in ir.read(spirv).functions)


def real_shaders(folder):
    shaders = rasptorch.download_shaders(folder)
    modules = tools.glslc_all([text.decode() for text in shaders.values()])
    paths = [Path(folder, f"{name}.spv") for name in shaders]
    for path, spirv in zip(paths, modules, strict=True):
        path.write_bytes(spirv)

    def spirv_opt():
        for path in paths:
            subprocess.run(["spirv-opt", "-O", path, "-o", path.with_suffix(".opt")], check=True)

    actions = {
        "spirv-opt -O": spirv_opt,
        "normalize, folding, aliasing": lambda: cold(modules, WITHOUT_BOUNDS),
        "with bounds, schedules and their alternatives": lambda: cold(modules),
    }
    times, given = side_by_side(actions, 7), sum(map(size, modules))
    theirs = [size(path.with_suffix(".opt").read_bytes()) for path in paths]
    ours = [size(optimized(spirv, WITHOUT_BOUNDS)) for spirv in modules]
    print_table(
        [f"53 shaders, {given} instructions", "Left", "Time", "For an instruction", "Ratio"],
        [
            [
                name,
                left,
                f"{t * 1e3:.0f} ms",
                f"{t / given * 1e6:.0f} µs",
                f"{t / times['spirv-opt -O']:.2f}",
            ]
            for (name, t), left in zip(times.items(), [sum(theirs), sum(ours), ""], strict=True)
        ],
    )
    larger = [name for name, a, b in zip(shaders, ours, theirs, strict=True) if a > b]
    print(f"Larger than spirv-opt's: {', '.join(larger) or 'none'}\n")


def growth(name, statement):
    bodies = ("".join(statement.format(n=n) for n in range(count)) for count in (100, 1000))
    short, long = tools.glslc_all([shader(f"uint x = a[0]; {b} a[0] = x;", HELPER) for b in bodies])
    row = [name, f"{size(short)} to {size(long)}"]
    for names in (WITHOUT_BOUNDS, None):
        # Ten short ones, so that each side pays for collecting its own garbage.
        actions = {
            "short": lambda n=names: [cold([short], n) for _ in range(10)],
            "long": partial(cold, [long], names),
        }
        times = side_by_side(actions, 3)
        row.append(f"{10 * times['long'] / times['short']:.1f}")
    return row


def main():
    with tempfile.TemporaryDirectory() as folder:
        real_shaders(folder)
    rows = [growth(*pair) for pair in LONG_KERNELS.items()]
    print_table(["Kernel", "Instructions", "Times as long", "With bounds"], rows)
