"""Maps the link tree of a strict editable install by setuptools back to the project's sources.

The tree has only the files that a wheel would, and on Windows they may be hard links.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path

from spvbuild.files import write_atomically

_TREE = "__editable__."
_ORIGINS = "spvbuild-origins.json"


def record_origins(root: Path, packages: Mapping[str, Path]) -> None:
    """Write into each link tree of the project where its packages' sources are."""
    for tree in (root / "build").glob(f"{_TREE}*"):
        origins = {}
        for name, source in packages.items():
            place = name.replace(".", "/") + ".py" * source.is_file()
            origins[place] = os.path.relpath(source, tree)
            if source.is_dir():  # A namespace package may have only shaders.
                (tree / place).mkdir(parents=True, exist_ok=True)
        write_atomically(tree / _ORIGINS, json.dumps(origins).encode())


def resolve_link(path: Path) -> Path:
    """The source that a file or folder in a link tree stands for. Any other path is itself."""
    for tree in path.parents:
        if tree.name.startswith(_TREE) and (tree / _ORIGINS).is_file():
            origins, inside = json.loads((tree / _ORIGINS).read_bytes()), path.relative_to(tree)
            for place in (inside, *inside.parents):
                if origin := origins.get(place.as_posix()):
                    return Path(os.path.normpath(tree / origin / inside.relative_to(place)))
    return path
