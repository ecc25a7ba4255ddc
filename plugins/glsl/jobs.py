"""Compiles many sources in few runs of the compiler."""

from __future__ import annotations

import importlib
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from spvbuild.frontend.tools import compile_error, read_output
from spvbuild.ir import Module
from spvbuild.machine import build_processes
from spvbuild.plugin import Job
from spvbuild_plugins.glsl.compilers import Compiler, find_compiler
from spvbuild_plugins.glsl.staging import Staging

_Run = tuple[tuple[str, ...], str]
"""The compiler's flags, and a staged file."""


def compile_jobs(jobs: Sequence[Job]) -> Iterator[Module]:
    """Compile each job's GLSL source, and yield the modules in order."""
    compiler = find_compiler()
    with tempfile.TemporaryDirectory(prefix="spvbuild-") as folder:
        staging = Staging(Path(folder), compiler.needs_include_extension)
        runs = [(compiler.flags(job), staging.add(job.source)) for job in jobs]
        _run_all(runs, compiler, folder)
        for job, (flags, name) in zip(jobs, runs, strict=True):
            # glslc keeps the suffixes of the older stages, and replaces those of the newer.
            outputs = (Path(folder, f"{name}.spv"), Path(folder, name).with_suffix(".spv"))
            output = next(filter(Path.exists, outputs), None)
            if output is None:
                # A batch's report does not say which shader included a faulty header.
                raise compile_error(job, staging.explain(compiler.run(flags, [name], folder)))
            module = read_output(output, job)
            staging.restore_names(module)
            yield module


def _run_all(runs: list[_Run], compiler: Compiler, folder: str) -> None:
    alike: dict[tuple[str, ...], list[str]] = {}
    for flags, name in runs:  # Flags apply to a whole run of the compiler.
        alike.setdefault(flags, []).append(name)
    with ThreadPoolExecutor(build_processes()) as pool:
        started = [
            pool.submit(compiler.run, flags, names[start : start + compiler.batch], folder)
            for flags, names in alike.items()
            for start in range(0, len(names), compiler.batch)
        ]
        # Folding needs it next, and loading its NumPy takes as long as the compiler's start.
        importlib.import_module("spvbuild.ir.semantics")
    for each in started:
        each.result()
