"""Builds kernels: from the cache where it can, and on several cores where there are many."""

from __future__ import annotations

import sys
from collections.abc import Generator, Iterable
from contextlib import closing
from functools import partial
from typing import TypeVar

from spvbuild.builder.built import Built
from spvbuild.builder.compiling import compile_tasks, front_end_name
from spvbuild.builder.discovery import KernelFile
from spvbuild.builder.snapshot import Snapshot
from spvbuild.builder.stored import Stored, get, put
from spvbuild.builder.tasks import Task, function_tasks, tasks_for
from spvbuild.builder.trace import Trace, tracing
from spvbuild.cache import Cache
from spvbuild.errors import BuildError
from spvbuild.plugin import Job, Part

_Item = TypeVar("_Item")
_WORTH_A_PROGRESS_BAR = 8
_WORTH_A_PROCESS = 16


def build_kernels(kernels: list[KernelFile], snapshot: Snapshot | None = None) -> list[Built]:
    snapshot = snapshot or Snapshot(kernels)
    built = _run(tasks_for(kernels, snapshot), snapshot)
    for each in built:
        each.inputs = snapshot.inputs(each.kernel)
    return built


def build_part(kernel: KernelFile, part: Part) -> Built:
    """A function that its front end has already compiled."""
    (built,) = _run(list(function_tasks(kernel, part)), Snapshot(()))
    return built


def _run(tasks: list[Task], snapshot: Snapshot) -> list[Built]:
    store = Cache()
    with tracing() as trace:
        results = {t.key: found for t in tasks if not trace.is_on and (found := get(store, t.key))}
        missing = sorted((t for t in tasks if t.key not in results), key=front_end_name)
        with closing(_compiled(missing, trace)) as fresh:
            for task, result in _with_progress(fresh, len(missing)):
                _require_unchanged(task, snapshot)
                results[task.key] = result
                put(store, task.key, result)
    for task in tasks:
        task.built.stored.append(results[task.key])
    return list(dict.fromkeys(task.built for task in tasks))


def _compiled(tasks: list[Task], trace: Trace) -> Generator[tuple[Task, Stored], None, None]:
    work, most = partial(compile_tasks, trace=trace), len(tasks) // _WORTH_A_PROCESS
    if most < 2 or trace.is_on:
        yield from zip(tasks, work(tasks), strict=True)
    else:
        from spvbuild.builder.workers import shared_out

        yield from shared_out(work, tasks, most)


def _require_unchanged(task: Task, snapshot: Snapshot) -> None:
    """Or the cache would keep the new text's module under the old text's key."""
    kernel = task.built.kernel
    if isinstance(task.work, Job) and (changed := snapshot.changed(kernel.files)):
        name = kernel.source.name_of(min(changed))
        raise BuildError(f"{name} changed while it was being built; try again")


def _with_progress(results: Iterable[_Item], count: int) -> Iterable[_Item]:
    if count < _WORTH_A_PROGRESS_BAR or not sys.stderr or not sys.stderr.isatty():
        return results
    from tqdm import tqdm  # Slow to import, so only for a long build that a person watches.

    return tqdm(results, total=count, unit="kernel", delay=1, leave=False)
