"""How to call each compiler of GLSL and HLSL."""

from __future__ import annotations

import shutil
from abc import ABC, abstractmethod
from pathlib import Path

from spvbuild.frontend import call, define_flags, identity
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
    def hlsl_flags(self, entry_point: str) -> tuple[str, ...]: ...

    @abstractmethod
    def run(self, flags: tuple[str, ...], names: list[str], folder: str) -> str:
        """Write a `.spv` beside each that compiles. Gives what the compiler said."""

    def identity(self) -> str:
        return identity(self.program, "--version")


class Glslc(Compiler):
    batch = 250
    needs_include_extension = False

    def flags(self, job: Job) -> tuple[str, ...]:
        return ("-c", "-g", f"--target-env={job.target}", *define_flags(job))

    def hlsl_flags(self, entry_point: str) -> tuple[str, ...]:
        return ("-x", "hlsl", f"-fentry-point={entry_point}", "-fauto-bind-uniforms")

    def run(self, flags: tuple[str, ...], names: list[str], folder: str) -> str:
        return call([self.program, *flags, *names], folder)


class Glslang(Compiler):
    batch = 1  # It would link several inputs into one.
    needs_include_extension = True

    def flags(self, job: Job) -> tuple[str, ...]:
        return ("-V", "-g", "--quiet", "--target-env", job.target, *define_flags(job))

    def hlsl_flags(self, entry_point: str) -> tuple[str, ...]:
        return ("-D", "-e", entry_point, "--auto-map-bindings")

    def run(self, flags: tuple[str, ...], names: list[str], folder: str) -> str:
        return call([self.program, *flags, "-o", f"{names[0]}.spv", names[0]], folder)


def toolchain() -> str:
    return find_compiler().identity()


def find_compiler() -> Compiler:
    for name, kind in (("glslc", Glslc), ("glslang", Glslang), ("glslangValidator", Glslang)):
        if program := shutil.which(name):
            return kind(str(Path(program).absolute()))
    raise BuildError(
        "A shader needs glslc or glslang, and neither is on PATH. Install one with"
        " `apt install glslc`, `brew install shaderc`, `conda install shaderc` or the Vulkan SDK"
    )
