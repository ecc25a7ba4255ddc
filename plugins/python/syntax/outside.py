"""Reads the Python around a kernel, and remembers what was read."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable
from dataclasses import is_dataclass
from enum import Enum
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from spvbuild import lang
from spvbuild.errors import suggestion
from spvbuild.lang.constants import ABSENT, Route, Watch, part_of, runs_no_code
from spvbuild.lang.digests import module_of
from spvbuild.lang.fingerprints import fingerprint
from spvbuild_plugins.python.errors import Refusal, evaluated
from spvbuild_plugins.python.project.missing import Missing

_FIXED_MODULES = ("spvbuild", "numpy", "math", "builtins", "typing")
_HOLDERS = (dict, ModuleType, type, FunctionType)
_FIXED_TYPES = (tuple, str, int, float, np.generic, np.ndarray, np.dtype, np.iinfo, np.finfo)


class Outside:
    def __init__(self) -> None:
        self.watch = Watch()
        self.fingerprints: dict[Route, str] = {}
        """For a wheel, whose loader cannot be given `watch`."""
        self._routes: dict[int, tuple[Route, Any]] = {}
        """To each value whose parts are recorded one by one, by identity."""
        self._recorded: set[Route] = set()
        self._read_whole: set[Route] = set()

    def name(self, function: FunctionType, name: str, is_watched: bool) -> Any:
        read: Callable[[], Any] = partial(function.__globals__.get, name, ABSENT)
        if name in (free := function.__code__.co_freevars):
            read = partial(_contents, (function.__closure__ or ())[free.index(name)])
        value = read()
        if is_watched and not _is_library(value):
            self.watch.add((id(function.__globals__), id(function.__closure__), name), read, value)
            if name not in free and value is not getattr(lang, name, ABSENT):
                self._record((module_of(function), name), value)
        if value is ABSENT and (value := getattr(builtins, name, ABSENT)) is ABSENT:
            known = [*function.__globals__, *function.__code__.co_varnames]
            hint = f"; write spv.{name}" if hasattr(lang, name) else suggestion(name, known)
            raise Refusal(f"{name} is not defined{hint if 'choose from' not in hint else ''}")
        return present(value, name)

    def attribute(self, owner: Any, name: str, is_watched: bool) -> Any:
        read = partial(getattr, owner, name, ABSENT)
        if (value := evaluated(read)) is ABSENT:
            hint = suggestion(name, (each for each in dir(owner) if each[0] != "_"))
            whose = getattr(owner, "__name__", None) or f"a {type(owner).__name__}"
            raise Refusal(f"{whose} has no {name!r}{hint if 'choose from' not in hint else ''}")
        if is_watched and not isinstance(owner, _FIXED_TYPES) and not _is_library(owner):
            self.watch.add((id(owner), name), read, value)
        self._record_part(owner, f".{name}", value)
        return present(value, name)

    def item(self, owner: Any, key: Any, value: Any, is_watched: bool) -> Any:
        if is_watched and not isinstance(owner, (*_FIXED_TYPES, list, type, range, bytes)):
            read = partial(part_of, owner, operator.getitem, key)
            self.watch.add((id(owner), repr(key)), read, value)
        if id(owner) in self._routes and type(key) in (int, str):
            self._record_part(owner, f"[{key!r}]", value)
        return present(value, "this item")

    def helper(self, function: FunctionType) -> None:
        """IPython's autoreload gives a function new code."""
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            if getattr(function, name) is not None:
                self.attribute(function, name, is_watched=True)

    def _record_part(self, owner: Any, step: str, value: Any) -> None:
        if id(owner) not in self._routes:
            return
        route = self._routes[id(owner)][0]
        if runs_no_code(owner, step):
            self._record((*route, step), value)
        elif numbers := _numbers_in(owner):  # What a property is likely to be worked out from.
            for name, number in numbers.items():
                self._record((*route, f".{name}"), number)
        else:
            self._read_whole.add(route)
            self.fingerprints |= {route: found} if (found := fingerprint(owner)) else {}
        if not callable(owner) and route not in self._read_whole:  # Its other parts may differ.
            self.fingerprints.pop(route, None)

    def _record(self, route: Route, value: Any) -> None:
        if route in self._recorded or value is ABSENT:
            return
        self._recorded.add(route)
        if found := fingerprint(value):
            self.fingerprints[route] = found
        if not found or isinstance(value, _HOLDERS) or is_dataclass(value):
            self._routes[id(value)] = (route, value)


def present(value: Any, name: str) -> Any:
    if isinstance(value, Missing):
        raise Refusal(f"{name} has no value while the package is built: {Missing.why(value)}")
    return value


def _numbers_in(owner: Any) -> dict[str, Any]:
    held = {} if isinstance(owner, Enum | type | ModuleType) else getattr(owner, "__dict__", {})
    return {
        name: value
        for name, value in held.items()
        if isinstance(value, int | float | np.number | np.ndarray)
        and runs_no_code(owner, f".{name}")
    }


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def _is_library(value: Any) -> bool:
    return isinstance(value, ModuleType) and value.__name__.partition(".")[0] in _FIXED_MODULES
