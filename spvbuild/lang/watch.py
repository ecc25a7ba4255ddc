"""Whether what a kernel read from the Python around it is still as it was when it was compiled.

Each read is a route from the kernel's function. A wheel holds the routes with their fingerprints,
and the first call compares those. From then on, as for a kernel that was compiled in this process,
each launch compares the identity of each object on the routes. Only if one differs are the routes
followed again, to see whether any content did.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import Enum
from functools import cached_property
from types import FunctionType
from typing import Any, NamedTuple

from spvbuild import lang
from spvbuild.errors import LoadError
from spvbuild.lang import fingerprints
from spvbuild.lang.contents import Content, is_helper, is_users, is_whole
from spvbuild.lang.functions import is_library, unchecked
from spvbuild.lang.routes import ABSENT, Check, Route, look_up, name_of

LAZY = "?"
"""Starts the fingerprint of what a property stores, which may also be unset yet."""
_FAILED = object()


class Routed(NamedTuple):
    """An argument of a `Computed` step."""

    route: Route


class Computed:
    """A step that runs the program's code, such as a property or `len`. No manifest holds one."""

    def __init__(self, function: Callable[..., Any], arguments: Any, name: str) -> None:
        self.function, self.arguments, self._name = function, arguments, name

    def __str__(self) -> str:
        return self._name


class Trace:
    """Follows routes once. It keeps the state at the end of each, and checks that it lasts."""

    def __init__(self, kernel: FunctionType, trusts_imports: bool = False) -> None:
        """With `trusts_imports`, a name such as `len` or `sin` that has its usual meaning now is
        not checked again, so that a launch pays nothing for it."""
        self.kernel, self.trusts_imports = kernel, trusts_imports
        self.states: dict[Route, Any] = {}
        self.contents: dict[Route, Content] = {}
        self.checks: dict[Any, Check] = {}
        self._values: dict[Route, Any] = {(): kernel}
        self._first_routes: dict[int, Route] = {}

    def value(self, route: Route) -> Any:
        if route not in self._values:
            if isinstance(step := route[-1], Computed):
                self.set_result(step, _result(step.function, self._filled(step.arguments)))
            else:
                found, checks = look_up(self.value(route[:-1]), step)
                self._values[route] = unchecked(found)
                if not (self.trusts_imports and step[0] == ":" and _is_usual(step[1:], found)):
                    self._add(checks)
        return self._values[route]

    def set_result(self, step: Computed, result: Any) -> None:
        self._values[step,] = result = unchecked(result)
        content, call = Content(result), (step.function, self._filled(step.arguments))
        state = content.state() if is_whole(result) and not content.objects else None
        self._add([(_gives, call, (result, state), True)])

    def read(self, route: Route) -> Any:
        """An object that is met again counts as just that, since its parts are read only once."""
        value = self.value(route)
        if (
            _has_parts(value)
            and (first := self._first_routes.setdefault(id(value), route)) != route
        ):
            self.contents[route] = Content(f"same as {' '.join(map(str, first))}")
            self.states[route] = first
        elif is_helper(value):
            self.states[route] = id(value.__code__), value.__code__  # Annotations are not in it.
            self._add([(getattr, value, "__code__", value.__code__)])
        else:
            content = self.contents[route] = Content(value)
            self.states[route] = content.state()
            self._add(content.checks)
            if is_users(type(value)) and not is_whole(value):
                self._add([(_class_of, value, None, type(value))])
        return value

    def matches(self, route: Route, expected: str) -> bool:
        """Whether a route that has been read has the fingerprint."""
        value = self.value(route)
        if expected.startswith(LAZY) and (
            value is None or value is ABSENT or type(value) is cached_property
        ):
            return True
        if route not in self.contents:
            return fingerprints.helper_matches(value, self.kernel, expected)
        if expected.startswith("def "):
            return False
        return fingerprints.matches(self.contents[route], expected.removeprefix(LAZY))

    def _filled(self, argument: Any) -> Any:
        if type(argument) is Routed:
            return self.value(argument.route)
        return tuple(map(self._filled, argument)) if type(argument) is tuple else argument

    def _add(self, checks: Iterable[Check]) -> None:
        for check in checks:
            get, owner, key, _ = check
            self.checks[get, id(owner), key if type(key) is str else id(key)] = check


