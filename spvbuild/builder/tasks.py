"""A build's units of work, each with the key under which the cache keeps its result."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from spvbuild.builder.blame import blaming
from spvbuild.builder.built import Built
from spvbuild.builder.discovery import KernelFile
from spvbuild.builder.settings import Settings
from spvbuild.builder.snapshot import Snapshot
from spvbuild.digests import key_of
from spvbuild.plugin import Functions, Instance, Job, Part


class Task(NamedTuple):
    """One variant of one kernel."""

    built: Built
    variant: str | None
    settings: Settings
    work: Job | Instance
    key: str


def tasks_for(kernels: list[KernelFile], snapshot: Snapshot) -> list[Task]:
    """The front end of Python functions runs here, as only its output can be a key."""
    toolchain_of: Callable[[Callable[[], str]], str] = cache(lambda describe: describe())
    tasks: list[Task] = []
    with_functions: dict[Functions, list[KernelFile]] = {}
    for kernel in kernels:
        kernel.registry.passes(kernel.settings.disable)  # A wrong name is refused before any work.
        if functions := kernel.front_end.functions:
            with_functions.setdefault(functions, []).append(kernel)
        else:
            tasks += _shader_tasks(kernel, snapshot, toolchain_of(kernel.front_end.toolchain))
    for functions, batch in with_functions.items():
        with blaming(f"the front end {batch[0].front_end.name!r} failed"):
            found = functions.compile_sources([kernel.source for kernel in batch])
            for kernel, parts in zip(batch, found, strict=True):
                for part in parts:
                    tasks += function_tasks(kernel, part)
    return tasks


def function_tasks(kernel: KernelFile, part: Part) -> Iterator[Task]:
    built = Built(kernel, f"{kernel.stem}.{part.name}")
    settings = replace(kernel.settings, bounds=part.bounds or kernel.settings.bounds)
    for instance in part.instances:
        key = _key(kernel, kernel.source.name, part.bounds, instance)
        yield Task(built, instance.variant, settings, instance, key)


def _shader_tasks(kernel: KernelFile, snapshot: Snapshot, toolchain: str) -> Iterator[Task]:
    settings, built, files = kernel.settings, Built(kernel, kernel.stem), snapshot.digests(kernel)
    variants = settings.variants if kernel.front_end.takes_defines else {}
    for variant, defines in [(None, {}), *variants.items()]:
        job = Job(kernel.source, {**settings.defines, **defines}, settings.target)
        yield Task(built, variant, settings, job, _key(kernel, files, toolchain, variant))


def _key(kernel: KernelFile, *content: object) -> str:
    return key_of(kernel.registry.fingerprint, kernel.settings, content)
