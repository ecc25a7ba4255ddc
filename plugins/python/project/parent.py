"""Has a child process import a project's modules: they may run any code, and shadow any module."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from spvbuild.plugin import BuildError, Part, Source

_SCRIPT = """\
import sys
sys.path[:] = filter(None, sys.path)
from spvbuild_plugins.python.project.child import main
main(*sys.argv[1:])
"""


def compile_in_child(sources: Sequence[Source]) -> list[list[Part]]:
    """Compiles the kernels of each source, in one child process."""
    with tempfile.TemporaryDirectory(prefix="spvbuild-") as directory:
        question, answer = Path(directory, "sources"), Path(directory, "parts")
        question.write_bytes(pickle.dumps(sources))
        done = subprocess.run(
            [sys.executable, "-B", "-W", "ignore", "-c", _SCRIPT, question, answer],
            cwd=sources[0].root,
            env={**os.environ, "SPVBUILD_DEVICE": "no device while a package is built"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode or not answer.exists():
            names = ", ".join(source.name for source in sources)
            raise BuildError(
                f"importing {names} ended Python with status {done.returncode}:\n{done.stderr}"
            )
        found = pickle.loads(answer.read_bytes())
    if isinstance(found, str):
        raise BuildError(found)
    return found  # type: ignore[no-any-return]
