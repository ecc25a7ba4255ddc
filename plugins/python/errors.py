"""Compile errors: what is wrong and what to write, with the line and a caret under the place."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

from spvbuild.lang.definition import RECORDER
from spvbuild.plugin import BuildError


class Place(NamedTuple):
    file: str
    lines: list[str]
    function: str
    node: Any


class CompileError(Exception):
    """Raised with no place. Each function on the way out adds its own."""

    def __init__(self, problem: str, *places: Place) -> None:
        self.problem, self.places = problem, list(places)

    def as_error(self) -> BuildError:
        first, *callers = self.places
        parts = [f"{_position(first)}: {self.problem}", _quoted(first)]
        for caller in callers[:8]:
            parts += [
                f"{_position(caller)}: called from here, in {caller.function}",
                _quoted(caller),
            ]
        return BuildError("\n".join(parts))


def evaluated(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Runs Python on what is known at build. The kernel is stale once that gives another result."""
    try:
        result = function(*args, **kwargs)
    except Exception as error:
        raise CompileError(f"{type(error).__name__}: {error}") from None
    if recorder := RECORDER.get():
        recorder.evaluated(function, args, result)
    return result


def _split(place: Place) -> tuple[str, str, str]:
    """The line before, in and after the node, whose columns count bytes."""
    node = place.node
    line = place.lines[node.lineno - 1].encode()
    end = node.end_col_offset if node.end_lineno == node.lineno else len(line)
    before, inside, after = line[: node.col_offset], line[node.col_offset : end], line[end:]
    return before.decode(), inside.decode(), after.decode()


def _position(place: Place) -> str:
    return f"{place.file}:{place.node.lineno}:{len(_split(place)[0]) + 1}"


def _quoted(place: Place) -> str:
    before, inside, after = _split(place)
    before = before.lstrip()
    caret = " " * _width(before) + "^" * max(_width(inside.rstrip()), 1)
    return f"    {before}{inside}{after}".replace("\t", " ").rstrip() + f"\n    {caret}"


def _width(text: str) -> int:
    shown = (each for each in text if not unicodedata.combining(each))
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in shown)
