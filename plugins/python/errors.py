"""Compile errors, with a caret under their location; and the values that a build could not get."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from spvbuild.lang.definition import RECORDER
from spvbuild.plugin import BuildError


class Location(NamedTuple):
    """A node of a function's syntax tree, with the source text around it."""

    file: str
    lines: list[str]
    function: str
    node: Any


class CompileError(Exception):
    """An error in a kernel. The walker adds its location, and those of the enclosing calls."""

    def __init__(self, problem: str, *locations: Location) -> None:
        self.problem, self.locations = problem, list(locations)

    def as_error(self) -> BuildError:
        """Formats the error for users, with a quoted line for each location."""
        first, *callers = self.locations
        parts = [f"{_position(first)}: {self.problem}", _quoted(first)]
        for caller in callers[:8]:
            parts += [
                f"{_position(caller)}: called from here, in {caller.function}",
                _quoted(caller),
            ]
        return BuildError("\n".join(parts))


def evaluated(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls Python at compile time, and records the call as a dependency of the kernel."""
    try:
        result = function(*args, **kwargs)
    except Exception as error:
        raise CompileError(f"{type(error).__name__}: {error}") from None
    if recorder := RECORDER.get():
        recorder.evaluated(function, args, result)
    return result


def _split(location: Location) -> tuple[str, str, str]:
    """The line before, in and after the node, whose columns count bytes."""
    node = location.node
    line = location.lines[node.lineno - 1].encode()
    end = node.end_col_offset if node.end_lineno == node.lineno else len(line)
    before, inside, after = line[: node.col_offset], line[node.col_offset : end], line[end:]
    return before.decode(), inside.decode(), after.decode()


def _position(location: Location) -> str:
    return f"{location.file}:{location.node.lineno}:{len(_split(location)[0]) + 1}"


def _quoted(location: Location) -> str:
    before, inside, after = _split(location)
    before = before.lstrip()
    caret = " " * _width(before) + "^" * max(_width(inside.rstrip()), 1)
    return f"    {before}{inside}{after}".replace("\t", " ").rstrip() + f"\n    {caret}"


def _width(text: str) -> int:
    shown = (each for each in text if not unicodedata.combining(each))
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in shown)


class MissingUsed(BaseException):
    """Raised on use of a `Missing`. A module's own `except Exception` must not catch it."""


class Missing:
    """A placeholder for a name whose statement failed while the package was built."""

    def __init__(self, why: str) -> None:
        object.__setattr__(self, "_why", why)

    def why(self) -> str:
        """Says which statement failed, and how."""
        return object.__getattribute__(self, "_why")  # type: ignore[no-any-return]

    def _raise(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise MissingUsed(Missing.why(self))


_USES = "getattr setattr call getitem setitem iter len bool str repr format index int float eq ne"
_OPERATORS = "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor"
for _use in (*_USES.split(), "lt", "le", "gt", "ge", "neg", "enter", "exit", "contains"):
    setattr(Missing, f"__{_use}__", Missing._raise)
for _use in _OPERATORS.split():
    setattr(Missing, f"__{_use}__", Missing._raise)
    setattr(Missing, f"__r{_use}__", Missing._raise)
