"""Finds a function's syntax tree, in a file, a zip or a notebook's cell."""

from __future__ import annotations

import ast
import inspect
import linecache
import warnings
from collections.abc import Callable
from functools import lru_cache
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

from spvbuild_plugins.python.errors import Refusal


class Code(NamedTuple):
    file: str
    lines: list[str]
    tree: ast.FunctionDef
    variables: frozenset[str]
    signature: inspect.Signature


class Sources:
    def __init__(self, name_of: Callable[[Path], str]) -> None:
        self._name_of = name_of
        self._texts: dict[str, tuple[str, str]] = {}
        self._codes: dict[FunctionType, Code] = {}
        self.by_name: dict[str, bytes] = {}

    def code_of(self, function: FunctionType) -> Code:
        if function not in self._codes:
            self._codes[function] = self._find(function)
        return self._codes[function]

    def _find(self, function: FunctionType) -> Code:
        code = function.__code__
        path, name = code.co_filename, code.co_name
        if name == "<lambda>":
            raise Refusal("a lambda cannot be compiled; write it with def")
        if path not in self._texts:
            file, text = self._texts[path] = self._name_of(Path(path)), _read(path, function)
            self.by_name.setdefault(file, text.encode(errors="replace"))
        file, text = self._texts[path]
        if not text:
            raise Refusal(
                f"the source of {name} cannot be read from {path};"
                " put it in a file, or in a cell of IPython or a notebook"
            )
        lines, functions = _functions_in(text)
        tree = functions.get((name, code.co_firstlineno))
        if tree is None or _has_changed(function, text):
            raise Refusal(f"{path} has changed since {name} was imported; import it again")
        if not isinstance(tree, ast.FunctionDef):
            raise Refusal(f"{name} is async; write a plain def")
        variables = frozenset(code.co_varnames + code.co_cellvars)
        return Code(file, lines, tree, variables, inspect.signature(function, follow_wrapped=False))


def parse(source: str | bytes, name: str = "<kernel>") -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python's own compiler has shown them, or will.
        return ast.parse(source, name)


def _has_changed(function: FunctionType, text: str) -> bool:
    """Only Python's own loader is sure to compile a file as it stands: pytest's rewrites it."""
    code, names = function.__code__, function.__globals__
    is_plain = type(names.get("__loader__")) is SourceFileLoader
    is_ours = str(names.get("__name__")).startswith(("spvbuild.", "spvbuild_plugins."))
    is_its_file = names.get("__file__") == code.co_filename
    return is_plain and is_its_file and not is_ours and code not in _codes_in(text)


@lru_cache(maxsize=64)
def _codes_in(text: str) -> list[CodeType]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = [compile(text, "<kernel>", "exec", dont_inherit=True)]
    for code in found:
        found += [each for each in code.co_consts if isinstance(each, CodeType)]
    return found


def _read(path: str, function: FunctionType) -> str:
    """A file is read afresh, as `linecache` would trust its time."""
    try:
        return decode_source(Path(path).read_bytes())
    except (OSError, ValueError, SyntaxError):
        return "".join(linecache.getlines(path, function.__globals__))


@lru_cache(maxsize=64)
def _functions_in(text: str) -> tuple[list[str], dict[tuple[str, int], ast.AST]]:
    found: dict[tuple[str, int], ast.AST] = {}
    try:
        pending: list[ast.AST] = [parse(text)]
    except SyntaxError:
        pending = []
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            found[node.name, min(each.lineno for each in (node, *node.decorator_list))] = node
        for part in ("body", "orelse", "finalbody", "handlers", "cases"):
            pending += getattr(node, part, ())
    return text.split("\n"), found
