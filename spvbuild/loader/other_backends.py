"""Notices a package that runs from a project whose wheel spvbuild does not build."""

from __future__ import annotations

import os
import re
import warnings
from functools import cache
from pathlib import Path

_OURS = re.compile(rb"""^[^#\n]*build-backend["']?\s*=\s*["']spvbuild\.backend""", re.MULTILINE)
_warned: set[Path] = set()


def warn_of_other_backend(source: str | Path) -> None:
    """Warn, once for each project, if the wheel that ships `source` will have no kernels."""
    path = Path(os.path.abspath(source))
    if (root := _root(path if path.is_dir() else path.parent)) is None or root in _warned:
        return
    if advice := backend_advice(path):
        _warned.add(root)
        text = f"this project's wheel will have no built kernels, as {advice}"
        warnings.warn_explicit(text, RuntimeWarning, str(root / "pyproject.toml"), 1, "spvbuild")


def backend_advice(source: Path) -> str | None:
    """What to change if `source` is in a package that another backend builds, or else None."""
    if (root := _root(source if source.is_dir() else source.parent)) is None:
        return None
    from spvbuild.builder.layouts import usual_packages
    from spvbuild.builder.settings import read_pyproject

    match read_pyproject(root):
        case {"build-system": {"backend-path": _, "requires": needed}} if "spvbuild" in str(needed):
            return None  # The project's own backend may call ours.
        case {"build-system": {"build-backend": str(backend)}}:
            pass
        case found if "build-system" in found or (root / "setup.py").is_file():
            backend = "setuptools.build_meta"
        case _:
            return None  # It is an application, which nobody builds.
    if not any(source.is_relative_to(each) for each in usual_packages(root).values()):
        return None
    wrap = f', and backend = "{backend}" under [tool.spvbuild]'
    return (
        f'it is built by {backend} alone; set build-backend = "spvbuild.backend" in'
        f" pyproject.toml{wrap * (backend != 'setuptools.build_meta')}"
    )


@cache
def _root(folder: Path) -> Path | None:
    """The root of the project around `folder`, unless its backend is ours. This must be quick."""
    for each in (folder, *folder.parents):
        if each.name in ("site-packages", "dist-packages"):
            return None
        if os.path.isfile(file := each / "pyproject.toml"):
            return None if _OURS.search(file.read_bytes()) else each
        if os.path.isfile(each / "setup.py") and not os.path.isfile(each / "__init__.py"):
            return each
    return None
