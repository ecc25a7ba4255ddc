"""Calls an outside compiler, and puts what it gives in the user's terms."""

from __future__ import annotations

import hashlib
import importlib.util
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

from spvbuild.errors import InvalidModule
from spvbuild.frontend import probes
from spvbuild.ir import Editor, Module, read
from spvbuild.plugin import BuildError, Job

_MAX_REPORT_LINES = 24


def find_program(name: str) -> str | None:
    """The absolute path of a program on `PATH`, or None. The cache notes the answer."""
    probes.note("program", name)
    return str(Path(found).absolute()) if (found := shutil.which(name)) else None


def find_package(name: str) -> list[Path]:
    """The folders of an installed package, which is not imported. The cache notes the answer."""
    probes.note("package", name)
    spec = importlib.util.find_spec(name)
    return list(map(Path, spec.submodule_search_locations or ())) if spec else []


def run_tool(command: Sequence[str], folder: str | Path | None = None) -> str:
    """Run a program, and return its output and errors, or else its exit status, as text."""
    done = subprocess.run(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    return done.stdout or f"{Path(command[0]).name} ended with status {done.returncode}"


def tool_fingerprint(program: str, version_flag: str) -> str:
    """Identify a program by its version, for its libraries, and by its bytes, for a patch."""
    return (
        run_tool([program, version_flag]) + hashlib.sha256(Path(program).read_bytes()).hexdigest()
    )


def define_flags(job: Job) -> list[str]:
    """A `-D` flag for each of the job's defines."""
    return [f"-D{name}={value}" for name, value in job.defines.items()]


def compile_error(job: Job, report: Sequence[str]) -> BuildError:
    """The error for a job that does not compile, with the first lines of the compiler's report."""
    defines = ", ".join(f"{name}={value}" for name, value in job.defines.items())
    lines = "".join(f"\n  {line}" for line in report[:_MAX_REPORT_LINES])
    return BuildError(
        f"{job.source.name} does not compile{f' with {defines}' if defines else ''}:{lines}"
    )


def read_output(output: Path, job: Job) -> Module:
    """Read the module that a compiler wrote for a job."""
    try:
        return read(output.read_bytes(), "its output")
    except InvalidModule as error:  # glslc does not report a write that fails.
        raise BuildError(
            f"{job.source.name}: the compiler did not finish, as when the disk of"
            f" {tempfile.gettempdir()} is full ({error})"
        ) from None


def rename_files(module: Module, name_of: Callable[[str], str]) -> None:
    """Put the user's names in the module's lines, in place of those that the compiler saw."""
    edit, name_of = Editor(module), lru_cache(maxsize=None)(name_of)
    for function in module.functions:
        for instruction in function.instructions():
            if line := instruction.line:
                edit.set_line(instruction, line._replace(file=name_of(line.file)))
