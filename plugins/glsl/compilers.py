"""How to call each compiler of GLSL."""

from __future__ import annotations

import os
import shutil
from abc import ABC, abstractmethod
from functools import cache
from pathlib import Path

from spvbuild.frontend.tools import call, define_flags, identity
from spvbuild.plugin import BuildError, Job


class Compiler(ABC):
    batch: int
    """How many shaders one process takes."""
    needs_include_extension: bool

    def __init__(self, program: str) -> None:
        self.program = program

    @abstractmethod
    def flags(self, job: Job) -> tuple[str, ...]: ...

    @abstractmethod
    def run(self, flags: tuple[str, ...], names: list[str], folder: str) -> str:
        """Write a `.spv` beside each that compiles. Gives what the compiler said."""


class Glslc(Compiler):
    batch = 250
    needs_include_extension = False

    def flags(self, job: Job) -> tuple[str, ...]:
        return ("-c", "-g", f"--target-env={job.target}", *define_flags(job))

    def run(self, flags: tuple[str, ...], names: list[str], folder: str) -> str:
        return call([self.program, *flags, *names], folder)


class Glslang(Compiler):
    batch = 1  # It would link several inputs into one.
    needs_include_extension = True

    def flags(self, job: Job) -> tuple[str, ...]:
        return ("-V", "-g", "--quiet", "--target-env", job.target, *define_flags(job))

    def run(self, flags: tuple[str, ...], names: list[str], folder: str) -> str:
        return call([self.program, *flags, "-o", f"{names[0]}.spv", names[0]], folder)


def toolchain() -> str:
    program = find_compiler().program
    status = os.stat(program)
    return _identity(program, status.st_ino, status.st_size, status.st_ctime_ns)


@cache
def _identity(program: str, *signs_of_change: int) -> str:
    """Once for each process: an editable install asks at each shader's first use."""
    return identity(program, "--version")


def find_compiler() -> Compiler:
    for name, kind in (("glslc", Glslc), ("glslang", Glslang), ("glslangValidator", Glslang)):
        if program := shutil.which(name):
            return kind(str(Path(program).absolute()))
    raise BuildError(
        "A shader needs glslc or glslang, and neither is on PATH. Install one with"
        " `apt install glslc`, `brew install shaderc`, `conda install shaderc` or the Vulkan SDK"
    )
