"""Keeps setuptools from taking `include/` or an output folder for a second package."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from setuptools.discovery import FlatLayoutPackageFinder as Finder

from spvbuild.artifact.manifest import FOLDER


@contextmanager
def skipping_folders_without_python() -> Iterator[None]:
    """In the working directory. It matters only to a project that does not list its packages."""
    usual = Finder.DEFAULT_EXCLUDE
    folders = [f for f in Path().iterdir() if f.name.isidentifier() and f.name not in usual]
    has_package = any((folder / "__init__.py").is_file() for folder in folders)
    skipped = [
        folder.name
        for folder in filter(Path.is_dir, folders)
        if (has_package or (folder / FOLDER).is_dir()) and not any(folder.rglob("*.py"))
    ]
    Finder.DEFAULT_EXCLUDE = (*usual, *skipped, *(f"{name}.*" for name in skipped))
    try:
        yield
    finally:
        Finder.DEFAULT_EXCLUDE = usual
