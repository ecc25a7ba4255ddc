"""The contract with plugin authors: the hooks, what they return, and what a pass is given."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import pluggy

from spvbuild.artifact.conditions import Expression, Value
from spvbuild.artifact.function import Function
from spvbuild.artifact.launch import ImplicitBuffer, Launch, Schedule
from spvbuild.errors import BuildError
from spvbuild.ir import Module
from spvbuild.rules import Rule, rule
from spvbuild.unit import Remark, Unit

__all__ = [
    "BOUNDS",
    "STAGES",
    "TARGETS",
    "BuildError",
    "FrontEnd",
    "Functions",
    "ImplicitBuffer",
    "Instance",
    "Job",
    "Launch",
    "Live",
    "Part",
    "Pass",
    "Remark",
    "Rule",
    "Scan",
    "Schedule",
    "Source",
    "Unit",
    "Value",
    "hookimpl",
    "later",
    "rule",
]

hookimpl = pluggy.HookimplMarker("spvbuild")
_hookspec = pluggy.HookspecMarker("spvbuild")

Stage = Literal["normalize", "optimize", "check", "legalize"]
STAGES: tuple[Stage, ...] = get_args(Stage)
BOUNDS = ("raise", "zero", "off")
TARGETS = {
    "vulkan1.0": (1, 0),
    "vulkan1.1": (1, 3),
    "vulkan1.2": (1, 5),
    "vulkan1.3": (1, 6),
    "vulkan1.4": (1, 6),
}
"""The newest SPIR-V that each Vulkan must accept."""


def later(name: str) -> Callable[..., Any]:
    """The function `"module:function"`, imported when it is first called."""
    module, function = name.split(":")

    def call(*args: Any) -> Any:
        return getattr(importlib.import_module(module), function)(*args)

    call.__module__ = module
    return call


class Hooks:
    """A plugin is a module that implements any of these, marked with `hookimpl`."""

    @staticmethod
    @_hookspec
    def spvbuild_passes() -> Iterable[Pass]:
        """The passes that the plugin adds."""
        return ()

    @staticmethod
    @_hookspec
    def spvbuild_front_ends() -> Iterable[FrontEnd]:
        """The kinds of source that the plugin turns into SPIR-V."""
        return ()

    @staticmethod
    @_hookspec
    def spvbuild_rules() -> Iterable[Rule]:
        """The rules that the plugin gives to the `folding` pass."""
        return ()


class Pass(NamedTuple):
    """Stages run in order; within one, passes run by `before` and `after`, then by name."""

    name: str
    run: Callable[[Unit], None]
    stage: Stage = "optimize"
    before: Sequence[str] = ()
    after: Sequence[str] = ()
    required: bool = False
    """Whether the `disable` setting is refused for it."""


@dataclass(frozen=True)
class Source:
    """A file that a front end may compile."""

    path: Path
    root: Path
    """The project's folder."""
    include_dirs: tuple[Path, ...] = ()
    packages: Mapping[str, Path] = field(default_factory=dict, compare=False)
    """Each of the project's packages and lone modules, by its dotted name."""

    @cached_property
    def name(self) -> str:
        return self.name_of(self.path)

    def name_of(self, path: Path) -> str:
        """What to call a file in messages and modules: never an absolute path."""
        try:
            return path.relative_to(self.root).as_posix()
        except ValueError:
            return path.name


class Scan(NamedTuple):
    """What a front end finds in a source without compiling it."""

    is_kernel: bool = True
    """False for a header."""
    includes: tuple[Path, ...] = ()
    """Every other file that any build of it may read."""
    may_be_included: bool = False
    """Whether it is a header after all if another source includes it."""


class Job(NamedTuple):
    source: Source
    defines: Mapping[str, str]
    target: str


class Instance(NamedTuple):
    """A kernel function, for one choice of types."""

    variant: str | None
    function: Function
    modules: Sequence[tuple[Expression, bytes]]
    """Each with when it runs. The last runs otherwise."""


class Part(NamedTuple):
    """One of the kernels in a source that may have many."""

    name: str
    bounds: str | None
    instances: Sequence[Instance]


class Live(NamedTuple):
    part: Part
    sources: Mapping[str, bytes]
    """By the names that its lines have."""
    is_current: Callable[[], bool] | None
    """Whether all that it read from the process is as it was; None if that cannot change."""


class Functions(NamedTuple):
    """What a front end for Python functions has. It runs at every build, as constants may be
    any Python; what it gives is then the cache's key."""

    compile_sources: Callable[[Sequence[Source]], Iterable[Sequence[Part]]]
    compile_live: Callable[[Any, Source], Live]
    """For a `lang.definition.Definition` in this process."""


class FrontEnd(NamedTuple):
    name: str
    suffixes: Sequence[str]
    """In lower case, with the dot."""
    compile: Callable[[Sequence[Job]], Iterable[Module]] = lambda jobs: ()
    """Gives a module for each job, in order, or raises `BuildError`. It gets many jobs at once."""
    scan: Callable[[Source], Scan] = lambda source: Scan()
    toolchain: Callable[[], str] = str
    """Text that changes whenever an outside compiler does; it is part of the cache's key."""
    takes_defines: bool = True
    requires: Callable[[], Sequence[str]] = tuple
    """What a project that has such sources must install to build them, as pip would take it."""
    functions: Functions | None = None
    """In place of `compile`."""
