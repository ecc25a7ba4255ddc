"""Between the names of a project's modules and their files."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path


def module_name(path: Path, packages: Mapping[str, Path]) -> str:
    """A package's `__init__.py` has the package's name."""
    holders = [(n, folder) for n, folder in packages.items() if path.is_relative_to(folder)]
    name, folder = max(holders, key=lambda holder: len(holder[1].parts))
    inner = path.with_suffix("").relative_to(folder).parts if path != folder else ()
    return ".".join([name, *inner]).removesuffix(".__init__")


def module_path(name: str, packages: Mapping[str, Path]) -> Path | None:
    """Its file, or the folder of a namespace package; None if it is not the project's."""
    parts = name.split(".")
    for depth in range(len(parts), 0, -1):
        if (top := packages.get(".".join(parts[:depth]))) is not None:
            place = top.joinpath(*parts[depth:])
            files = (place / "__init__.py", place.with_name(f"{place.name}.py"), place)
            return next((file for file in files if file.exists()), None)
    return None
