"""Reads launch values from a call and its device, and evaluates a manifest's expressions."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Hashable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from spvbuild import machine
from spvbuild.artifact.conditions import (
    OPERATORS,
    SPLIT_KINDS,
    TILING,
    UnknownValue,
    Value,
    conjuncts,
    values_in,
)
from spvbuild.artifact.launch import MAX_ELEMENTS
from spvbuild.artifact.manifest import Alternative, Entry
from spvbuild.errors import ArgumentValueError
from spvbuild.runtime.device.interface import Device, Groups
from spvbuild.runtime.launch.parameters import FORMATS, Constants


class LaunchKey(NamedTuple):
    """Everything that the choice of a module and a schedule depends on."""

    device: Device
    groups: Groups
    """The workgroups that the caller asked for."""
    buffer_values: tuple[int | None, ...]
    """The array lengths and uniforms that expressions read. None is a value that is not known."""
    integers: tuple[int, ...]
    """The push constants that expressions read."""
    settings: Hashable
    """The device's `settings`."""


_Compiled = Callable[["Evaluator"], int]
"""A compiled expression. It returns the value at a launch, or raises `UnknownValue`."""


class ExpressionCompiler:
    """Compiles expressions to closures, which take a third of the time of a walk over the tree."""

    def __init__(self, reader: Callable[[Value], _Compiled]) -> None:
        self._reader = reader
        self._by_identity: dict[int, tuple[_Compiled, Any]] = {}
        """Each entry keeps its expression alive, so that the id is not reused."""
        self._memoized: dict[Any, _Compiled] = {}

    def compile(self, expression: Any) -> _Compiled:
        """The closure for an expression."""
        if (found := self._by_identity.get(id(expression))) is None:
            found = self._by_identity[id(expression)] = self._compile(expression), expression
        return found[0]

    def _compile(self, expression: Any) -> _Compiled:
        if type(expression) is int:
            return lambda _: expression
        if type(expression) is Value or expression[0] in ("<", "<=", "=="):
            if expression not in self._memoized:
                compute = self._reader if type(expression) is Value else self._comparison
                self._memoized[expression] = itemgetter(compute(expression))
            return self._memoized[expression]
        name, parts = expression[0], list(map(self._compile, expression[1:]))
        if name in ("and", "or"):
            join = all if name == "and" else any
            return lambda evaluator: join(part(evaluator) for part in parts)
        operator = OPERATORS[name]
        if len(parts) != 2:
            return lambda evaluator: operator(*[part(evaluator) for part in parts])
        left, right = parts
        return lambda evaluator: operator(left(evaluator), right(evaluator))

    def _comparison(self, expression: Any) -> _Compiled:
        operator, (left, right) = OPERATORS[expression[0]], map(self._compile, expression[1:])

        def compare(evaluator: Evaluator) -> int:
            try:
                return operator(left(evaluator), right(evaluator))
            except UnknownValue:
                return False

        return compare


class Evaluator(dict[_Compiled, int]):
    """Evaluates expressions for one launch, and memoizes each value and comparison."""

    __slots__ = ("_compiler", "constants", "key", "split")

    def __init__(self, compiler: ExpressionCompiler, key: LaunchKey) -> None:
        self._compiler, self.key = compiler, key
        self.constants: Mapping[int, int] = {}
        """The specialization constants that a schedule sets."""
        self.split: Mapping[str, Sequence[int]] = {}
        """The position of one dispatch in a split grid, by `SPLIT_KINDS`."""

    def __missing__(self, compiled: _Compiled) -> int:
        found = self[compiled] = compiled(self)
        return found

    def evaluate(self, expression: Any) -> int:
        """The value of an expression. Raises `UnknownValue` if the host cannot know it."""
        return expression if type(expression) is int else self._compiler.compile(expression)(self)

    def holds(self, condition: Any) -> bool:
        """Whether a condition is known to be true."""
        try:
            return bool(self.evaluate(condition))
        except UnknownValue:
            return False

    def unmet(self, condition: Any) -> list[Any]:
        """The conjuncts of a condition that do not hold."""
        return [part for part in conjuncts(condition) if not self.holds(part)]

    def with_constants(self, constants: Mapping[int, int]) -> Evaluator:
        """An evaluator for the same launch, with a schedule's specialization constants."""
        evaluator = Evaluator(self._compiler, self.key)
        evaluator.constants = constants
        return evaluator

    def for_dispatch(
        self, first: Sequence[int], size: Sequence[int], whole: Sequence[int], group: Sequence[int]
    ) -> Evaluator:
        """An evaluator for the `size` workgroups from `first` on, in a grid of `whole`."""
        evaluator = self.with_constants(self.constants)
        invocations = [at * count for at, count in zip(first, group, strict=True)]
        others = [total - count for total, count in zip(whole, size, strict=True)]
        evaluator.split = dict(zip(SPLIT_KINDS, (invocations, first, others), strict=True))
        return evaluator


