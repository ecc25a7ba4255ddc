"""A shader's parameters: its resources in (set, binding) order, then its push constants."""

from __future__ import annotations

import inspect
import keyword
import re
from collections.abc import Mapping
from typing import Any

from spvbuild.artifact.layout import Scalar
from spvbuild.artifact.manifest import Entry
from spvbuild.errors import ArgumentTypeError, suggestion


class Parameters:
    def __init__(self, entry: Entry, kernel: str) -> None:
        self._entry, self._kernel = entry, kernel
        given = [resource.names[0] if resource.names else "" for resource in entry.resources]
        given += [member.name for member in entry.push_constants]
        self._is_stripped = not any(given)
        self.names: list[str] = []
        for position, name in enumerate(given):
            name = _identifier(name) or f"arg{position}"
            while name in self.names or keyword.iskeyword(name):
                name += "_"
            self.names.append(name)
        aliases = {n: at for at, resource in enumerate(entry.resources) for n in resource.names[1:]}
        positions = {name: position for position, name in enumerate(self.names)}
        self._positions = {} if self._is_stripped else aliases | positions

    def in_order(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        if len(args) + len(kwargs) == len(self.names) and not self._is_stripped:
            try:
                return (*args, *map(kwargs.__getitem__, self.names[len(args) :]))
            except KeyError:
                pass
        if len(args) > len(self.names):
            raise self._error(f"takes {len(self.names)} arguments, not {len(args)}")
        values = dict(enumerate(args))
        for name, value in kwargs.items():
            if self._is_stripped:
                raise self._error(f"has no names in its module, so {name!r} must go by position")
            if name not in self._positions:
                raise self._error(f"has no parameter {name!r}{suggestion(name, self.names)}")
            if self._positions[name] in values:
                raise self._error(f"got {name!r} twice")
            values[self._positions[name]] = value
        if missing := [name for position, name in enumerate(self.names) if position not in values]:
            raise self._error(f"is missing {', '.join(map(repr, missing))}")
        return tuple(values[position] for position in range(len(self.names)))

    def signature(self) -> inspect.Signature:
        Parameter = inspect.Parameter
        kind = Parameter.POSITIONAL_ONLY if self._is_stripped else Parameter.POSITIONAL_OR_KEYWORD
        types: list[Any] = [Parameter.empty] * len(self._entry.resources)
        for _, _, layout in self._entry.push_constants:
            kind_of_number = layout.dtype[0] if isinstance(layout, Scalar) else ""
            types.append({"f": float, "i": int, "u": int}.get(kind_of_number, Parameter.empty))
        pairs = zip(self.names, types, strict=True)
        parameters = [Parameter(name, kind, annotation=type) for name, type in pairs]
        return inspect.Signature(parameters, return_annotation=None)

    def _error(self, problem: str) -> ArgumentTypeError:
        return ArgumentTypeError(f"{self._kernel}({', '.join(self.names)}) {problem}")


def _identifier(name: str) -> str:
    return name if name.isidentifier() else re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
