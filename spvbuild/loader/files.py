"""Reads a package's built files, and makes sure that they are whole and not stale."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from spvbuild.artifact.encoding import decode
from spvbuild.artifact.manifest import (
    Build,
    Manifest,
    binary_name,
    checksum,
    source_checksum,
)
from spvbuild.errors import LoadError
from spvbuild.loader.pipeline_passes import RUNNER
from spvbuild.runtime.launch.program import Loaded

Reader = Callable[..., bytes | None]
"""Takes the parts of a path, and gives None where there is no such file."""


def package_folders(package: str) -> dict[str, Reader]:
    """A namespace package has several."""
    spec = importlib.util.find_spec(package)
    if spec is None:
        return {}
    # `pkgutil.extend_path` adds to the module's own list, and not to its spec's.
    folders = getattr(sys.modules.get(package), "__path__", spec.submodule_search_locations)
    return {folder: reader(folder, spec.loader) for folder in folders or ()}


def reader(folder: str, loader: Any = None) -> Reader:
    return partial(_read, getattr(loader, "get_data", _read_file), folder)  # It may be in a zip.


def manifest_named(read: Reader, stem: str, label: str) -> Manifest | None:
    data = read(f"{stem}.json")
    return None if data is None else decode(data, Manifest, f"the manifest of {label}")


def require_fresh(manifest: Manifest, read: Reader, folder: str, label: str) -> None:
    for path, built_from in manifest.inputs:
        if (data := read(path)) is not None and source_checksum(data) != built_from:
            raise LoadError(
                f"{folder}{path} has changed since {label} was built;"
                " install the package again, or use an editable install, which follows edits"
            )


def sources(manifest: Manifest, read: Reader) -> Reader:
    """Reads a source by the name that the module has for it."""

    def source(file: str) -> bytes | None:
        paths = [path for path, _ in manifest.inputs if f"/{file}".endswith(f"/{path}")]
        return read(max(paths, key=len)) if paths else None

    return source


def loaded(read: Reader, stem: str, build: Build, label: str, source: Reader) -> Loaded:
    def module(version: int) -> bytes:
        spirv = read(binary_name(stem, build.variant, build.versions[version].suffix))
        if spirv is None or checksum(spirv) != build.versions[version].binary.checksum:
            raise LoadError(
                f"the module of {label} is missing or damaged; install its package again"
            )
        return spirv

    return Loaded(build, module, source, pipeline_passes=RUNNER)


def _read(get_data: Callable[[str], bytes], *parts: str) -> bytes | None:
    try:
        return get_data(os.path.normpath(os.path.join(*parts)))
    except OSError:
        return None


def _read_file(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
