"""`spvbuild types`: writes the modules of typed shaders."""

from __future__ import annotations

from pathlib import Path

from spvbuild import stubs
from spvbuild.builder.build import build_kernels
from spvbuild.builder.discovery import discover
from spvbuild.builder.project import Project, absolute, enclosing_project
from spvbuild.errors import BuildError
from spvbuild.files import write_atomically


def run(path: Path, check: bool) -> None:
    """Write each package's module of typed shaders, or with `check` only fail if one is stale."""
    root = enclosing_project(absolute(path)) if path.exists() else None
    if root is None:
        raise BuildError(f"{absolute(path)} is not in a project that spvbuild builds")
    project = Project(root)
    shaders = [kernel for kernel in discover(project) if not kernel.front_end.functions]
    modules = stubs.modules(project, build_kernels(shaders))
    if not modules:
        raise BuildError(f"there is no shader in the packages of {root}")
    names = {file: file.relative_to(root).as_posix() for file in modules}
    for file, text in modules.items():
        if file.exists() and not stubs.is_generated(file):
            raise BuildError(f"{names[file]} was not written by `spvbuild types`; rename it")
        if check and not stubs.is_current(file, text):
            raise BuildError(f"{names[file]} is out of date; run `spvbuild types`")
    for file, text in modules.items():
        if not stubs.is_current(file, text):
            write_atomically(file, text.encode())
        print(names[file])
