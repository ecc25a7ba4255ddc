"""Finds a plugin by its name, and tells when its code has changed."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from spvbuild.digests import cache_key, digest, file_digest
from spvbuild.errors import BuildError, suggestion

GROUP = "spvbuild"
OURS = "spvbuild_plugins"
_NO_PART_IN_A_BUILD = ("__pycache__", "runtime", "loader", "cli")


class Loaded(NamedTuple):
    """A plugin, with what tells whether it has changed."""

    plugin: object
    fingerprint: str
    """Text that changes whenever its code does."""
    files: Mapping[str, str | None]
    """The digest of each file that it was loaded from."""
    package: str = ""
    """The top-level package of an installed plugin."""


@cache
def our_names() -> list[str]:
    """List our own plugins from their directory, as reading entry points is slow."""
    folders = importlib.import_module(OURS).__path__
    return sorted(
        name
        for folder in folders
        for name in os.listdir(folder)
        if os.path.isfile(os.path.join(folder, name, "__init__.py"))
    )


@cache
def our_fingerprint() -> str:
    """Return a digest of all our code that takes part in a build."""
    packages = map(importlib.import_module, ("spvbuild", OURS))
    folders = (_folder_digests(f, _NO_PART_IN_A_BUILD) for p in packages for f in p.__path__)
    return cache_key([list(each.values()) for each in folders])


def is_local(name: str) -> bool:
    """Tell whether a plugin is named by its file, and not by an entry point."""
    return name.lower().endswith(".py")


def load(name: str, root: Path) -> Loaded:
    """Load one of our plugins, a local one or an installed one."""
    if name in our_names():
        return Loaded(importlib.import_module(f"{OURS}.{name}"), "", {})
    return _load_file(name, root) if is_local(name) else _load_installed(name)


def _load_file(name: str, root: Path) -> Loaded:
    path = root / name
    if not path.is_file():
        raise BuildError(f"the plugin {name!r} is not a file in {root}")
    module, code = ModuleType(f"spvbuild_local_{digest(bytes(path))}"), path.read_bytes()
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    # Not an import: its bytecode cache trusts file times, and would litter the project.
    exec(compile(code, path, "exec", dont_inherit=True), module.__dict__)
    return Loaded(module, digest(code), {str(path): digest(code)})


def _load_installed(name: str) -> Loaded:
    from importlib import metadata  # Slow to import.

    installed = metadata.entry_points(group=GROUP)
    if name not in installed.names:
        raise BuildError(
            f"the plugin {name!r} is not installed: add its package to build-system.requires,"
            " and install it too for a script or an editable install"
            + suggestion(name, {*installed.names, *our_names()})
        )
    point = installed[name]
    plugin, module = point.load(), sys.modules[point.module]
    # Its code as well, since a version does not move while someone works on it.
    if folders := getattr(sys.modules.get(module.__package__ or ""), "__path__", None):
        code = {path: found for each in folders for path, found in _folder_digests(each).items()}
    else:
        code = {module.__file__ or "": file_digest(module.__file__ or "")}
    version, listed = (point.dist.version, point.dist.files) if point.dist else ("", None)
    records = [str(each.locate()) for each in listed or () if each.name == "entry_points.txt"]
    files = code | {path: file_digest(path) for path in records}
    return Loaded(plugin, cache_key(version, *code.values()), files, point.module.partition(".")[0])


@cache
def _folder_digests(
    folder: str, skipped: tuple[str, ...] = ("__pycache__",)
) -> dict[str, str | None]:
    """Digest a directory's code once for each process, as it is imported only once."""
    return {path: file_digest(path) for path in _code_files(folder, skipped)}


def _code_files(folder: str, skipped: tuple[str, ...]) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name not in skipped)
        names = (name for name in sorted(files) if name.endswith((".py", ".json")))
        yield from (os.path.join(parent, name) for name in names)
