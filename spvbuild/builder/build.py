"""Builds kernels, in batches and through the cache, into the files that a wheel carries."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeVar

from spvbuild import ir
from spvbuild.artifact import manifest
from spvbuild.artifact.conditions import Expression
from spvbuild.builder.blame import blaming
from spvbuild.builder.cache import Cache, Stored
from spvbuild.builder.discovery import Kernel
from spvbuild.builder.pipeline import Result, build_module
from spvbuild.builder.settings import Settings
from spvbuild.builder.trace import Trace, tracing
from spvbuild.errors import BuildError
from spvbuild.ir.collector import collector_paused
from spvbuild.plugin import FrontEnd, Functions, Instance, Job, Part, Remark, Unit

_Item = TypeVar("_Item")
_MANY = 8
_WORTH_A_PROCESS = 16


@dataclass
class Built:
    """A shader, or one function of a Python source."""

    kernel: Kernel
    stem: str
    stored: list[Stored] = field(default_factory=list)
    inputs: tuple[manifest.Input, ...] = ()

    @property
    def results(self) -> list[Result]:
        return [each.result() for each in self.stored]

    @cached_property
    def name(self) -> str:
        """Its source's, then its function's."""
        return self.kernel.source.name + self.stem.removeprefix(self.kernel.stem).replace(".", ": ")

    def show_warnings(self) -> None:
        show_warnings(self.kernel.source.name, [r for each in self.stored for r in each.remarks])

    def files(self) -> dict[str, bytes]:
        """By name, within the kernel's folder."""
        stem, builds = self.stem, tuple(each.outline() for each in self.stored)
        described = manifest.Manifest(self.kernel.installed.name, self.inputs, builds)
        binaries = {
            name: spirv
            for build, each in zip(builds, self.stored, strict=True)
            for name, spirv in zip(manifest.binary_names(stem, build), each.modules, strict=True)
        }
        return {**binaries, f"{stem}.json": manifest.encode(described)}


class Task(NamedTuple):
    """One variant of one kernel."""

    built: Built
    variant: str | None
    settings: Settings
    work: Job | Instance
    key: str


def build_kernels(kernels: list[Kernel]) -> list[Built]:
    digest_of = cache(lambda path: manifest.source_digest(path.read_bytes()))
    toolchain_of = cache(lambda describe: describe())
    tasks: list[Task] = []
    with_functions: dict[Functions, list[Kernel]] = {}
    for kernel in kernels:
        kernel.registry.passes(kernel.settings.disable)  # A wrong name is refused before any work.
        if functions := kernel.front_end.functions:
            with_functions.setdefault(functions, []).append(kernel)
        else:
            tasks += _shader_tasks(kernel, digest_of, toolchain_of(kernel.front_end.toolchain))
    for functions, batch in with_functions.items():
        with blaming(f"the front end {batch[0].front_end.name!r} failed"):
            found = functions.compile_sources([kernel.source for kernel in batch])
            for kernel, parts in zip(batch, found, strict=True):
                tasks += [task for part in parts for task in _function_tasks(kernel, part)]
    built = _run(tasks)
    for each in built:
        each.inputs = tuple(_inputs(each.kernel, digest_of))
    return built


def build_part(kernel: Kernel, part: Part) -> Built:
    return _run(list(_function_tasks(kernel, part)))[0]


def _shader_tasks(
    kernel: Kernel, digest_of: Callable[[Path], str], toolchain: str
) -> Iterator[Task]:
    source, settings, built = kernel.source, kernel.settings, Built(kernel, kernel.stem)
    files = [(source.name_of(p), digest_of(p)) for p in (source.path, *kernel.scan.includes)]
    variants = settings.variants if kernel.front_end.takes_defines else {}
    for variant, defines in [(None, {}), *variants.items()]:
        job = Job(source, {**settings.defines, **defines}, settings.target)
        yield Task(built, variant, settings, job, _key(kernel, files, toolchain, variant))


def _function_tasks(kernel: Kernel, part: Part) -> Iterator[Task]:
    built = Built(kernel, f"{kernel.stem}.{part.name}")
    settings = replace(kernel.settings, bounds=part.bounds or kernel.settings.bounds)
    for instance in part.instances:
        key = _key(kernel, kernel.source.name, part.bounds, instance)
        yield Task(built, instance.variant, settings, instance, key)


def _key(kernel: Kernel, *content: object) -> str:
    return manifest.digest(ascii((kernel.registry.fingerprint, kernel.settings, content)).encode())


