"""The GLSL front end, on glslc or glslang from the system."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path

from spvbuild.ir import Module, read
from spvbuild.plugin import BuildError, FrontEnd, Job, hookimpl
from spvbuild_plugins.glsl.compilers import find_compiler
from spvbuild_plugins.glsl.sources import STAGES, scan
from spvbuild_plugins.glsl.staging import Staging


@hookimpl
def spvbuild_front_ends() -> list[FrontEnd]:
    suffixes = [".glsl", *(f".{stage}" for stage in STAGES)]
    return [FrontEnd("glsl", suffixes, compile_jobs, scan, lambda: find_compiler().identity())]


def compile_jobs(jobs: Sequence[Job]) -> Iterator[Module]:
    compiler = find_compiler()
    with tempfile.TemporaryDirectory(prefix="spvbuild-") as folder:
        staging = Staging(Path(folder), compiler.needs_include_extension)
        staged = [staging.add(job.source) for job in jobs]

        # Defines and the target apply to a whole run of the compiler.
        alike: dict[tuple[str, ...], list[str]] = {}
        for job, name in zip(jobs, staged, strict=True):
            alike.setdefault(compiler.flags(job), []).append(name)
        with ThreadPoolExecutor(cpu_count()) as pool:
            runs = [
                pool.submit(compiler.run, flags, names[start : start + compiler.batch], folder)
                for flags, names in alike.items()
                for start in range(0, len(names), compiler.batch)
            ]
        for run in runs:
            run.result()

        for job, name in zip(jobs, staged, strict=True):
            # glslc keeps the suffixes of the older stages, and replaces those of the newer.
            outputs = (Path(folder, f"{name}.spv"), Path(folder, name).with_suffix(".spv"))
            output = next(filter(Path.exists, outputs), None)
            if output is None:
                # A batch's report does not say which shader included a faulty header.
                report = staging.explain(compiler.run(compiler.flags(job), [name], folder))
                defines = ", ".join(f"{key}={value}" for key, value in job.defines.items())
                with_defines = f" with {defines}" if defines else ""
                raise BuildError(f"{job.source.name} does not compile{with_defines}:\n{report}")
            module = read(output.read_bytes(), job.source.name)
            staging.restore_names(module)
            yield module
