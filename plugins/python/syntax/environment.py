"""Reads the Python around a kernel, and tells the recorder what was read."""

from __future__ import annotations

import builtins
from types import FunctionType, ModuleType
from typing import Any

from spvbuild import lang
from spvbuild.errors import suggestion
from spvbuild.lang.definition import RECORDER
from spvbuild.lang.dependencies.functions import unchecked
from spvbuild.lang.dependencies.guards import Guards
from spvbuild.lang.dependencies.paths import ABSENT, AccessPath, look_up
from spvbuild.lang.dependencies.recorder import Recorder
from spvbuild_plugins.python.errors import CompileError, Missing, evaluated


class Environment:
    """Resolves the globals, closures and attributes that a kernel reads."""

    def __init__(self) -> None:
        self._recorder: Recorder = RECORDER.get()
        """None for the routines of our own library, which read nothing that can change."""

    @property
    def watch(self) -> Guards:
        """The guards on everything that has been read."""
        return self._recorder.watch

    @property
    def fingerprints(self) -> dict[AccessPath, str]:
        """The fingerprint of each dependency, for a wheel's manifest."""
        return self._recorder.fingerprints()

    def name(self, function: FunctionType, name: str, is_watched: bool) -> Any:
        """The value of a function's global, closure variable or built-in."""
        value = look_up(function, f":{name}")[0]
        if is_watched:
            self._recorder.variable(function, name)
        if value is ABSENT and (value := getattr(builtins, name, ABSENT)) is ABSENT:
            known = [*function.__globals__, *function.__code__.co_varnames]
            is_ours = not isinstance(getattr(lang, name, lang), ModuleType)
            hint = f"; write spv.{name}" if is_ours else suggestion(name, known)
            raise CompileError(f"{name} is not defined{hint if 'choose from' not in hint else ''}")
        return require_present(value, name)

    def attribute(self, owner: Any, name: str) -> Any:
        """An attribute of a compile-time constant."""
        if (value := evaluated(getattr, owner, name, ABSENT)) is ABSENT:
            hint = suggestion(name, (each for each in dir(owner) if each[0] != "_"))
            whose = getattr(owner, "__name__", None) or f"a {type(owner).__name__}"
            raise CompileError(
                f"{whose} has no {name!r}{hint if 'choose from' not in hint else ''}"
            )
        return require_present(value, name)

    def helper(self, function: FunctionType) -> None:
        """Records that the kernel depends on a helper's code and defaults."""
        self._recorder.helper(function)


def require_present(value: Any, name: str) -> Any:
    """Returns a value that was read, unless it is `Missing` or has masked elements."""
    if isinstance(value, Missing):
        raise CompileError(f"{name} has no value while the package is built: {Missing.why(value)}")
    if type(value).__name__ == "MaskedArray" and value.mask.any():  # numpy.ma is slow to import.
        raise CompileError(
            f"{name} has masked elements, which a kernel cannot skip; use its .filled()"
        )
    return unchecked(value)
