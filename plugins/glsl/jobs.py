"""Compiles many sources in few runs of the compiler."""

from __future__ import annotations

import importlib
import re
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from spvbuild.frontend.tools import compile_error, read_output
from spvbuild.ir import Module
from spvbuild.machine import build_processes
from spvbuild.plugin import TARGETS, Job
from spvbuild_plugins.glsl.compilers import Compiler, find_compiler
from spvbuild_plugins.glsl.staging import Staging

_Run = tuple[tuple[str, ...], str]
"""The compiler's flags, and a staged file."""
_NEEDS_NEWER_SPIRV = re.compile(r"(?:requires|at least) SPIR-V|targeted SPIR-V version")


def compile_jobs(jobs: Sequence[Job]) -> Iterator[Module]:
    """Compile each job's GLSL source, and yield the modules in order."""
    compiler = find_compiler()
    with tempfile.TemporaryDirectory(prefix="spvbuild-") as folder:
        staging = Staging(Path(folder), compiler.needs_include_extension)
        runs = [(compiler.flags(job), staging.add(job.source)) for job in jobs]
        _run_all(runs, compiler, folder)
        for job, (_, name) in zip(jobs, runs, strict=True):
            output = _output(folder, name) or _run_alone(job, name, compiler, staging, folder)
            module = read_output(output, job)
            staging.restore_names(module)
            yield module


def _output(folder: str, name: str) -> Path | None:
    # glslc keeps the suffixes of the older stages, and replaces those of the newer.
    outputs = (Path(folder, f"{name}.spv"), Path(folder, name).with_suffix(".spv"))
    return next(filter(Path.exists, outputs), None)


def _run_alone(job: Job, name: str, compiler: Compiler, staging: Staging, folder: str) -> Path:
    """Compile a shader that failed, for a newer Vulkan if it needs one, or raise its error.

    A batch's report does not say which shader included a faulty header.
    """
    for target in list(TARGETS)[list(TARGETS).index(job.target) :]:
        report = compiler.run(compiler.flags(job._replace(target=target)), [name], folder)
        if output := _output(folder, name):
            return output
        if not _NEEDS_NEWER_SPIRV.search(report):
            break
    raise compile_error(job, staging.explain(report))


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
