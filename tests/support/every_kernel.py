"""Every kernel that the examples and the benchmarks build, each as (name, kernel)."""

import importlib
import sys
import tempfile
import textwrap
from pathlib import Path

import spvbuild as spv
from tests.support import rasptorch, tools
from tests.support.modules import kernel_from, registry
from tests.support.python_kernels import module_from


def of_examples():
    sys.dont_write_bytecode = True
    for package in sorted(tools.ROOT.glob("examples/*/*/__init__.py")):
        yield from _of_package(package.parent)


def of_benchmarks():
    """The benchmarks' kernels, without the loader's one-line copies or the passes' long inputs."""
    from benchmarks import compiling, simulator
    from benchmarks.plain import by_hand, cases
    from benchmarks.reuse import ours as reuse
    from benchmarks.reuse.shaders import SOURCES
    from benchmarks.six import ours as six

    yield from _of_package(tools.ROOT / "benchmarks/kernels/bench_kernels")
    yield from _in_module(simulator)
    for fastmath in (True, False):
        suffix = " exact" * (not fastmath)
        for name in cases.CASES:
            axes = len(cases.arguments(name, cases.FOR_A_CPU)[0])
            yield f"plain.{name}{suffix}", cases.our_kernel(name, axes, fastmath)
        for group, module in (("six", six), ("reuse", reuse)):
            yield from ((f"{group}.{n}{suffix}", k) for n, k in module.kernels(fastmath).items())
    for name, written in by_hand.schedules(cases.FOR_A_CPU).items():
        if name != "matmul_f16":  # Debian's glslc predates cooperative matrices.
            yield f"by_hand.{name}", written.kernel()
    with tempfile.TemporaryDirectory() as folder:
        head = compiling.CONTESTANTS["spvbuild"][1].replace("NAME", "k")
        body = textwrap.indent(compiling.BODY.replace("SHARPNESS", "9.0"), " " * 8)
        yield "compiling", module_from(f"M = math\n{head}{body}", Path(folder)).k
        texts = {
            f"rasptorch.{n}": t.decode() for n, t in rasptorch.download_shaders(folder).items()
        }
    texts |= {f"reuse.{name}.comp": text for name, text in SOURCES.items()}
    for path in sorted(tools.ROOT.glob("benchmarks/**/*.comp")):
        texts[f"{path.parent.name}.{path.name}"] = path.read_text()
    passes = [*(found.name for found in registry().passes()), "workarounds"]
    for name, spirv in zip(texts, tools.glslc_all([*texts.values()]), strict=True):
        yield name, kernel_from(spirv, *passes)


def _of_package(folder):
    sys.path.insert(0, str(folder.parent))
    for path in sorted(folder.glob("*.py")):
        if path.stem != "__main__":
            name = f"{folder.name}.{path.stem}".removesuffix(".__init__")
            yield from _in_module(importlib.import_module(name))


def _in_module(module):
    for name, value in vars(module).items():
        if isinstance(value, spv.Kernel):
            yield f"{module.__name__}.{name}", value
