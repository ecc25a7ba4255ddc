"""Builds a shader on first use, for a package that is imported from its project's own folder."""

from __future__ import annotations

from pathlib import Path, PurePosixPath

from spvbuild.builder.build import build_kernels
from spvbuild.builder.discovery import kernels_among
from spvbuild.builder.project import Project, enclosing_project


def build_namesakes(package: str, location: str, name: str) -> dict[str, bytes]:
    """What the wheel would hold, by file name, for each source that `name` may mean."""
    folder, path = Path(location), PurePosixPath(name)
    if (marker := folder / "__init__.py").is_symlink():  # A strict editable install is all links.
        folder = marker.resolve().parent
    parent = folder / path.parent
    root = enclosing_project(folder) if parent.is_dir() else None
    if root is None:
        return {}
    first_word = path.name.split(".")[0].casefold()
    files = [
        (file, PurePosixPath(package, path.parent, file.name))
        for file in sorted(parent.iterdir())
        if file.name.split(".")[0].casefold() == first_word and file.is_file()
    ]
    kernels = kernels_among(Project(root, {package: folder}), files)
    wanted = [k for k in kernels if path.name in (k.installed.name, k.installed.stem)]
    return {name: data for built in build_kernels(wanted) for name, data in built.files().items()}