class LaunchValues:
    """Extracts from a call the values that a kernel's expressions read, and no others."""

    def __init__(
        self,
        name: str,
        alternatives: Sequence[Alternative],
        entry: Entry,
        constants: Constants,
        push_bytes: int,
    ) -> None:
        """The entry's resources are the buffers that a launch is given."""
        self._name, self._entry, self._constants = name, entry, constants
        self._max_safe_groups = ((1 << 32) - 1) // max(entry.workgroup)
        """Up to this many workgroups along an axis, every id fits in 32 bits."""
        self._races = entry.function.race_checks if entry.function else ()
        used = values_in(
            *(e for v in alternatives for e in (v.condition, *v.launch.expressions())),
            *(condition for condition, _ in self._races),
        )
        places = {(r.set, r.binding): at for at, r in enumerate(entry.resources) if not r.elements}
        of_buffers = (value for value in used if value.kind in ("length", "uniform"))
        self._from_buffers = {value: places.get(value.place[:2]) for value in of_buffers}
        """The position of each value's buffer, or None if it is another entry point's."""
        pushed = {v.place for v in used if v.kind == "push" and _end_of(v.place) <= push_bytes}
        self._pushed: dict[tuple[Any, ...], int] = {}
        format, end = "<", 0
        for offset, dtype in (place for place in sorted(pushed) if place[0] >= end):
            self._pushed[offset, dtype] = len(self._pushed)
            format, end = f"{format}{offset - end}x{FORMATS[dtype]}", _end_of((offset, dtype))
        self.read_integers = struct.Struct(format).unpack_from
        self._compiler = ExpressionCompiler(self._reader)

    def evaluator(self, key: LaunchKey) -> Evaluator:
        """A new evaluator for one launch."""
        return Evaluator(self._compiler, key)

    def read_buffers(
        self, nbytes: Sequence[int], host_bytes: Callable[[int], bytes | None]
    ) -> tuple[int | None, ...]:
        """The `LaunchKey.buffer_values` of buffers with these sizes and host contents."""
        found: list[int | None] = []
        for (kind, place, name), at in self._from_buffers.items():
            if at is None:
                found.append(0 if kind == "length" else None)
            elif kind == "uniform":
                data, (offset, dtype) = host_bytes(at) or b"", place[2:]
                is_known = _end_of(place) <= len(data)
                found.append(
                    struct.unpack_from(FORMATS[dtype], data, offset)[0] if is_known else None
                )
            elif (length := max(nbytes[at] - place[2], 0) // place[3]) <= MAX_ELEMENTS:
                found.append(length)
            else:
                raise ArgumentValueError(f"{self._name}: {name} is {length}, over {MAX_ELEMENTS}")
        return tuple(found)

    def lengths(self, buffer_values: tuple[int | None, ...]) -> dict[Value, int]:
        """The buffer values by their `Value`, for an error buffer's messages."""
        return {value: n or 0 for value, n in zip(self._from_buffers, buffer_values, strict=True)}

    def check_launch(self, key: LaunchKey) -> None:
        """Raises if invocation ids would overflow 32 bits, or if a data race is certain."""
        if max(key.groups) > self._max_safe_groups:
            for axis, count, size in zip("xyz", key.groups, self._entry.workgroup, strict=True):
                if count * size > 1 << 32 or count >> 32:
                    raise ArgumentValueError(
                        f"{self._name}: the grid has {count} workgroups along {axis}, too many for"
                        " a shader to count its invocations in 32 bits"
                    )
        for condition, message in self._races:
            if self.evaluator(key).holds(condition):
                raise ArgumentValueError(f"{self._name}: {message}")

    def _reader(self, value: Value) -> _Compiled:
        kind, place, _ = value
        if kind in ("grid", "groups"):
            axis, size = place[0], self._entry.workgroup[place[0]] if kind == "grid" else 1
            return lambda launch: launch.key.groups[axis] * size
        if kind == "push" and (at := self._pushed.get(place)) is not None:
            return lambda launch: launch.key.integers[at]
        if value in self._from_buffers:
            position = list(self._from_buffers).index(value)
            return lambda launch: _known(launch.key.buffer_values[position])
        if kind in SPLIT_KINDS:
            return lambda launch: launch.split[kind][place[0]] if launch.split else 0
        readers: dict[str, _Compiled] = {
            "constant": lambda launch: launch.constants.get(
                place[0], self._constants.value_of(value)
            ),
            "entry": lambda _: place[0] == self._entry.name,
            "split": lambda launch: _is_split(launch.key),
            "feature": lambda launch: launch.key.device.has(place[0]),
            "accurate": lambda launch: launch.key.device.is_accurate(place[0]),
            "driver": lambda launch: launch.key.device.driver.startswith(place[0]),
            "loop limit": lambda launch: launch.key.device.limits.max_loop_iterations,
            "subgroup size": lambda launch: launch.key.device.subgroup_size,
            "matrix": lambda launch: launch.key.device.matrix_shape(*place[:3])[place[3]],
            "cores": lambda _: machine.cores(),
            "tiling": lambda _: TILING.index(scheduling_mode()),
        }
        return readers.get(kind, lambda _: _known(None))


def scheduling_mode() -> str:
    """The value of `SPVBUILD_TILING`, which is checked."""
    asked = os.environ.get("SPVBUILD_TILING", "").strip().lower() or "measured"
    if asked not in TILING:
        choices = ", ".join(TILING)
        raise ArgumentValueError(f"SPVBUILD_TILING cannot be {asked!r}; choose from {choices}")
    return asked


def _known(found: int | None) -> int:
    if found is None:
        raise UnknownValue
    return found


def _end_of(place: tuple[Any, ...]) -> int:
    """The byte past a value, whose place ends with an offset and a dtype."""
    return int(place[-2] + int(place[-1][1:]))


def _is_split(key: LaunchKey) -> bool:
    (x, y, z), (max_x, max_y, max_z) = key.groups, key.device.limits.groups
    return x > max_x or y > max_y or z > max_z
