"""Which packages a project has. Asking may run its setup.py, so a child process does it."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from spvbuild.errors import BuildError

# The project's folder stays off the path, as it does in a build: it may shadow any module.
_SCRIPT = """\
import sys
sys.path[:] = filter(None, sys.path)
from spvbuild.builder.ask_setuptools import main
main(sys.argv[1])
"""


def find_packages(root: Path) -> dict[str, Path]:
    """The folder of each package, and the file of each lone module, by its dotted name."""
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
        return {name: root / path for name, path in json.loads(answer.read_bytes()).items()}