class Watch:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._checks = trace, tuple(trace.checks.values())
        self.changed = ""
        """The name of the value that was last found changed."""
        self.is_edit = False
        """Whether that is a helper or a class that was defined again, as in a notebook."""

    def test(self) -> Callable[[], bool] | None:
        """Whether nothing has changed; None if nothing can."""
        return self._is_current if self._checks else None

    def expire(self) -> None:
        self._checks, self._trace.states = ((_class_of, None, None, None),), {(): None}

    def _is_current(self) -> bool:
        """Whether all that the kernel read is unchanged. Every launch calls this."""
        for get, owner, key, value in self._checks:
            if get(owner, key, ABSENT) is not value:
                return self._follow_again()
        return True

    def _follow_again(self) -> bool:
        trace = Trace(self._trace.kernel, self._trace.trusts_imports)
        for route, state in self._trace.states.items():
            value = trace.read(route)
            if trace.states[route] != state:
                old, self.changed = self._trace.value(route), name_of(route)
                are_code = all(type(v) is FunctionType or isinstance(v, type) for v in (old, value))
                self.is_edit = are_code and old.__qualname__ == value.__qualname__
                return False
        self._trace, self._checks = trace, tuple(trace.checks.values())
        return True


def watch_built(kernel: FunctionType, reads: Iterable[tuple[Route, str]]) -> Watch:
    """For a wheel's kernel. The watch's `changed` is set if a value is not what the build saw."""
    trace, changed = Trace(kernel, trusts_imports=True), ""
    for route, expected in reads:
        try:
            if expected.startswith("1:"):
                from spvbuild.lang import format_1

                is_same = format_1.matches_at(trace, route, expected[2:])
            else:
                trace.read(route)
                is_same = trace.matches(route, expected)
        except (ValueError, SyntaxError, TypeError, LookupError, RecursionError) as error:
            # A damaged manifest.
            raise LoadError(f"the constant {name_of(route)} cannot be checked: {error!r}") from None
        if not is_same:
            changed = name_of(route) or kernel.__name__
            break
    watch = Watch(trace)
    watch.changed = changed
    return watch


def _is_usual(name: str, value: Any) -> bool:
    """Whether it is a built-in's name, or a library's function or class under its own name."""
    if value is ABSENT or value is getattr(lang, name, ABSENT):
        return True
    return _is_from_library(value) and getattr(value, "__name__", None) == name


def _has_parts(value: Any) -> bool:
    """Whether a kernel can read anything from it that its content leaves out."""
    if is_whole(value):
        kind = type(value)
        return is_users(kind) and bool(kind.__dictoffset__) and not issubclass(kind, Enum)
    return value is not ABSENT and not _is_from_library(value)


def _is_from_library(value: Any) -> bool:
    """Whether it is a function or a class whose name says all about it."""
    if type(value) is FunctionType:
        return not is_helper(value)
    if issubclass(type(value), type):
        return not is_users(value)
    kind = type(value)
    is_function = kind.__module__.startswith("numpy") or kind is type(len)
    return is_function and callable(value) and is_library(kind.__module__)


def _result(function: Callable[..., Any], arguments: Any) -> Any:
    with suppress(Exception):  # The compiler reports it, with its place.
        return function(*arguments)
    return _FAILED


def _gives(call: Any, saved: Any, _: Any) -> bool:
    found, (result, state) = _result(*call), saved
    if type(found) in (int, bool, str, float) and type(found) is type(result):
        return found is result or repr(found) == repr(result)
    return found is result if state is None else bool(Content(found).state() == state)


def _class_of(value: Any, *_: Any) -> type:
    return type(value)
