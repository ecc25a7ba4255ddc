"""Chooses which pipeline passes a launch needs. The loader supplies them, and runs them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from spvbuild.artifact.manifest import Build, Version
from spvbuild.artifact.pipeline_pass import WORKAROUNDS, PipelinePass
from spvbuild.runtime.facts import Facts


class ModuleCode(NamedTuple):
    """A module, with the manifest's description of it."""

    version: Version
    spirv: bytes


class PassRunner(NamedTuple):
    """The pipeline passes in their order, and the function that runs some on a kernel's module."""

    passes: Sequence[PipelinePass] = ()
    run: Callable[[str, Build, ModuleCode, Sequence[PipelinePass]], ModuleCode] | None = None


class PipelinePasses:
    """The pipeline passes of one program."""

    def __init__(self, name: str, build: Build, runner: PassRunner) -> None:
        self._name, self._build, self._run = name, build, runner.run
        skipped = build.skipped_passes
        self._passes = [
            each
            for each in runner.passes
            if each.name not in skipped and (each.required or WORKAROUNDS not in skipped)
        ]
        self._conditions: dict[tuple[Any, ...], list[tuple[PipelinePass, Any]]] = {}

    def needed(
        self, facts: Facts, version: int, workgroup: tuple[int, ...]
    ) -> tuple[PipelinePass, ...]:
        """The passes for one launch of that module."""
        driver = facts.key[0].driver
        if (conditions := self._conditions.get(key := (driver, version, workgroup))) is None:
            launch = self._build.versions[version].launch
            named = (each for each in self._passes if driver.startswith(each.drivers))
            conditions = [(each, each.when(launch, workgroup)) for each in named]
            self._conditions[key] = conditions
        needed = [each for each, when in conditions if when == 1 or facts.holds(when)]
        return tuple([_with_numbers(each, facts) if each.arguments else each for each in needed])

    def run(self, module: ModuleCode, passes: Sequence[PipelinePass]) -> ModuleCode:
        return self._run(self._name, self._build, module, passes) if self._run else module


def _with_numbers(found: PipelinePass, facts: Facts) -> PipelinePass:
    return found._replace(arguments=tuple(map(facts.number, found.arguments)))
