"""`kernel`: finds what a wheel holds for a Python function, or else compiles it."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, overload

from spvbuild.artifact.manifest import FOLDER
from spvbuild.errors import BuildError, LoadError
from spvbuild.lang.definition import Definition, define
from spvbuild.loader import files
from spvbuild.loader.pipeline_passes import RUNNER
from spvbuild.runtime.family import Family, FunctionKernel
from spvbuild.runtime.kernel import Kernel
from spvbuild.runtime.launcher import Launcher, P
from spvbuild.runtime.program import Loaded
from spvbuild.runtime.selection import Plan

_Function = TypeVar("_Function", bound=Callable[..., None])

if TYPE_CHECKING:
    from spvbuild.runtime.profile import Profile

    # These keep the function's whole type, as a ParamSpec would lose its type variables.
    class _TypedLauncher(Launcher[...], Generic[_Function]):
        @property
        def __call__(self) -> _Function: ...
        def plan(
            self: _TypedLauncher[Callable[P, None]], /, *args: P.args, **kwargs: P.kwargs
        ) -> Plan: ...

        def schedules(
            self: _TypedLauncher[Callable[P, None]], /, *args: P.args, **kwargs: P.kwargs
        ) -> list[str]: ...

        def profile(
            self: _TypedLauncher[Callable[P, None]], /, *args: P.args, **kwargs: P.kwargs
        ) -> Profile: ...

        def using(self, schedule: str) -> _TypedLauncher[_Function]: ...

    class _TypedKernel(Kernel[...], Generic[_Function]):
        def __getitem__(self, invocations: int | tuple[int, ...]) -> _TypedLauncher[_Function]: ...
        def groups(self, gx: int, gy: int = 1, gz: int = 1) -> _TypedLauncher[_Function]: ...


@overload
def kernel(function: _Function, /) -> _TypedKernel[_Function]: ...
@overload
def kernel(
    *,
    workgroup: int | tuple[int, ...] | None = None,
    fastmath: bool = False,
    bounds: Literal["raise", "zero", "off"] | None = None,
) -> Callable[[_Function], _TypedKernel[_Function]]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Make a typed Python function a kernel. Nothing is read or compiled until its first use.

    `workgroup` fixes the workgroup's size, which shared memory, barriers and subgroups need.
    `fastmath` lets the device fuse and reorder floats, and forget NaN, infinity and signed zero.
    `bounds` takes the place of the project's setting.
    """
    frame = sys._getframe(1)
    if function is None:
        return lambda function: _PythonKernel(define(function, frame, **options))
    return _PythonKernel(define(function, frame, **options))


class _PythonKernel(FunctionKernel[P]):
    def __init__(self, definition: Definition) -> None:
        self.definition, function = definition, definition.function
        super().__init__(function.__name__, partial(_find, definition))
        self.__wrapped__, self.__doc__ = function, function.__doc__
        self.__name__, self.__qualname__ = function.__name__, function.__qualname__
        self.__module__ = function.__module__

    def __reduce__(self) -> Any:
        """By reference, as a function is."""
        return self.__qualname__


def _find(definition: Definition) -> Family:
    builds, is_current = _installed(definition), None
    name = f"{definition.module}.{definition.function.__name__}"
    if builds and (constants := _constants_of(builds)):
        from spvbuild.lang.constants import Watch, first_changed

        if changed := first_changed(definition, constants, watch := Watch()):
            raise LoadError(
                f"{changed} is not what it was when {name} was built; pass it as an argument if it"
                " varies, or build and install the package again"
            )
        is_current = watch.test()
    if not builds and getattr(sys, "frozen", False):
        raise LoadError(
            f"{name} was not built into this bundle; make it when its module is imported"
        )
    if not builds:
        from spvbuild.builder.live import build_function

        try:
            built, (_, sources, is_current) = build_function(definition)
        except BuildError as error:
            raise error.with_traceback(None) from error.__cause__  # It names the place itself.
        builds = [
            Loaded(build, modules.__getitem__, sources.get, pipeline_passes=RUNNER)
            for build, modules, _ in built.results
        ]
    signature = inspect.signature(definition.function, follow_wrapped=False)
    return Family([build._replace(signature=signature) for build in builds], is_current)


def _constants_of(builds: list[Loaded]) -> tuple[tuple[tuple[str, ...], str], ...]:
    functions = (build.build.entries[0].function for build in builds)
    return tuple({each for function in functions if function for each in function.constants})


def _installed(definition: Definition) -> list[Loaded]:
    names, name = definition.function.__globals__, definition.function.__code__.co_name
    if not (file := names.get("__file__")) or not (origin := definition.origin):
        return []
    *folders, module = definition.module.split(".") + ["__init__"] * ("__path__" in names)
    label = f"{definition.module}.{name}"
    if folders:
        readers = list(files.package_folders(folders[0]).values())
    else:
        readers = [files.reader(os.path.dirname(file), names.get("__loader__"))]
    for read, stem in product(readers, [f"{module}.{name}", f"{module}.{name}-{origin}"]):
        read_built = partial(read, FOLDER, *folders[1:])
        if manifest := files.manifest_named(read_built, stem, label):
            files.require_fresh(manifest, read, f"{folders[0]}/" if folders else "", label)
            function, source = manifest.builds[0].entries[0].function, files.sources(manifest, read)
            if function and function.origin == origin:
                return [files.loaded(read_built, stem, b, label, source) for b in manifest.builds]
    return []
