"""Shares a long build among processes.

They are new interpreters: forking is unsafe beside threads, and `multiprocessing` would run the
caller's main module again. Its pools, and loky's, also need shared semaphores, which some build
sandboxes lack. A worker that fails just stops, and this process does what it left. So every error
is raised here, with its cause.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from spvbuild.builder.environment import environment
from spvbuild.files import write_whole
from spvbuild.machine import JOBS, build_processes

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")
_SCRIPT = """\
import sys
try:
    sys.path[:] = sys.argv[2:]
    from spvbuild.builder.workers import serve
    serve(sys.argv[1])
except BaseException:
    sys.exit(1)
"""


def shared_out(
    work: Callable[[list[_Task]], Iterable[_Result]], tasks: list[_Task], most: int
) -> Iterator[tuple[_Task, _Result]]:
    """In any order, from up to `most` processes. `work` gives each task's result, in order."""
    count = min(most, build_processes())
    own, *others = [tasks[first::count] for first in range(count)]
    with ExitStack() as stack:
        # Each process has its part of the cores for the compilers that it runs.
        stack.enter_context(environment({JOBS: str(build_processes() // count)}))
        workers = [_Worker(work, share, stack) for share in others]
        for done in zip(own, work(own), strict=True):
            yield done
            for worker in workers:
                yield from worker.finished()
        for worker in workers:
            worker.process.wait()
            yield from worker.finished()
            yield from zip(worker.left, work(list(worker.left)), strict=True)


class _Worker:
    """It leaves each result in a file, named for how many tasks were left."""

    def __init__(self, work: Callable[..., Any], tasks: list[Any], stack: ExitStack) -> None:
        self.left = deque(tasks)
        # A compiler that it ran may outlive it for a moment, and still write there.
        folder = tempfile.TemporaryDirectory(prefix="spvbuild-", ignore_cleanup_errors=True)
        self._folder = Path(stack.enter_context(folder))
        (self._folder / "tasks").write_bytes(pickle.dumps((work, tasks)))
        self.process = subprocess.Popen(
            [sys.executable, "-c", _SCRIPT, self._folder, *map(str, sys.path)],
            stdin=subprocess.DEVNULL,
            # Importing NumPy would start a thread for each core, in each worker.
            env={**os.environ, "TMPDIR": str(self._folder), "OPENBLAS_NUM_THREADS": "1"},
        )
        stack.callback(self.process.wait)
        stack.callback(self.process.kill)

    def finished(self) -> Iterator[tuple[Any, Any]]:
        while (file := self._folder / str(len(self.left))).exists():
            yield self.left.popleft(), pickle.loads(file.read_bytes())


def serve(folder: str) -> None:
    work, tasks = pickle.loads(Path(folder, "tasks").read_bytes())
    for number, result in enumerate(work(tasks)):
        write_whole(Path(folder, str(len(tasks) - number)), pickle.dumps(result))
