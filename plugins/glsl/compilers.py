"""How to call each compiler of GLSL."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from functools import cache

from spvbuild.frontend.tools import define_flags, find_program, run_tool, tool_fingerprint
from spvbuild.plugin import BuildError, Job


class Compiler(ABC):
    """A GLSL compiler on the path."""

    batch: int
    """How many shaders one process takes."""
    needs_include_extension: bool

    def __init__(self, program: str) -> None:
        self.program = program

    @abstractmethod
    def flags(self, job: Job) -> tuple[str, ...]:
        """The compiler's flags for a job."""

    @abstractmethod
    def run(self, flags: tuple[str, ...], names: list[str], folder: str) -> str:
        """Write a `.spv` beside each file that compiles, and return the compiler's report."""


class Glslc(Compiler):
    """shaderc's compiler, which takes many shaders in one run."""

    batch = 250
    needs_include_extension = False

    def flags(self, job: Job) -> tuple[str, ...]:
        return ("-c", "-g", f"--target-env={job.target}", *define_flags(job))

    def run(self, flags: tuple[str, ...], names: list[str], folder: str) -> str:
        return run_tool([self.program, *flags, *names], folder)


class Glslang(Compiler):
    """Khronos's reference compiler."""

    batch = 1  # It would link several inputs into one.
    needs_include_extension = True

    def flags(self, job: Job) -> tuple[str, ...]:
        return ("-V", "-g", "--quiet", "--target-env", job.target, *define_flags(job))

    def run(self, flags: tuple[str, ...], names: list[str], folder: str) -> str:
        return run_tool([self.program, *flags, "-o", f"{names[0]}.spv", names[0]], folder)


def toolchain() -> str:
    """Identify the GLSL compiler, for the cache's key."""
    program = find_compiler().program
    status = os.stat(program)
    return _identity(program, status.st_ino, status.st_size, status.st_ctime_ns)


@cache
def _identity(program: str, *file_status: int) -> str:
    """The compiler's fingerprint, cached: an editable install asks at each shader's first use."""
    return tool_fingerprint(program, "--version")


def find_compiler() -> Compiler:
    """Find glslc on the path, or else glslang."""
    for name, kind in (("glslc", Glslc), ("glslang", Glslang), ("glslangValidator", Glslang)):
        if program := find_program(name):
            return kind(program)
    raise BuildError(
        "A shader needs glslc or glslang, and neither is on PATH. Install one with"
        " `apt install glslc`, `brew install shaderc`, `conda install shaderc` or the Vulkan SDK"
    )
