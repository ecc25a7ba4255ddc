"""Finds a function's source, and computes checksums of its code."""

from __future__ import annotations

import linecache
import sys
import zlib
from collections.abc import Iterator
from contextvars import ContextVar
from importlib.util import decode_source
from types import CodeType, FunctionType
from typing import Any

from spvbuild.lang.notebooks import cell_of

PINNED_SOURCES: ContextVar[dict[str, str]] = ContextVar("pinned_sources")
"""The text of files as an earlier compile of the same kernel read them, by their paths."""


def unchecked(value: Any) -> Any:
    """The function inside beartype's wrapper, which only checks types; anything else as it is."""
    while type(value) is FunctionType and value.__code__.co_filename.startswith("<@beartype"):
        value = value.__wrapped__  # type: ignore[attr-defined]
    return value


def exempt_from_checks(kernel: Any) -> None:
    """Stops beartype from replacing a kernel by its type-checked `__call__`."""
    kernel.__call__, kernel.__no_type_check__ = kernel, True


def is_library(module: Any) -> bool:
    """Whether the module of that name is Python's, NumPy's or ours: a wheel outlives those."""
    top = str(module).partition(".")[0]
    if top not in sys.stdlib_module_names:
        return top in ("numpy", "spvbuild", "spvbuild_plugins")
    file = getattr(sys.modules.get(top), "__file__", None)  # A script may shadow one.
    return not file or file.startswith((sys.base_prefix, sys.base_exec_prefix))


def file_of(function: FunctionType) -> str:
    """A function's file or cell, also after IPython's autoreload has compiled it from a string."""
    if cell := cell_of(function):
        return cell.name
    file = function.__code__.co_filename
    return (function.__globals__.get("__file__") or file) if file == "<string>" else file


def source_of(function: FunctionType) -> str:
    """The text of a function's file or cell, if any. `linecache` alone trusts file times."""
    if cell := cell_of(function):
        return cell.text
    if (text := PINNED_SOURCES.get({}).get(path := file_of(function))) is not None:
        return text
    try:
        with open(path, "rb") as file:
            return decode_source(file.read())
    except (OSError, ValueError, SyntaxError):
        return "".join(linecache.getlines(path, function.__globals__))


def line_offset(function: FunctionType) -> int:
    """What to add to the line numbers in a function's code, for those in `source_of`."""
    return cell.offset if (cell := cell_of(function)) else 0


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """The code itself, and that of each function inside it."""
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from codes_in(each)


def code_checksum(code: CodeType) -> str:
    """A checksum of bytecode, without line numbers. It holds for one version of Python."""
    parts = [
        (each.co_code, each.co_names, each.co_varnames, list(map(_constant, each.co_consts)))
        for each in codes_in(code)
    ]
    return f"{zlib.crc32(ascii(parts).encode()):08x}"


def text_checksum(function: FunctionType) -> str:
    """A checksum of a function's source without decorators and comments; empty if none."""
    code, lines = function.__code__, source_of(function).split("\n")[line_offset(function) :]
    start = code.co_firstlineno - 1
    end = max(start + 1, *(line or 0 for _, _, line in code.co_lines()))
    if lines == [""] or end > len(lines):
        return ""
    start = next((at for at in range(start, end) if lines[at].lstrip().startswith("def ")), start)
    indent = len(lines[start]) - len(lines[start].lstrip())
    while end < len(lines) and lines[end][: indent + 1].strip()[:1] in ("", "#"):
        end += 1
    kept = [line.rstrip() for line in lines[start:end] if line.strip()[:1] not in ("", "#")]
    return f"{zlib.crc32(ascii(kept).encode()):08x}"


def _constant(value: Any) -> Any:
    if isinstance(value, frozenset):
        return sorted(map(ascii, value))
    return None if isinstance(value, CodeType) else value
