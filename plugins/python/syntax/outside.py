"""What a kernel reads from the Python around it, and whether that is still as it was."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Hashable
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from spvbuild import lang
from spvbuild.errors import suggestion
from spvbuild_plugins.python.errors import Refusal, evaluated
from spvbuild_plugins.python.project.missing import Missing

_ABSENT = object()
_FIXED_MODULES = ("spvbuild", "numpy", "math", "builtins", "typing")
_FIXED_TYPES = (tuple, str, int, float, np.generic, np.ndarray, np.dtype, np.iinfo, np.finfo)
_CONTAINERS = (list, dict, set, bytearray, np.ndarray, np.void, partial)
_call = operator.methodcaller("__call__")


class Outside:
    def __init__(self) -> None:
        self._watched: dict[Hashable, tuple[Callable[[], Any], Any]] = {}

    def name(self, function: FunctionType, name: str, is_watched: bool) -> Any:
        read: Callable[[], Any] = partial(function.__globals__.get, name, _ABSENT)
        if name in (free := function.__code__.co_freevars):
            read = partial(_contents, (function.__closure__ or ())[free.index(name)])
        value = read()
        if is_watched and not _is_library(value):
            self._watch((id(function.__globals__), id(function.__closure__), name), read, value)
        if value is _ABSENT and (value := getattr(builtins, name, _ABSENT)) is _ABSENT:
            known = [*function.__globals__, *function.__code__.co_varnames]
            hint = f"; write spv.{name}" if hasattr(lang, name) else suggestion(name, known)
            raise Refusal(f"{name} is not defined{hint if 'choose from' not in hint else ''}")
        return present(value, name)

    def attribute(self, owner: Any, name: str, is_watched: bool) -> Any:
        read = partial(getattr, owner, name, _ABSENT)
        if (value := evaluated(read)) is _ABSENT:
            hint = suggestion(name, (each for each in dir(owner) if each[0] != "_"))
            whose = getattr(owner, "__name__", None) or f"a {type(owner).__name__}"
            raise Refusal(f"{whose} has no {name!r}{hint if 'choose from' not in hint else ''}")
        if is_watched and not isinstance(owner, _FIXED_TYPES) and not _is_library(owner):
            self._watch((id(owner), name), read, value)
        return present(value, name)

    def item(self, owner: Any, key: Any, value: Any, is_watched: bool) -> Any:
        if is_watched and not isinstance(owner, (*_FIXED_TYPES, list, type, range, bytes)):
            self._watch((id(owner), repr(key)), partial(_item, owner, key), value)
        return present(value, "this item")

    def helper(self, function: FunctionType) -> None:
        """IPython's autoreload gives a function new code."""
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            if getattr(function, name) is not None:
                self.attribute(function, name, is_watched=True)

    def test(self) -> Callable[[], bool] | None:
        """Whether nothing has changed; None if nothing can. It runs at every launch."""
        if not self._watched:
            return None
        reads, values = zip(*self._watched.values(), strict=True)
        return lambda: all(map(operator.is_, map(_call, reads), values))

    def _watch(self, key: Hashable, read: Callable[[], Any], value: Any) -> None:
        if key in self._watched:
            return
        if read() is value:
            self._watched[key] = (read, value)
        if read() is not value or _is_mutable(value):
            saved = _content(value)
            self._watched[key, "content"] = (lambda: _content(read()) == saved, True)


def present(value: Any, name: str) -> Any:
    if isinstance(value, Missing):
        raise Refusal(f"{name} has no value while the package is built: {Missing.why(value)}")
    return value


def _item(owner: Any, key: Any) -> Any:
    try:
        return owner[key]
    except LookupError:
        return _ABSENT


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _is_library(value: Any) -> bool:
    return isinstance(value, ModuleType) and value.__name__.partition(".")[0] in _FIXED_MODULES


def _is_mutable(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_is_mutable, value))
    return isinstance(value, _CONTAINERS)


def _content(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.void):
        return value.shape, value.tobytes()
    if isinstance(value, partial):
        return _content((value.args, value.keywords))
    if isinstance(value, dict):
        return _content(list(value.items()))
    if isinstance(value, tuple | list) and any(map(_is_mutable, value)):
        return list(map(_content, value))
    return repr(value)
