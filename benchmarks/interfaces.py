"""How long each thing that users call takes, on small and large inputs, beside a yardstick."""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import spvbuild as spv
from benchmarks.builds import PYPROJECT
from benchmarks.common import print_table, side_by_side

SIZES = {"4 B": 1, "64 kB": 16_000, "8 MB": 2_000_000, "128 MB": 32_000_000}
KERNELS, CALLS = 159, 200
ARRAYS, SCALARS = "abcdef", "uvwxyz"
SCRIPT = """\
import numpy as np, spvbuild as spv
@spv.kernel
def double(a: spv.Array[spv.f32]) -> None:
    a[spv.global_id.x] *= 2.0
double[4](a := np.ones(4, np.float32))
assert a[3] == 2
"""
LOADING = """\
import numpy as np, spvbuild as spv
for n in range({}):
    spv.load("timed", f"k{{n}}")[4](a := np.zeros(4, np.float32))
    assert a[3] == n
"""


def shader(body, arrays="a", scalars=""):
    lines = ["#version 450", "layout(local_size_x = 64) in;"]
    for binding, name in enumerate(arrays):
        lines += [f"layout(binding = {binding}) buffer B{binding} {{ float {name}[]; }};"]
    if scalars:
        lines += [f"layout(push_constant) uniform P {{ float {', '.join(scalars)}; }};"]
    start = "uint i = gl_GlobalInvocationID.x; if (i >= a.length()) return;"
    return "\n".join([*lines, f"void main() {{ {start} {body} }}"])


def write_project(root):
    shaders = {f"k{n}": shader(f"a[i] += {n}.0;") for n in range(KERNELS)}
    products = " + ".join(f"{a}[i] * {s}" for a, s in zip(ARRAYS, SCALARS, strict=True))
    shaders["twelve"] = shader(f"a[i] = {products};", ARRAYS, SCALARS)
    (root / "timed").mkdir(parents=True)
    (root / "timed" / "__init__.py").touch()
    (root / "pyproject.toml").write_text(PYPROJECT)
    for name, text in shaders.items():
        (root / "timed" / f"{name}.comp").write_text(text)


def queued(action):
    """The calling thread's time for one of many calls."""

    def timed():
        start = time.thread_time()
        for _ in range(CALLS):
            action()
        spv.synchronize()
        return (time.thread_time() - start) / CALLS

    return timed


def waited(action, *arguments):
    return lambda: (action(*arguments), spv.synchronize())


def launches():
    one, twelve = spv.load("timed", "k1"), spv.load("timed", "twelve")
    named = {name: spv.zeros(64) for name in ARRAYS} | dict.fromkeys(SCALARS, 0.5)
    a, values = named["a"], list(named.values())
    changing = itertools.cycle([spv.zeros(count) for count in range(1, 1000)])
    plain = queued(lambda: one[64](a))
    for label, action in {
        "1 argument, by name": lambda: one[64](a=a),
        "12 arguments, by position": lambda: twelve[64](*values),
        "12 arguments, by name": lambda: twelve[64](**named),
        "another shape and array each time": lambda: one[(b := next(changing)).size](b),
    }.items():
        yield f"Launch, {label}", queued(action), "1 argument, by position", plain, 7
    for count in (1, 100):

        def make(count=count):
            for _ in range(count):
                one[64](a)

        with spv.record() as steps:
            make()
        yield f"Replay {count} and wait", waited(steps.run), "launching", waited(make), 21


def arrays(size, count):
    rounds = 3 if count > 10_000_000 else 21
    launch, device = spv.load("timed", "k1")[count], spv.zeros(count)
    host, spare, strided = (np.ones(count * step, np.float32)[::step] for step in (1, 1, 2))
    for kind, given in (("contiguous", host), ("strided", strided)):

        def by_hand(given=given):
            spare[:] = given
            waited(launch, device)()
            given[:] = spare

        label = f"Call on a host array, {size}, {kind}"
        yield label, partial(launch, given), "launch, wait and two copies", by_hand, rounds
    for label, action, other, yardstick in [
        ("`empty`", partial(spv.empty, count), "NumPy's", partial(np.empty, count, np.float32)),
        ("`zeros`", waited(spv.zeros, count), "a fill", partial(spare.fill, 0)),
        ("`to_device`", waited(spv.to_device, host), "NumPy's copy", host.copy),
        ("`.numpy()`", device.numpy, "NumPy's copy", host.copy),
    ]:
        yield f"{label}, {size}", action, other, yardstick, rounds


def processes(folder, project):
    def python(*words, place=folder, is_cold=False):
        def run():
            cache = tempfile.mkdtemp(dir=folder) if is_cold else str(folder / "cache")
            options = {"env": {**os.environ, "SPVBUILD_CACHE": cache}, "cwd": place}
            subprocess.run([sys.executable, *words], check=True, capture_output=True, **options)

        return run

    built = folder / "built"
    python("-m", "spvbuild", "build", project, "-o", built)()
    (built / "timed" / "__init__.py").touch()
    (folder / "script.py").write_text(SCRIPT)
    device = "opening the device", python("-c", "import spvbuild as spv; spv.zeros(4).numpy()")
    for count in (1, KERNELS):
        action = python("-c", LOADING.format(count), place=built)
        yield f"Process: load and call {count} built", action, *device, 3
    action = python("-c", LOADING.format(KERNELS), place=project)
    yield f"Process: load and call {KERNELS} editable, cached", action, *device, 1
    for state, is_cold in (("cold", True), ("cached", False)):
        script = python("script.py", is_cold=is_cold)
        editable = python("-c", LOADING.format(1), place=project, is_cold=is_cold)
        yield f"Process: a script's first call, {state}", script, *device, 3
        yield f"Process: an editable shader's first call, {state}", editable, *device, 3

    source, module = project / "timed" / "k1.comp", built / "timed" / "__spv__" / "k1.spv"
    commands = {
        "--help": [],
        "new": [folder / "new" / "fresh"],
        "build": [source, "-o", folder / "one"],
        "explain": [source],
        "opt": [module, "-o", "-", "--bounds", "zero"],
        "types": [project],
        "devices": [],
    }
    for name, words in commands.items():
        command = python("-m", "spvbuild", name, *words)

        def action(command=command):
            shutil.rmtree(folder / "new", ignore_errors=True)
            command()

        yield f"`spvbuild {name}`", action, "Python's start", python("-c", ""), 3


def shown(seconds):
    return f"{seconds * 1e6:.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


def main():
    rows = []
    with tempfile.TemporaryDirectory() as name:
        write_project(project := Path(name, "project"))
        sys.path.append(str(project))
        sized = itertools.starmap(arrays, SIZES.items())
        for label, action, other, yardstick, rounds in itertools.chain(
            launches(), *sized, processes(Path(name), project)
        ):
            ours, theirs = side_by_side({0: action, 1: yardstick}, rounds).values()
            rows.append([label, shown(ours), other, shown(theirs), f"{ours / theirs:.2f}"])
    print_table(["", "Takes", "Against", "Which takes", "Ratio"], rows)
