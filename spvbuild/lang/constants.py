"""Whether what a kernel read from the Python around it is still as it was when it was compiled."""

from __future__ import annotations

import ast
import inspect
import operator
import sys
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from types import (
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from spvbuild.errors import LoadError
from spvbuild.lang.definition import Definition
from spvbuild.lang.fingerprints import matches

Route = tuple[str, ...]
"""The way to a constant: a module, a name in it, and then steps such as `.size` and `['n']`."""

ABSENT = object()
_CONTAINERS = (list, dict, set, bytearray, np.ndarray, np.void, partial)
_PLAIN_DESCRIPTORS = (FunctionType, GetSetDescriptorType, MemberDescriptorType, staticmethod)
_names_in = vars(ModuleType)["__dict__"].__get__
"""Unlike `vars`, it wakes no lazy module."""
_call = operator.methodcaller("__call__")


class Watch:
    def __init__(self) -> None:
        self._watched: dict[Hashable, tuple[Callable[[], Any], Any]] = {}

    def add(self, key: Hashable, read: Callable[[], Any], value: Any) -> None:
        """`read` has just given `value`."""
        if key in self._watched:
            return
        if read() is value:
            self._watched[key] = (read, value)
        if read() is not value or _is_mutable(value):
            saved = _content(value)
            self._watched[key, "content"] = (lambda: _content(read()) == saved, True)

    def test(self) -> Callable[[], bool] | None:
        """Whether nothing has changed; None if nothing can. It runs at every launch."""
        if not self._watched:
            return None
        reads, values = zip(*self._watched.values(), strict=True)
        return lambda: all(map(operator.is_, map(_call, reads), values))


def first_changed(
    definition: Definition, fingerprints: Iterable[tuple[Route, str]], watch: Watch
) -> str:
    """The name of a constant that is not what a build saw, if any. The others are watched."""
    for route, expected in fingerprints:
        name = ".".join(route[:2]) + "".join(route[2:])
        try:
            if (read := _reader(definition, route)) is None:
                continue
            if not matches(value := read(), expected):
                return name
        except (ValueError, SyntaxError, TypeError, RecursionError) as error:  # A damaged manifest.
            raise LoadError(f"the constant {name} cannot be checked: {error!r}") from None
        if not callable(value):  # So that a kernel with only helpers pays nothing at a launch.
            watch.add(route, read, value)
    return ""


def part_of(owner: Any, get: Callable[[Any, Any], Any], key: Any) -> Any:
    try:
        return get(owner, key)
    except (AttributeError, LookupError, TypeError):
        return ABSENT


def runs_no_code(owner: Any, step: str) -> bool:
    """Whether it is a plain look-up. A manifest may ask for no other, such as a property."""
    kind = type(owner)
    if step[0] == "[":
        return not hasattr(kind, "__missing__") and _is_built_in(kind, "__getitem__")
    # Its class is asked first: a `cached_property` is stored only once it has run.
    of_class = ABSENT if isinstance(owner, type) else inspect.getattr_static(kind, step[1:], ABSENT)
    is_descriptor = hasattr(type(of_class), "__get__")
    found = of_class if is_descriptor else inspect.getattr_static(owner, step[1:], ABSENT)
    is_stored = not hasattr(type(found), "__get__") or isinstance(found, _PLAIN_DESCRIPTORS)
    return found is not ABSENT and is_stored and _is_built_in(kind, "__getattribute__")


def _is_built_in(kind: type, method: str) -> bool:
    found = inspect.getattr_static(kind, method, None)
    return isinstance(found, WrapperDescriptorType | MethodDescriptorType)


def _reader(definition: Definition, route: Route) -> Callable[[], Any] | None:
    """None for a module that was loaded in some way of its own."""
    module, name, *steps = route
    is_own = module == definition.module
    if not is_own and module not in sys.modules:
        return None
    names = definition.function.__globals__ if is_own else _names_in(sys.modules[module])
    read = partial(names.get, name, ABSENT)
    for step in steps:
        if not step or not runs_no_code(read(), step):
            return lambda: ABSENT
        key = step[1:] if step[0] == "." else ast.literal_eval(step[1:-1])
        read = partial(_step, read, getattr if step[0] == "." else operator.getitem, key)
    return read


def _step(read: Callable[[], Any], get: Callable[[Any, Any], Any], key: Any) -> Any:
    return part_of(read(), get, key)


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
