"""Access paths from a kernel's function to the values that it reads, and how to follow them.

A path is a tuple of steps. No step that a manifest can hold runs any of the program's code:

    :name    the variable that a function sees, in its closure or its module
    .name    an attribute as it is stored, so a property is not called
    [key]    an item, by a literal key
    {}       all the items of a set or an array of objects, or those of a mapping as pairs
    @module  the namespace of a module
"""

from __future__ import annotations

import inspect
import os
import sys
from ast import literal_eval
from collections import deque
from collections.abc import Callable
from enum import EnumMeta
from types import (
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from spvbuild.lang.dependencies.digests import module_of

AccessPath = tuple[Any, ...]
Guard = tuple[Callable[[Any, Any, Any], Any], Any, Any, Any]
"""`(get, owner, key, value)`, which holds while `get(owner, key, ABSENT) is value`."""

ABSENT = object()
_names_in = vars(ModuleType)["__dict__"].__get__
"""Unlike `vars`, it wakes no lazy module."""


def look_up(owner: Any, step: str) -> tuple[Any, list[Guard]]:
    """Follows one step. Returns the value or `ABSENT`, and guards that hold while it stays."""
    return _STEPS[step[0]](owner, step[1:])


def name_of(path: AccessPath) -> str:
    """An access path as the program would write it, for messages."""
    name = ""
    for step in map(str, path):
        if step[:1] in (":", "@"):
            name = step[1:]
        elif path[0] == f"@{name}" and step[:2] == "['":
            name += f".{step[2:-2]}"
        elif step not in ("{}", ".__func__", ".fget", ".__class__"):
            name += step
    return name


def is_mapping(value: Any) -> bool:
    """Whether the value is a dict or a mapping proxy. None of its code runs."""
    return issubclass(type(value), dict | MappingProxyType)


def has_plain_items(owner: Any) -> bool:
    """Whether `owner[key]` gives just what the step `[key]` does, where that finds anything."""
    kinds = (dict, MappingProxyType, tuple, list, deque)
    found = inspect.getattr_static(type(owner), "__getitem__", None)
    return owner is os.environ or any(found is vars(kind)["__getitem__"] for kind in kinds)


def has_plain_attributes(owner: Any) -> bool:
    """Whether the object's class leaves `__getattribute__` as it is."""
    found = inspect.getattr_static(type(owner), "__getattribute__", None)
    return type(found) is WrapperDescriptorType


def _variable(function: Any, name: str) -> tuple[Any, list[Guard]]:
    if type(function) is not FunctionType:
        return ABSENT, []
    if name not in (free := function.__code__.co_freevars):
        return _guarded(dict.get, function.__globals__, name)
    return _guarded(_cell_contents, (function.__closure__ or ())[free.index(name)], None)


def _attribute(owner: Any, name: str) -> tuple[Any, list[Guard]]:
    kind = type(owner)
    if name == "__class__":
        return kind, []
    if issubclass(kind, EnumMeta) and name in (members := vars(owner).get("_member_map_", ())):
        return members[name], []
    found = inspect.getattr_static(owner, name, ABSENT)
    is_plain = found is not ABSENT and not hasattr(type(found), "__get__")
    if type(found) in (GetSetDescriptorType, MemberDescriptorType):
        try:
            found, is_plain = found.__get__(owner), True
        except (AttributeError, TypeError, ValueError):  # An empty slot, or the class's own view.
            found = ABSENT
    if is_plain and has_plain_attributes(owner):
        return found, [(getattr, owner, name, found)]
    # `getattr` would bind a method or run a property, so each namespace is checked instead.
    guards: list[Guard] = []
    is_class = issubclass(kind, type)
    if not is_class and kind.__dictoffset__:
        guards += _guarded(dict.get, object.__getattribute__(owner, "__dict__"), name)[1]
    for base in (owner if is_class else kind).__mro__[:-1]:
        guards += _guarded(MappingProxyType.get, vars(base), name)[1]
        if name in vars(base):
            break
    return found, guards


def _item(owner: Any, rest: str) -> tuple[Any, list[Guard]]:
    key, kind = literal_eval(rest[:-1]), type(owner)
    if owner is os.environ:
        return os.environ.get(key, ABSENT), [(_is_in_environment, key, os.environ.get(key), True)]
    if is_mapping(owner):
        return _guarded(dict.get if issubclass(kind, dict) else kind.get, owner, key)
    for base in (tuple, list, deque):
        if issubclass(kind, base) and type(key) is int and key < base.__len__(owner):
            return base.__getitem__(owner, key), []
    return ABSENT, []


def _items(owner: Any, _: str) -> tuple[Any, list[Guard]]:
    if type(owner) in (set, frozenset):
        return tuple(sorted(owner, key=lambda each: type(each).__name__)), []
    if type(owner) is np.ndarray and owner.dtype == object:
        return tuple(owner.flat), []
    if not is_mapping(owner):
        return ABSENT, []
    base: Any = dict if issubclass(type(owner), dict) else MappingProxyType
    pairs = list(base.items(owner))
    guards: list[Guard] = [(base.get, owner, key, value) for key, value in pairs]
    if all(type(key) is str for key, _ in pairs):  # A set may have given them their order.
        pairs.sort(key=lambda pair: pair[0])
    return tuple(pairs), [*guards, (has_length, owner, len(pairs), True)]


def _module(function: Any, name: str) -> tuple[Any, list[Guard]]:
    if type(function) is FunctionType and name == module_of(function):
        return function.__globals__, []
    module = sys.modules.get(name)
    return _names_in(module) if issubclass(type(module), ModuleType) else ABSENT, []


def _guarded(get: Callable[[Any, Any, Any], Any], owner: Any, key: Any) -> tuple[Any, list[Guard]]:
    value = get(owner, key, ABSENT)
    return value, [(get, owner, key, value)]


def _cell_contents(cell: Any, _: Any, default: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return default


def _is_in_environment(key: str, value: str | None, _: Any) -> bool:
    return os.environ.get(key) == value


def has_length(owner: Any, length: int, _: Any) -> bool:
    """The guard function that tests a container's length."""
    return len(owner) == length


_STEPS = {":": _variable, ".": _attribute, "[": _item, "{": _items, "@": _module}
