"""Matches a call's arguments to a kernel's parameters."""

from __future__ import annotations

import keyword
import re
from collections.abc import Collection, Mapping
from inspect import Parameter, Signature
from typing import Any

from spvbuild.artifact.layout import Scalar
from spvbuild.artifact.manifest import Entry
from spvbuild.errors import ArgumentTypeError, suggestion


class Parameters:
    def __init__(
        self, signature: Signature, kernel: str, aliases: Mapping[str, int] | None = None
    ) -> None:
        self.signature, self._kernel, self.names = signature, kernel, list(signature.parameters)
        each = list(enumerate(signature.parameters.values()))
        named = {p.name: at for at, p in each if p.kind is not p.POSITIONAL_ONLY}
        self._positions, self._are_named = {**(aliases or {}), **named}, len(named) == len(each)
        self._defaults = {at: p.default for at, p in each if p.default is not p.empty}

    def in_order(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        if len(args) + len(kwargs) == len(self.names) and self._are_named:
            try:
                return (*args, *map(kwargs.__getitem__, self.names[len(args) :]))
            except KeyError:
                pass
        if len(args) > len(self.names):
            raise self._error(f"takes {len(self.names)} arguments, not {len(args)}")
        values = dict(enumerate(args))
        for name, value in kwargs.items():
            if not self._positions and self.names:
                raise self._error(f"has no names in its module, so {name!r} must go by position")
            if name not in self._positions:
                raise self._error(f"has no parameter {name!r}{suggestion(name, self.names)}")
            if self._positions[name] in values:
                raise self._error(f"got {name!r} twice")
            values[self._positions[name]] = value
        values = self._defaults | values
        if missing := [name for position, name in enumerate(self.names) if position not in values]:
            raise self._error(f"is missing {', '.join(map(repr, missing))}")
        return tuple(values[position] for position in range(len(self.names)))

    def _error(self, problem: str) -> ArgumentTypeError:
        return ArgumentTypeError(f"{self._kernel}({', '.join(self.names)}) {problem}")


def shader_parameters(entry: Entry, kernel: str) -> Parameters:
    """Its resources in (set, binding) order, then its push constants in offset order."""
    given: list[tuple[str, Any]] = [
        ("".join(r.names[:1]), Parameter.empty) for r in entry.resources
    ]
    for name, _, layout in entry.push_constants:
        kind_of_number = layout.dtype[0] if isinstance(layout, Scalar) else ""
        given.append((name, {"f": float, "i": int, "u": int}.get(kind_of_number, Parameter.empty)))
    is_stripped = not any(name for name, _ in given)
    kind = Parameter.POSITIONAL_ONLY if is_stripped else Parameter.POSITIONAL_OR_KEYWORD
    found: dict[str, Parameter] = {}
    for position, (name, type) in enumerate(given):
        name = _identifier(name) or f"arg{position}"
        while name in found or keyword.iskeyword(name):
            name += "_"
        found[name] = Parameter(name, kind, annotation=type)
    aliases = {n: at for at, resource in enumerate(entry.resources) for n in resource.names[1:]}
    return Parameters(Signature(list(found.values()), return_annotation=None), kernel, aliases)


def without(signature: Signature, names: Collection[Any]) -> Signature:
    return signature.replace(
        parameters=[p for p in signature.parameters.values() if p.name not in names]
    )


def _identifier(name: str) -> str:
    return name if name.isidentifier() else re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
