"""Records what the compiler reads from the Python around a kernel, as routes to watch."""

from __future__ import annotations

import inspect
import operator
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial, partialmethod
from types import FunctionType, MethodType, ModuleType
from typing import Any

from spvbuild import lang
from spvbuild.lang import fingerprints
from spvbuild.lang.contents import is_helper, is_users, is_whole, special_methods
from spvbuild.lang.definition import RECORDER
from spvbuild.lang.digests import module_of
from spvbuild.lang.functions import unchecked
from spvbuild.lang.reach import read_reach
from spvbuild.lang.routes import (
    ABSENT,
    Route,
    has_plain_attributes,
    has_plain_items,
    is_mapping,
    look_up,
    name_of,
)
from spvbuild.lang.watch import LAZY, Computed, Routed, Trace, Watch

_FIXED_MODULES = ("spvbuild", "numpy", "math", "builtins", "typing")
_SCALARS = (int, float, bool, str, bytes, type(None))
_METHODS = (FunctionType, staticmethod, classmethod)
_WRAPPED = {
    MethodType: (".__func__", ".__self__"),
    staticmethod: (".__func__",),
    classmethod: (".__func__",),
    property: (".fget",),
    cached_property: (".func",),
    partial: (".func", ".args", ".keywords"),
    partialmethod: (".func", ".args", ".keywords"),
}


