"""Finds what a property or a special method can read, from the names in its code.

A wheel's loader runs none of the program's code, so it checks these values in place of the result.
Any attribute that the code names is read on any object that the code can reach.
"""

from __future__ import annotations

import dis
import inspect
import os
import sys
from collections.abc import Sequence
from functools import cached_property, partial
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

from spvbuild.lang.contents import is_helper, is_users, is_whole, special_methods
from spvbuild.lang.functions import codes_in, is_library
from spvbuild.lang.routes import ABSENT, is_mapping, look_up

if TYPE_CHECKING:
    from spvbuild.lang.recorder import Recorder

_MAX_READS = 2000
_NOT_READERS = "init post_init new del repr str setattr delattr setitem delitem enter exit"
_FUNCTIONS = ("__func__", "fget", "func", "__wrapped__")
_IN_WRAPPERS = (*_FUNCTIONS, "__self__", "args", "keywords")
_IN_COLLECTIONS = ("data", "maps")
"""Where `UserDict`, `UserList` and `ChainMap` keep their items."""


def read_reach(recorder: Recorder, objects: Sequence[Any], names: Sequence[str]) -> None:
    """Starts from those attributes of the objects, and from their special methods."""
    reach = _Reach(recorder, names)
    for each in objects:
        reach.add(each)
    reach.read_attributes()


class _Reach:
    def __init__(self, recorder: Recorder, names: Sequence[str]) -> None:
        self._recorder, self._names = recorder, dict.fromkeys(names)
        self._stored: set[str] = set()
        self._objects: list[Any] = []
        self._seen: set[Any] = set()
        self._limit = len(recorder.trace.states) + _MAX_READS

    def add(self, value: Any) -> None:
        if id(value) in self._seen or (route := self._recorder.route_of(value)) is None:
            return None
        self._seen.add(id(value))
        kind = type(value)
        if kind is FunctionType:
            return self._add_function(value) if is_helper(value) else None
        if is_mapping(value):
            self._read(value, "{}")
        for steps, _ in self._recorder.trace.contents[route].objects:
            self.add(self._recorder.trace.value((*route, *steps)))
        if is_users(kind) or issubclass(kind, type | ModuleType):
            methods = special_methods(value if issubclass(kind, type) else kind)
            self._names |= {n: None for n in methods if n[2:-2] not in _NOT_READERS.split()}
            self._names |= {"__getattr__": None} if issubclass(kind, ModuleType) else {}
        if is_users(kind) or not is_whole(value):
            self._objects.append(value)
        is_wrapper = kind in (MethodType, property, partial) or hasattr(kind, "__get__")
        for name in _IN_WRAPPERS if is_wrapper and not is_users(kind) else ():
            self._read(value, f".{name}")
        for name in _IN_COLLECTIONS if hasattr(kind, "__len__") and not is_whole(value) else ():
            self._read(value, f".{name}")
        return None

    def read_attributes(self) -> None:
        """Until the functions that it finds add no more names and no more objects."""
        while pending := [
            (owner, name)
            for owner in self._objects
            for name in self._names
            if (id(owner), name) not in self._seen
        ]:
            for owner, name in pending:
                self._seen.add((id(owner), name))
                self._read_attribute(owner, name)

    def _read_attribute(self, owner: Any, name: str) -> None:
        if owner is os.environ:
            self._recorder.part(owner, f"[{name!r}]")
        elif name == "super":
            self._read(owner, ".__bases__" if isinstance(owner, type) else ".__class__")
        elif type(inspect.getattr_static(type(owner), name, None)) is cached_property:
            self._recorder.part(owner, ".__class__")
            self._read(type(owner), f".{name}")
            self._read(owner, f".{name}", is_lazy=True)
        elif name.isidentifier():
            self._read(owner, f".{name}", name in self._stored)

    def _add_function(self, function: FunctionType) -> None:
        codes = list(codes_in(function.__code__))
        names = [name for code in codes for name in code.co_names]
        texts = [each for code in codes for each in code.co_consts if type(each) is str]
        self._names |= dict.fromkeys([*names, *filter(str.isidentifier, texts)])
        steps = [step for code in codes for step in dis.get_instructions(code)]
        self._stored |= {s.argval for s in steps if s.opname in ("STORE_ATTR", "STORE_GLOBAL")}
        variables = [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]
        for name in (*variables, *function.__code__.co_freevars):
            self._read(function, f":{name}", name in self._stored)
        package = function.__globals__.get("__package__")
        for name in (step.argval for step in steps if step.opname == "IMPORT_NAME"):
            for module in (name, f"{package}.{name}".rstrip(".")):
                if module in sys.modules and not is_library(module):
                    self.add(self._recorder.read(("@sys", "['modules']", f"[{module!r}]")))
        if "environ" in names or "getenv" in names:
            self.add(self._recorder.read(("@os", "['environ']")))
        self._read(function, ".__defaults__")
        self._read(function, ".__kwdefaults__")

    def _read(self, owner: Any, step: str, is_lazy: bool = False) -> None:
        recorder, value = self._recorder, look_up(owner, step)[0]
        route = recorder.route_of(owner)
        if route is None or len(recorder.trace.states) > self._limit or not _can_differ(value):
            return
        if value is None and step in (".__defaults__", ".__kwdefaults__"):
            return
        if is_lazy and not is_whole(value):
            return
        if is_lazy and (*route, step) not in recorder.trace.states:
            recorder.lazy.add((*route, step))
        self.add(recorder.part(owner, step))


def _can_differ(value: Any) -> bool:
    """A library's own code is left out, as it differs with its version and means the same."""
    kind = type(value)
    if value is ABSENT or kind.__module__.startswith("spvbuild_plugins."):
        return False
    if kind is ModuleType:
        return not is_library(value.__name__)
    if kind is FunctionType:
        return is_helper(value) and value.__code__.co_filename != "<string>"
    if issubclass(kind, type):
        return is_users(value)
    if is_users(kind) or is_whole(value):
        return True
    if callable(value) or hasattr(kind, "__get__"):
        return any(_can_differ(look_up(value, f".{name}")[0]) for name in _FUNCTIONS)
    return True
