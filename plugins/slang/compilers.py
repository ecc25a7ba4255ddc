"""How to call each Slang compiler. Both take slangc's arguments."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from spvbuild.frontend.tools import find_package, find_program, run_tool, tool_fingerprint
from spvbuild.machine import build_processes
from spvbuild.plugin import BuildError

Run = tuple[list[str], Path]
"""The arguments, and where the module goes."""


def requirements() -> list[str]:
    """The packages that a build must install: slangpy, unless slangc is on the path."""
    return [] if find_program("slangc") else ["slangpy>=0.43"]


def toolchain() -> str:
    """Identify the Slang compiler, for the cache's key."""
    if program := find_program("slangc"):
        return tool_fingerprint(program, "-version")
    from importlib import metadata  # Slow to import.

    return f"{_library().name} {metadata.version('slangpy')}"


def run_all(runs: Sequence[Run], folder: Path) -> list[str]:
    """Write each module that compiles, and return the compiler's report for each run."""
    if program := find_program("slangc"):
        commands = [[program, *flags, "-o", str(out)] for flags, out in runs]
        with ThreadPoolExecutor(build_processes()) as pool:
            return list(pool.map(lambda command: run_tool(command, folder), commands))
    runs_file = folder / "runs.json"
    runs_file.write_text(json.dumps([(flags, str(output)) for flags, output in runs]))
    script = Path(__file__).with_name("library.py")
    output_text = run_tool(
        [sys.executable, "-I", str(script), str(_library()), str(runs_file)], folder
    )
    reports = (output.with_suffix(".txt") for _, output in runs)
    return [
        (each.exists() and each.read_text("utf-8", "replace")) or output_text for each in reports
    ]


def _library() -> Path:
    """Find slangpy's compiler. slangpy is never imported, as it needs a device to compile."""
    for folder in find_package("slangpy"):
        for path in sorted(folder.glob("*slang-compiler*")):
            if {".so", ".dylib", ".dll"} & set(path.suffixes):
                return path
    raise BuildError(
        "A Slang or HLSL source needs slangc on PATH, which the Vulkan SDK has, or else"
        " `pip install slangpy`"
    )