def _run(tasks: list[Task]) -> list[Built]:
    store = Cache()
    with tracing() as trace:
        results = {t.key: found for t in tasks if not trace.is_on and (found := store.get(t.key))}
        missing = sorted((t for t in tasks if t.key not in results), key=_front_end_name)
        with closing(_results(missing, trace)) as fresh:
            for task, result in _with_progress(fresh, len(missing)):
                results[task.key] = result
                store.put(task.key, result)
    for task in tasks:
        task.built.stored.append(results[task.key])
    return list({id(task.built): task.built for task in tasks}.values())


def wheel_files(built: list[Built]) -> dict[PurePosixPath, bytes]:
    """Every file, by its path in the wheel. Prints the passes' warnings."""
    files: dict[PurePosixPath, bytes] = {}
    owners: dict[str, str] = {}
    for each in built:
        each.show_warnings()
        folder = each.kernel.folder
        for file, data in each.files().items():
            path = folder / file
            owner = each.name
            if (other := owners.setdefault(str(path).casefold(), owner)) != owner:
                raise BuildError(f"{other} and {owner} would both be built to {path}; rename one")
            files[path] = data
    return files


def show_warnings(name: str, remarks: list[Remark]) -> None:
    for remark in dict.fromkeys(remarks):
        if remark.is_warning:
            print(f"{remark.line or name}: warning: {remark.text}", file=sys.stderr)


def _with_progress(results: Iterable[_Item], count: int) -> Iterable[_Item]:
    if count < _MANY or not sys.stderr or not sys.stderr.isatty():
        return results
    from tqdm import tqdm  # Slow to import, so only for a long build that a person watches.

    return tqdm(results, total=count, unit="kernel", delay=1, leave=False)


def _results(tasks: list[Task], trace: Trace) -> Generator[tuple[Task, Stored], None, None]:
    work, most = partial(_compile, trace=trace), len(tasks) // _WORTH_A_PROCESS
    if most < 2 or trace.is_on:
        yield from zip(tasks, work(tasks), strict=True)
    else:
        from spvbuild.builder.workers import shared_out

        yield from shared_out(work, tasks, most)


def _front_end_name(task: Task) -> str:
    return task.built.kernel.front_end.name


def _compile(tasks: list[Task], trace: Trace) -> Iterator[Stored]:
    for name, group in groupby(tasks, _front_end_name):
        batch = list(group)
        jobs = [task.work for task in batch if isinstance(task.work, Job)]
        with closing(_modules(batch[0].built.kernel.front_end, jobs)) as modules:
            for task in batch:
                with collector_paused():  # Until the module is garbage, so that it is walked once.
                    result = _finish(task, _versions(task.work, name, modules), trace)
                yield Stored.of(result)


def _versions(
    work: Job | Instance, front_end: str, compiled: Iterator[ir.Module]
) -> list[tuple[Expression, ir.Module]]:
    if isinstance(work, Instance):
        return [(condition, ir.read(data)) for condition, data in work.modules]
    with blaming(f"{work.source.name}: the front end {front_end!r} failed"):
        module = next(compiled, None)
    if not isinstance(module, ir.Module):
        raise BuildError(f"{work.source.name}: the front end {front_end!r} gave no Module")
    return [(1, module)]


def _modules(front_end: FrontEnd, jobs: list[Job]) -> Generator[ir.Module, None, None]:
    yield from front_end.compile(jobs)


def _finish(task: Task, modules: list[tuple[Expression, ir.Module]], trace: Trace) -> Result:
    kernel, settings = task.built.kernel, task.settings
    function = task.work.function if isinstance(task.work, Instance) else None
    common = (kernel.source.name, settings.target, kernel.registry.rules, settings.bounds)
    *others, (_, unit) = [(c, Unit(module, *common, bool(function))) for c, module in modules]
    unit.label = task.built.name
    unit.alternatives += others
    place = task.built.name.replace(": ", "/") + (f"@{task.variant}" if task.variant else "")
    trace.begin(place, unit)
    passes = kernel.registry.passes(settings.disable)
    return build_module(unit, passes, task.variant, function, trace)


def _inputs(kernel: Kernel, digest_of: Callable[[Path], str]) -> Iterator[manifest.Input]:
    """The kernel's files that could be installed with it, for the loader to compare."""
    for place, path in kernel.installed_inputs().items():
        yield manifest.Input(place.relative_to(kernel.top).as_posix(), digest_of(path))
