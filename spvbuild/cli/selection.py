"""Which kernels a command's PATH stands for."""

from __future__ import annotations

from pathlib import Path, PurePosixPath

from spvbuild.builder.discovery import Kernel, discover, kernels_among, package_files
from spvbuild.builder.project import Project, absolute, enclosing_project
from spvbuild.errors import BuildError

LOOSE = "loose"
"""Stands in for the package of shaders that are in none."""


def select_kernels(path: Path) -> tuple[Project, list[Kernel]]:
    path = absolute(path)
    if not path.exists():
        raise BuildError(f"{path} does not exist")
    if path.name == "pyproject.toml":
        path = path.parent
    folder = path if path.is_dir() else path.parent
    if (path / "pyproject.toml").is_file():
        project = Project(path)
        kernels = discover(project)
    else:
        project = Project(enclosing_project(folder) or folder, {LOOSE: folder})
        only = [(path, PurePosixPath(LOOSE, path.name))]
        kernels = kernels_among(project, package_files(project, LOOSE) if path.is_dir() else only)
    if not kernels:
        where = "the packages of " if LOOSE not in project.packages else ""
        raise BuildError(f"there is no kernel in {where}{path}")
    return project, kernels
