"""The plugins that a script or a notebook names, as it has no project's settings."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spvbuild.errors import BuildError

SCRIPT_PLUGINS = "__spvbuild_plugins__"
"""The global variable that names them."""


def plugins_of_script(names: Mapping[str, Any], directory: Path) -> list[str]:
    """Return the plugins that a script's globals name. Paths start at `directory`."""
    given = names.get(SCRIPT_PLUGINS, ())
    where = f"{SCRIPT_PLUGINS} in {names.get('__name__')}"
    if not isinstance(given, list | tuple) or not all(
        isinstance(each, str | os.PathLike) for each in given
    ):
        raise BuildError(f'{where} must be a list of names or paths, such as ["nan_check.py"]')
    if given and names.get("__package__"):
        raise BuildError(f"{where} is for scripts; a package sets `plugins` in [tool.spvbuild]")
    named = map(os.fspath, given)
    return [str(directory / each) if each.lower().endswith(".py") else each for each in named]
