"""Spreads a shader's arguments over its descriptors: one for each element of an array of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from spvbuild.artifact.manifest import BUFFERS, Resource
from spvbuild.errors import ArgumentTypeError, ArgumentValueError
from spvbuild.runtime.arrays.images import ImageArguments, ImageParameter
from spvbuild.runtime.arrays.packing import describe
from spvbuild.runtime.launch.buffers import BufferParameter

_MOST_ELEMENTS = 1 << 16


def spread(
    resources: Sequence[Resource], names: Sequence[str], kernel: str
) -> tuple[list[BufferParameter], Callable[[tuple[Any, ...]], tuple[Any, ...]], Any]:
    """(a parameter for each, buffers first; what picks their values; what gathers those)."""
    order = sorted(range(len(resources)), key=lambda at: resources[at].kind not in BUFFERS)
    parameters = [each for at in order for each in _parameters(resources[at], kernel, names[at])]

    def pick(args: tuple[Any, ...]) -> tuple[Any, ...]:
        values: list[Any] = []
        for at in order:
            count = resources[at].elements
            values += _listed(args[at], count, kernel, names[at]) if count else [args[at]]
        return tuple(values)

    return parameters, pick, ImageArguments


def _parameters(resource: Resource, kernel: str, name: str) -> list[BufferParameter]:
    make = BufferParameter if resource.kind in BUFFERS else ImageParameter
    if not resource.elements:
        return [make(resource, kernel, name)]
    if resource.elements > _MOST_ELEMENTS:
        raise ArgumentValueError(
            f"{kernel}: {name} has {resource.elements} elements, past {_MOST_ELEMENTS}"
        )
    only = resource.only_written
    written = [resource.written if only is None else n in only for n in range(resource.elements)]
    return [
        make(resource._replace(written=is_written), kernel, f"{name}[{n}]")
        for n, is_written in enumerate(written)
    ]


def _listed(value: Any, count: int, kernel: str, name: str) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        raise ArgumentTypeError(f"{kernel}: {name} takes a list of {count}, not {describe(value)}")
    if len(value) != count:
        raise ArgumentValueError(f"{kernel}: {name} takes a list of {count}, not of {len(value)}")
    return value