class Recorder:
    def __init__(
        self, kernel: FunctionType, is_own: Callable[[FunctionType], bool] | None = None
    ) -> None:
        """`is_own` is given for a wheel, and tells whether a helper will be in it."""
        self.trace, self._is_own = Trace(kernel), is_own
        self.lazy: set[Route] = set()
        self._routes: dict[int, Route] = {id(kernel): ()}
        """By identity. The trace keeps each object alive."""
        self._classes: dict[type, Route] = {}
        """The program's own, of the values that were read."""
        self._fingerprints: dict[Route, str] = {}
        self._done: dict[Any, Any] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        token = RECORDER.set(self)
        try:
            yield
        finally:
            RECORDER.reset(token)

    @cached_property
    def watch(self) -> Watch:
        """Once the kernel is compiled."""
        return Watch(self.trace)

    def fingerprints(self) -> dict[Route, str]:
        """For a wheel's manifest, in the order in which they were read."""
        trace, known = self.trace, self._fingerprints
        if not (is_own := self._is_own):
            return {}
        for route in list(trace.states)[len(known) :]:
            if content := trace.contents.get(route):
                known[route] = LAZY * (route in self.lazy) + fingerprints.fingerprint(content)
            else:
                helper = trace.value(route)
                known[route] = fingerprints.helper_fingerprint(helper, trace.kernel, is_own(helper))
        return known

    # What the compiler tells

    def variable(self, function: FunctionType, name: str) -> None:
        value = look_up(function, f":{name}")[0]
        is_own = self._is_own and (function is self.trace.kernel or self._is_own(function))
        is_fixed = is_own and (value is ABSENT or value is getattr(lang, name, ABSENT))
        if not is_fixed and not _is_fixed_module(value):
            self.part(function, f":{name}")

    def helper(self, function: FunctionType) -> None:
        if (key := (function, len(self._classes))) not in self._done:
            self._done[key] = None
            self._find(function)
        if function.__defaults__:
            self.part(function, ".__defaults__")
        if function.__kwdefaults__:
            self.part(self.part(function, ".__kwdefaults__"), "{}")

    def evaluated(self, function: Any, arguments: tuple[Any, ...], result: Any) -> None:
        """The compiler has run `function`, such as `len` or `==`, on values that it knows."""
        if function is getattr or function is hasattr:
            value = result if function is getattr else getattr(arguments[0], arguments[1], ABSENT)
            self._attribute(arguments[0], arguments[1], value)
        elif function is eval or type(getattr(function, "__self__", None)) in _METHODS:
            return  # An annotation's names are read one by one, and a method when it is inlined.
        elif isinstance(function, type) and is_users(function):
            if _has_own_new(function):
                read_reach(self, [function], ["__new__"])
        elif function is operator.getitem and self._is_plain_item(
            arguments[0], arguments[1], result
        ):
            if not is_whole(owner := arguments[0]):
                self._item(owner, f"[{arguments[1]!r}]")
        elif any(map(self._may_run_code, _leaves(arguments))):
            self._computed(function, arguments, result, "")

    # Routes

    def part(self, owner: Any, step: str) -> Any:
        """Reads a step from an object, if that has a route."""
        route = self._routes.get(id(owner))
        return ABSENT if route is None else self.read((*route, step))

    def route_of(self, value: Any) -> Route | None:
        return self._routes.get(id(value))

    def read(self, route: Route) -> Any:
        if route in self.trace.states:
            return self.trace.value(route)
        value = self.trace.read(route)
        if type(value) not in _SCALARS and value is not ABSENT:
            self._routes.setdefault(id(value), route)
            if is_users(kind := value if issubclass(type(value), type) else type(value)):
                self._classes.setdefault(kind, route if kind is value else (*route, ".__class__"))
        for steps, inner in content.objects if (content := self.trace.contents.get(route)) else ():
            if not _is_compilers(inner):
                self.read((*route, *steps))
        if self._routes.get(id(value)) == route:
            for step in _WRAPPED.get(type(value), ()):
                if is_mapping(inner := self.read((*route, step))) and step == ".keywords":
                    self.part(inner, "{}")
        return value

    def _attribute(self, owner: Any, name: str, value: Any) -> None:
        step, kind = f".{name}", type(owner)
        if issubclass(kind, type):
            self._routed_class(owner)
        if not is_users(kind) and (is_whole(owner) or id(owner) not in self._routes):
            return
        stored = look_up(owner, step)[0]
        is_method = type(stored) in _METHODS
        is_cached = type(inspect.getattr_static(kind, name, None)) is cached_property
        if is_whole(owner) and not is_method and name in getattr(kind, "_fields", ()):
            return
        if (stored is value or is_method) and has_plain_attributes(owner) and not is_cached:
            if type(stored) is classmethod and not isinstance(owner, type):
                self.part(owner, ".__class__")
            self.part(owner if id(owner) in self._routes else self._routed_class(kind), step)
        else:
            self._computed(getattr, (owner, name, ABSENT), value, step)

    def _item(self, owner: Any, step: str) -> None:
        if self._is_own and hasattr(type(owner), "__missing__"):  # The compiler may have added it.
            self.lazy.add((*self._routes[id(owner)], step))
            read_reach(self, [self.part(owner, ".default_factory")], [])
        self.part(owner, step)

    def _routed_class(self, kind: type) -> type:
        """For an object that the kernel made, or that is one of many in a sequence."""
        if id(kind) not in self._routes and kind in self._classes:
            self.read(self._classes[kind])
        return kind

    def _find(self, function: FunctionType) -> None:
        """Gives a route to a special method or a property, which the compiler took from a class."""
        for kind in list(self._classes):
            for base in filter(is_users, kind.__mro__):
                for name, member in vars(base).items():
                    inner = [look_up(member, step)[0] for step in _WRAPPED.get(type(member), ())]
                    if any(unchecked(each) is function for each in (member, *inner)):
                        self.part(self._routed_class(kind), f".{name}")
        if id(function) not in self._routes:  # It is what some code returned.
            first, *rest = function.__qualname__.split(".")
            route = (f"@{module_of(function)}", f"[{first!r}]", *(f".{each}" for each in rest))
            if Trace(self.trace.kernel).value(route) is function:
                self.read(route)

    def _is_plain_item(self, owner: Any, key: Any, result: Any) -> bool:
        if is_whole(owner):
            return not self._may_run_code(owner)
        if (
            not has_plain_items(owner)
            or type(key) not in (int, str)
            or self.route_of(owner) is None
        ):
            return False
        return owner is os.environ or look_up(owner, f"[{key!r}]")[0] is result

    def _may_run_code(self, value: Any) -> bool:
        """Whether an operation on it may give what its content does not tell."""
        kind = type(value)
        if is_whole(value) or isinstance(value, type):
            return is_users(kind) and bool(special_methods(kind))
        return is_users(kind) or (not callable(value) and id(value) in self._routes)

    def _computed(self, function: Any, arguments: tuple[Any, ...], result: Any, step: str) -> None:
        """A launch runs it again. A wheel's loader may not, so it checks what the code can read."""
        leaves = list(_leaves(arguments))
        key = (function, _identity(arguments))
        is_known = key in self._done and (is_whole(result) or id(result) in self._routes)
        if is_known or any(map(_is_compilers, leaves)):
            return
        self._done.setdefault(key, arguments)  # Kept alive, so that their ids stay theirs.
        if self._is_own:
            owners = [arguments[0]] if step else leaves
            owners += [self._routed_class(type(o)) for o in owners if self.route_of(o) is None]
            read_reach(self, owners, [step[1:]] if step else _names_for(function, owners))
            return
        names = (name_of(route) for each in leaves if (route := self.route_of(each)))
        computed = Computed(function, self._routed(arguments), next(names, "a property") + step)
        self.trace.set_result(computed, result)
        self.read((computed,))

    def _routed(self, argument: Any) -> Any:
        if (route := self.route_of(argument)) is not None:
            return Routed(route)
        return tuple(map(self._routed, argument)) if type(argument) is tuple else argument


def _leaves(value: Any, depth: int = 4) -> Iterator[Any]:
    """The value and what is inside it, but for the numbers of a table."""
    if type(value) is not tuple:
        yield value
    if depth and isinstance(value, tuple | list) and not set(map(type, value)).issubset(_SCALARS):
        for each in value:
            yield from _leaves(each, depth - 1)


def _names_for(function: Any, operands: list[Any]) -> list[str]:
    """What an operation may use, apart from the special methods that any code may."""
    is_text = getattr(function, "__name__", "") in ("str", "repr", "format")
    fields = (getattr(type(each), "__dataclass_fields__", ()) for each in operands)
    return [*(name for each in fields for name in each), *["__str__", "__repr__"] * is_text]


def _identity(value: Any) -> Any:
    return tuple(map(_identity, value)) if type(value) is tuple else id(value)


def _has_own_new(kind: type) -> bool:
    return is_helper(new := kind.__new__) and new.__code__.co_filename != "<string>"


def _is_compilers(value: Any) -> bool:
    """Such as a value that only the device knows."""
    return type(value).__module__.startswith("spvbuild_plugins.") and not isinstance(value, tuple)


def _is_fixed_module(value: Any) -> bool:
    return type(value) is ModuleType and value.__name__.partition(".")[0] in _FIXED_MODULES
