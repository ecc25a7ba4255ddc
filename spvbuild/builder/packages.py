"""Asks setuptools for a project's packages. That may run setup.py, so a child process does it."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from spvbuild.builder.plugins import our_fingerprint
from spvbuild.cache import Cache
from spvbuild.digests import cache_key
from spvbuild.errors import BuildError

# The project's folder stays off the path, as it does in a build: it may shadow any module.
_SCRIPT = """\
import sys
sys.path[:] = filter(None, sys.path)
from spvbuild.builder.setuptools_support import report_packages
report_packages(sys.argv[1])
"""
_MAX_SCANNED_FILES = 20_000
"""Past this many files, asking setuptools is quicker than finding that nothing has changed."""


def find_packages(root: Path) -> dict[str, Path]:
    """The folder of each package, and the file of each lone module, by its dotted name."""
    # A setup.py may read anything. Without one, the answer follows from settings and names.
    layout = None if (root / "setup.py").exists() else _layout(root)
    if layout is None:
        answer = _ask(root)
    else:
        store, key = Cache(), _key(root, layout)
        answer = json.loads(store.read(key) or "{}")
        if not answer:
            answer = _ask(root)
            places = (os.path.normpath(root / path) for path in answer.values())
            if all((os.path.dirname(p) if p.endswith(".py") else p) in layout for p in places):
                store.write(key, json.dumps(answer).encode())
    return {name: root / path for name, path in answer.items()}


def _layout(root: Path) -> dict[str, list[str]] | None:
    """The Python files in each folder that could be a package. None if there are too many."""
    layout, seen = {}, 0
    for parent, folders, files in os.walk(root, followlinks=True):
        if (seen := seen + 1 + len(files)) > _MAX_SCANNED_FILES:
            return None
        layout[parent] = sorted(name for name in files if name.endswith(".py"))
        outputs = ("__pycache__", *(("build", "dist") if parent == str(root) else ()))
        folders[:] = sorted(
            name
            for name in folders
            if not (name.startswith(".") or name.endswith(".egg-info") or name in outputs)
            and "pyvenv.cfg" not in files
        )
    return layout


def _key(root: Path, layout: dict[str, list[str]]) -> str:
    setuptools = find_spec("setuptools")
    assert setuptools and setuptools.origin
    # Its version is in its metadata's name, which is quicker to see than to ask for.
    version = [path.name for path in Path(setuptools.origin).parents[1].glob("setuptools-*")]
    files = [root / "pyproject.toml", root / "setup.cfg", Path(os.getenv("DIST_EXTRA_CONFIG", ""))]
    settings = [file.is_file() and file.read_bytes() for file in files]
    return cache_key(our_fingerprint(), version, settings, layout)


def _ask(root: Path) -> dict[str, str]:
    with tempfile.TemporaryDirectory(prefix="spvbuild-") as folder:
        answer = Path(folder, "packages.json")
        done = subprocess.run(
            [sys.executable, "-W", "ignore", "-c", _SCRIPT, answer],
            cwd=root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if not answer.exists():
            raise BuildError(
                f"setuptools cannot read the project in {root}:\n{done.stderr.strip()}"
            )
        return dict(json.loads(answer.read_bytes()))
