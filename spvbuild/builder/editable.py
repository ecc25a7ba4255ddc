"""Builds a shader on first use, for a package that is imported from its project's own folder."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from spvbuild.builder.build import build_kernels
from spvbuild.builder.discovery import kernels_among
from spvbuild.builder.link_trees import resolve_link
from spvbuild.builder.project import Project, enclosing_project


def source_folders(package: str, path: str) -> Iterator[tuple[Path, PurePosixPath]]:
    """Yield each package's folder along `path`, with the rest of the path: any may be remapped."""
    parts = PurePosixPath(path).parts
    for depth in range(len(parts)):
        name = ".".join([package, *parts[:depth]])
        spec = importlib.util.find_spec(name) if "." not in "".join(parts[:depth]) else None
        if spec is None or not spec.submodule_search_locations:
            return
        # An editable install by meson-python has no real folders, but its modules are real.
        beside = (
            [os.path.dirname(spec.origin)] if spec.origin and os.path.isfile(spec.origin) else []
        )
        for folder in dict.fromkeys([*spec.submodule_search_locations, *beside]):
            yield resolve_link(Path(folder)), PurePosixPath(*parts[depth:])


def build_matching_sources(package: str, folder: Path, path: PurePosixPath) -> dict[str, bytes]:
    """Build each source that `path` may mean, and return the wheel's files for them by name."""
    parent = folder / path.parent
    root = enclosing_project(folder) if parent.is_dir() else None
    if root is None:
        return {}
    first_word = path.name.split(".")[0].casefold()
    names = [name for name in os.listdir(parent) if name.split(".")[0].casefold() == first_word]
    files = [
        (file, PurePosixPath(package, path.parent, file.name))
        for file in sorted(parent / name for name in names)
        if file.is_file() and file.suffix != ".py"
    ]
    kernels = kernels_among(Project(root, {package: folder}), files)
    wanted = [k for k in kernels if path.name in (k.installed.name, k.installed.stem)]
    return {name: data for built in build_kernels(wanted) for name, data in built.files().items()}
