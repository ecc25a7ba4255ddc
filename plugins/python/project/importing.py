"""Imports a project's modules one statement at a time, so that one that fails stops no other.

A build lacks most of what a package needs to run: torch, its own C extension, its metadata, a
device. What such a statement would have set becomes `Missing`, which fails only a kernel that uses
it. No bytecode is read or written, since Python's cache trusts file times.
"""

from __future__ import annotations
import __future__

import ast
import copy
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from spvbuild.plugin import Source
from spvbuild_plugins.python.errors import Missing, MissingUsed
from spvbuild_plugins.python.project.scanning import module_path

_MUTABLE = (list, dict, set, bytearray, np.ndarray)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class ProjectFinder:
    """An import hook that loads the project's modules statement by statement."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.failures: list[tuple[dict[str, Any], ast.stmt, str]] = []
        """Each statement that failed, with its module's names, and why."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Finds one of the project's modules or namespace packages."""
        packages = self._source.packages
        found = module_path(name, packages)
        if found and found.is_file():
            return spec_from_file_location(name, found, loader=_Loader(name, found, self))
        if not found and not any(package.startswith(f"{name}.") for package in packages):
            return None
        # A namespace package, which installed packages may share.
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.submodule_search_locations is None:
            spec = ModuleSpec(name, None, is_package=True)
        others = spec.submodule_search_locations or ()
        spec.submodule_search_locations = [*([str(found)] if found else []), *others]
        return spec

    def run(self, path: Path, names: dict[str, Any]) -> None:
        """Executes a module in the namespace `names`, and records each failure."""
        flags, lost_a_star = 0, None
        for statement in _one_import_each(ast.parse(path.read_bytes(), path).body):
            if isinstance(statement, ast.ImportFrom) and statement.module == "__future__":
                flags |= getattr(__future__, statement.names[0].name).compiler_flag
            try:
                code = compile(ast.Module([statement], []), path, "exec", flags, dont_inherit=True)
                exec(code, names)
            except (Exception, MissingUsed, SystemExit) as error:
                why = self._why(path, statement, error)
                why = lost_a_star if lost_a_star and isinstance(error, NameError) else why
                self.failures.append((names, statement, why))
                invalidated = set(_invalidated(statement, names))
                lost_a_star = why if "*" in invalidated else lost_a_star
                names.update(dict.fromkeys(invalidated - {"*"}, Missing(why)))

    def _why(self, path: Path, statement: ast.stmt, error: BaseException) -> str:
        if isinstance(error, MissingUsed):
            return str(error)
        place = f"{self._source.name_of(path)}:{statement.lineno}"
        why = f"{place} raised {type(error).__name__}: {error}"
        if not isinstance(error, ImportError) and not isinstance(error.__context__, ImportError):
            return why
        return f"{why}. Add what it needs to build-system.requires in pyproject.toml"


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: Path, finder: ProjectFinder) -> None:
        super().__init__(name, str(path))
        self._finder = finder

    def exec_module(self, module: ModuleType) -> None:
        self._finder.run(Path(self.path), vars(module))


def _one_import_each(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in statements:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for name in statement.names:
                single = copy.copy(statement)
                single.names = [name]
                yield single
        else:
            yield statement


def _invalidated(node: ast.AST, names: dict[str, Any]) -> Iterator[str]:
    """What the statement would have set, or may have left half changed."""
    if isinstance(node, _DEFINITIONS):
        yield node.name
        return
    if isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(getattr(node, "ctx", None), ast.Store) and not isinstance(
        node, ast.Tuple | ast.List
    ):
        yield from _base_name(node)
    elif isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
        parts = [call.func, *call.args, *(keyword.value for keyword in call.keywords)]
        touched = (name for part in parts for name in _base_name(part))
        yield from (name for name in touched if isinstance(names.get(name), _MUTABLE))
    if not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _invalidated(child, names)


def _base_name(node: Any) -> list[str]:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Starred):
        node = node.value
    return [node.id] if isinstance(node, ast.Name) else []
