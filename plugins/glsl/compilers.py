"""How to call each GLSL compiler."""

from __future__ import annotations

import hashlib
import shutil
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path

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

    def identity(self) -> str:
        # The version covers shared libraries, and the bytes cover a patched build or a wrapper.
        return self._call("--version") + hashlib.sha256(Path(self.program).read_bytes()).hexdigest()

    def _call(self, *arguments: str, folder: str | None = None) -> str:
        done = subprocess.run(
            [self.program, *arguments],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        return done.stdout or f"{self.program} ended with status {done.returncode}"


class Glslc(Compiler):
    batch = 250
    needs_include_extension = False

    def flags(self, job: Job) -> tuple[str, ...]:
        return ("-c", "-g", f"--target-env={job.target}", *_defines(job))

    def run(self, flags: tuple[str, ...], names: list[str], folder: str) -> str:
        return self._call(*flags, *names, folder=folder)


class Glslang(Compiler):
    batch = 1  # It would link several inputs into one.
    needs_include_extension = True

    def flags(self, job: Job) -> tuple[str, ...]:
        return ("-V", "-g", "--quiet", "--target-env", job.target, *_defines(job))

    def run(self, flags: tuple[str, ...], names: list[str], folder: str) -> str:
        return self._call(*flags, "-o", f"{names[0]}.spv", names[0], folder=folder)


def find_compiler() -> Compiler:
    for name, kind in (("glslc", Glslc), ("glslang", Glslang), ("glslangValidator", Glslang)):
        if program := shutil.which(name):
            return kind(str(Path(program).absolute()))
    raise BuildError(
        "GLSL needs glslc or glslang, and neither is on PATH. Install one with"
        " `apt install glslc`, `brew install shaderc`, `conda install shaderc` or the Vulkan SDK"
    )


def _defines(job: Job) -> list[str]:
    return [f"-D{name}={value}" for name, value in job.defines.items()]
