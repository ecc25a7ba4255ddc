"""How long rasptorch's shaders take to build, against `glslc -O` for each and for all at once."""

import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.common import print_table
from tests.support import backends, projects, rasptorch

ROUNDS = 2
PYPROJECT = projects.PYPROJECT.format(name="many", settings="")
BUILD = [sys.executable, "-m", "spvbuild", "build"]
HOOK = "from {} import build_wheel; build_wheel('dist')"
WHEEL = [sys.executable, "-c", HOOK.format("spvbuild.backend")]
BACKENDS = ("setuptools", "hatchling", "flit_core", "poetry-core", "uv_build", "pdm-backend")
GLSLC = ["glslc", "-O", "-c", "--target-env=vulkan1.1"]


class Shaders:
    """A project with each shader `copies` times over, and a cache of its own."""

    def __init__(self, root, originals, copies):
        self.root, self.files, self.peak, self._numbers = root, {}, 0, itertools.count()
        (root / "many").mkdir(parents=True)
        (root / "many" / "__init__.py").touch()
        (root / "pyproject.toml").write_text(PYPROJECT)
        for copy, (name, text) in itertools.product(range(copies), originals.items()):
            self.files[root / "many" / f"{name}_{copy}.comp"] = text
        for path in self.files:
            self._write(path)

    def _write(self, path):
        """Writes the shaders, each copy with a distinct constant that reaches its module."""
        constant = b"layout(constant_id = 99) const int COPY = %d;\n" % next(self._numbers)
        path.write_bytes(re.sub(rb"(?=void\s+main)", constant, self.files[path], count=1))

    def run(self, command, folder="."):
        environment = {**backends.with_tools(), "SPVBUILD_CACHE": str(self.root / ".cache")}
        (self.root / folder).mkdir(exist_ok=True)
        start = time.perf_counter()
        with subprocess.Popen(
            command, cwd=self.root / folder, env=environment, stdout=subprocess.DEVNULL
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, command
        if command is BUILD:
            self.peak = max(self.peak, usage.ru_maxrss >> 10)
        return time.perf_counter() - start

    def cold(self, command):
        for folder in (".cache", "build"):
            shutil.rmtree(self.root / folder, ignore_errors=True)
        return self.run(command)

    def edited(self, command):
        self._write(self.root / "many" / "softmax2d_0.comp")
        return self.run(command)

    def wrapping(self, name):
        """The seconds of an unchanged wheel by that backend alone, and with ours around it."""
        module = backends.BACKENDS[name].module
        settings = f'backend = "{module}"\n[tool.uv.build-backend]\nmodule-root = ""'
        text = projects.PYPROJECT.format(name="many", settings=settings)
        text = text.replace("[project]", '[project]\ndescription = "Shaders"')
        (self.root / "pyproject.toml").write_text(text)
        commands = [sys.executable, "-c", HOOK.format(module)], WHEEL
        rounds = [[self.run(command) for command in commands] for _ in range(5)]
        return map(min, zip(*rounds, strict=True))

    def glslc_for_each(self, every):
        sample = list(self.files)[::every]
        seconds = sum(self.run([*GLSLC, path], ".out") for path in sample)
        return seconds * len(self.files) / len(sample)

    def glslc_for_all(self):
        return self.run([*GLSLC, *self.files], ".out")


def main():
    with tempfile.TemporaryDirectory() as folder:
        originals = rasptorch.download_shaders(folder)
        few, many = (Shaders(Path(folder, str(n)), originals, n) for n in (3, 30))
        actions = {"each": partial(few.glslc_for_each, 12), "all": few.glslc_for_all}
        for name, command in (("build", BUILD), ("wheel", WHEEL)):
            for case, action in (
                ("cold", few.cold),
                ("unchanged", few.run),
                ("edited", few.edited),
            ):
                actions[name, case] = partial(action, command)
        rounds = [{name: action() for name, action in actions.items()} for _ in range(ROUNDS)]
        least = {name: min(each[name] for each in rounds) for name in actions}
        wrapping = {name: tuple(few.wrapping(name)) for name in BACKENDS}
        all_of_many, cold_of_many = many.glslc_for_all(), many.cold(BUILD)

    def row(label, seconds, each, together, wheel=None):
        hook = f"{wheel:.2f} s" if wheel else ""
        return [
            label,
            f"{seconds:.3f} s",
            f"{each / seconds:.1f}",
            f"{together / seconds:.2f}",
            hook,
        ]

    each, together = least["each"], least["all"]
    rows = [
        row(f"{len(few.files)}, {case}", least["build", case], each, together, least["wheel", case])
        for case in ("cold", "unchanged", "edited")
    ]
    rows += [row(f"{len(many.files)}, cold", cold_of_many, 10 * each, all_of_many)]
    speeds = ["Times as fast as glslc for each", "As glslc for all"]
    print_table(["Shaders", "`spvbuild build`", *speeds, "The wheel hook"], rows)
    print(
        f"The least of {ROUNDS} runs, on {os.cpu_count()} cores; the last row ran once."
        f" glslc for each takes {each:.1f} s (scaled from every twelfth file), and for all"
        f" {together:.2f} s.\nTen times the shaders take"
        f" {cold_of_many / least['build', 'cold']:.1f} times as long, and the largest process has"
        f" {many.peak} MiB against {few.peak} MiB."
    )
    print_table(
        [f"Unchanged wheel of {len(few.files)} shaders", "Alone", "Wrapped", "Added"],
        [[name, *(f"{s:.2f} s" for s in (a, b, b - a))] for name, (a, b) in wrapping.items()],
    )
    return [
        (f"Build of {len(few.files)} shaders, {case} (glslc for each)", each / least["build", case])
        for case in ("cold", "unchanged")
    ]
