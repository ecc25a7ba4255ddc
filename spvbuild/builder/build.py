"""Builds kernels, in batches and through the cache, into the files that a wheel carries."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

from spvbuild.artifact import manifest
from spvbuild.builder.cache import Cache
from spvbuild.builder.discovery import Kernel
from spvbuild.builder.pipeline import Result, build_module
from spvbuild.builder.registry import blaming
from spvbuild.errors import BuildError
from spvbuild.plugin import Job, Remark, Unit


@dataclass
class Task:
    """One variant of one kernel."""

    kernel: Kernel
    variant: str | None
    job: Job
    key: str


@dataclass
class Built:
    kernel: Kernel
    inputs: tuple[manifest.Input, ...]
    results: list[Result]

    def files(self) -> dict[str, bytes]:
        """By name, within the kernel's folder."""
        stem, builds = self.kernel.stem, tuple(result.build for result in self.results)
        described = manifest.Manifest(self.kernel.installed.name, self.inputs, builds)
        binaries = {
            name: spirv
            for build, modules, _ in self.results
            for name, spirv in zip(manifest.binary_names(stem, build), modules, strict=True)
        }
        return {**binaries, f"{stem}.json": manifest.encode(described)}


def build_kernels(kernels: list[Kernel]) -> list[Built]:
    digest_of = cache(lambda path: manifest.source_digest(path.read_bytes()))
    toolchain_of = cache(lambda describe: describe())
    tasks = []
    for kernel in kernels:
        source, settings = kernel.source, kernel.settings
        kernel.registry.passes(settings.disable)  # A wrong name is refused before any work.
        files = [(source.name_of(p), digest_of(p)) for p in (source.path, *kernel.scan.includes)]
        tools = (kernel.registry.fingerprint, toolchain_of(kernel.front_end.toolchain))
        variants = settings.variants if kernel.front_end.takes_defines else {}
        for variant, defines in [(None, {}), *variants.items()]:
            job = Job(source, {**settings.defines, **defines}, settings.target)
            key = manifest.digest(ascii((files, tools, settings, variant)).encode())
            tasks.append(Task(kernel, variant, job, key))

    store = Cache()
    results = {task.key: found for task in tasks if (found := store.get(task.key))}
    for task, result in _with_progress([task for task in tasks if task.key not in results]):
        results[task.key] = result
        store.put(task.key, result)

    built = {id(k): Built(k, tuple(_inputs(k, digest_of)), []) for k in kernels}
    for task in tasks:
        built[id(task.kernel)].results.append(results[task.key])
    return list(built.values())


def wheel_files(built: list[Built]) -> dict[PurePosixPath, bytes]:
    """Every file, by its path in the wheel. Prints the passes' warnings."""
    files: dict[PurePosixPath, bytes] = {}
    owners: dict[str, str] = {}
    for each in built:
        name = each.kernel.source.name
        show_warnings(name, [remark for result in each.results for remark in result.remarks])
        for file, data in each.files().items():
            path = each.kernel.folder / file
            if (other := owners.setdefault(str(path).casefold(), name)) != name:
                raise BuildError(f"{other} and {name} would both be built to {path}; rename one")
            files[path] = data
    return files


def show_warnings(name: str, remarks: list[Remark]) -> None:
    for remark in dict.fromkeys(remarks):
        if remark.is_warning:
            print(f"{remark.line or name}: warning: {remark.text}", file=sys.stderr)


def _with_progress(tasks: list[Task]) -> Iterable[tuple[Task, Result]]:
    if not tasks:
        return ()
    from tqdm import tqdm  # Slow to import, and a cached build has no use for it.

    # `disable=None` hides it unless a person is watching.
    return tqdm(
        _compile(tasks), total=len(tasks), unit="kernel", delay=1, leave=False, disable=None
    )


def _compile(tasks: list[Task]) -> Iterator[tuple[Task, Result]]:
    batches: dict[str, list[Task]] = {}
    for task in tasks:
        batches.setdefault(task.kernel.front_end.name, []).append(task)
    for name, batch in batches.items():
        with blaming(f"the front end {name!r} failed"):
            modules = batch[0].kernel.front_end.compile([task.job for task in batch])
            for task, module in zip(batch, modules, strict=True):
                kernel = task.kernel
                settings, registry = kernel.settings, kernel.registry
                unit = Unit(
                    module, kernel.source.name, settings.target, registry.rules, settings.bounds
                )
                passes = registry.passes(settings.disable)
                yield task, build_module(unit, passes, task.variant)


def _inputs(kernel: Kernel, digest_of: Callable[[Path], str]) -> Iterator[manifest.Input]:
    """The kernel's files that could be installed with it, for the loader to compare."""
    for place, path in kernel.installed_inputs().items():
        yield manifest.Input("/".join(place.parts[1:]), digest_of(path))
