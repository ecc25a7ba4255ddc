"""Finds a plugin by its name, and tells when its code has changed."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType

from spvbuild.digests import digest
from spvbuild.errors import BuildError, suggestion

GROUP = "spvbuild"
OURS = "spvbuild_plugins"
_NO_PART_IN_A_BUILD = ("__pycache__", "runtime", "loader", "cli")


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
    return "".join(_folder_digest(f, _NO_PART_IN_A_BUILD) for p in packages for f in p.__path__)


def is_local(name: str) -> bool:
    """Tell whether a plugin is named by its file, and not by an entry point."""
    return name.lower().endswith(".py")


def load(name: str, root: Path) -> tuple[object, str]:
    """Load a plugin. Return it, with text that changes whenever its code does."""
    if name in our_names():
        return importlib.import_module(f"{OURS}.{name}"), ""
    return _load_file(name, root) if is_local(name) else _load_installed(name)


def _load_file(name: str, root: Path) -> tuple[object, str]:
    path = root / name
    if not path.is_file():
        raise BuildError(f"the plugin {name!r} is not a file in {root}")
    module, code = ModuleType(f"spvbuild_local_{digest(bytes(path))}"), path.read_bytes()
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    # Not an import: its bytecode cache trusts file times, and would litter the project.
    exec(compile(code, path, "exec", dont_inherit=True), module.__dict__)
    return module, digest(code)


def _load_installed(name: str) -> tuple[object, str]:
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
        code = "".join(map(_folder_digest, folders))
    else:
        code = digest(Path(module.__file__ or "").read_bytes())
    return plugin, f"{point.dist.version if point.dist else ''} {code}"


@cache
def _folder_digest(folder: str, skipped: tuple[str, ...] = ("__pycache__",)) -> str:
    """Digest a directory's code once for each process, as it is imported only once."""
    return digest(b"\0".join(_contents(folder, skipped)))


def _contents(folder: str, skipped: tuple[str, ...]) -> Iterator[bytes]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name not in skipped)
        for name in sorted(files):
            if name.endswith((".py", ".json")):
                with open(os.path.join(parent, name), "rb", buffering=0) as file:
                    yield file.read()
