"""Chooses which of a kernel's modules a launch runs."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from spvbuild.artifact.checks import MOST_ELEMENTS
from spvbuild.artifact.conditions import (
    TILING,
    Unknown,
    Value,
    conjuncts,
    evaluate,
    render,
    values_in,
)
from spvbuild.artifact.layout import extent
from spvbuild.artifact.manifest import Entry, Version
from spvbuild.errors import ArgumentValueError
from spvbuild.runtime.device import Device, Groups
from spvbuild.runtime.recent import remember
from spvbuild.runtime.scalars import FORMATS, Constants

Situation = tuple[Device, Groups, tuple[int | None, ...], tuple[int, ...]]
"""All that a choice depends on. The last two: what the buffers tell, and the pushed integers."""


class Plan(NamedTuple):
    checked: bool
    """Whether accesses are checked on the device."""
    reason: str


class Chooser:
    def __init__(
        self,
        name: str,
        versions: Sequence[Version],
        entry: Entry,
        constants: Constants,
    ) -> None:
        self._name, self._versions, self._entry = name, versions, entry
        self._constants = constants
        self._conditions = [conjuncts(version.condition) for version in versions]
        used = [value for version in versions for value in values_in(version.condition)]
        used += [value for version in versions for value in version.checks.lengths]
        used += [value for v in versions if v.checks.tile for value in v.checks.tile.lengths]
        used += [s.length for v in versions for s in v.checks.sites if isinstance(s.length, Value)]
        places = {(r.set, r.binding): at for at, r in enumerate(entry.resources) if not r.elements}
        about_buffers = dict.fromkeys(v for v in used if v.kind in ("length", "uniform"))
        self._from_buffers = {value: places.get(value.place[:2]) for value in about_buffers}
        """Each with its buffer's position; None if it is another entry point's."""

        end = max(
            (member.offset + extent(member.layout) for member in entry.push_constants), default=0
        )
        pushed = sorted({v.place for v in used if v.kind == "push" and v.place[0] < end})
        self._pushed: dict[tuple[Any, ...], int] = {}
        format, end = "<", 0
        for offset, dtype in (place for place in pushed if place[0] >= end):
            self._pushed[offset, dtype] = len(self._pushed)
            format, end = f"{format}{offset - end}x{FORMATS[dtype]}", offset + int(dtype[1:])
        self.read_integers = struct.Struct(format).unpack_from
        self.choices: dict[Situation, int] = {}

    def measure(
        self, nbytes: Sequence[int], host_bytes: Callable[[int], bytes | None]
    ) -> tuple[int | None, ...]:
        """What the buffers tell: lengths, and the integers of uniform blocks that the host has."""
        found: list[int | None] = []
        for (kind, (*_, offset, step), name), at in self._from_buffers.items():
            if at is None:
                found.append(None)
            elif kind == "uniform":
                data = host_bytes(at)
                is_there = data is not None and offset + int(step[1:]) <= len(data)
                found.append(
                    struct.unpack_from(FORMATS[step], data, offset)[0]
                    if data and is_there
                    else None
                )
            elif (length := max(nbytes[at] - offset, 0) // step) <= MOST_ELEMENTS:
                found.append(length)
            else:
                raise ArgumentValueError(f"{self._name}: {name} is {length}, past {MOST_ELEMENTS}")
        return tuple(found)

    def lengths(self, measured: tuple[int | None, ...]) -> dict[Value, int]:
        return {value: n or 0 for value, n in zip(self._from_buffers, measured, strict=True)}

    def choose(self, situation: Situation) -> int:
        """The version's number, or its complement (`~`) where the grid must be split."""
        if (choice := self.choices.get(situation)) is not None:
            return choice
        device, groups, _, _ = situation
        value_of = self._reader(situation)
        known: dict[Any, int] = {}  # Several versions may rest on one proof.

        def holds(part: Any) -> int:
            if (found := known.get(part)) is None:
                found = known[part] = evaluate(part, value_of)
            return found

        at = next(at for at, parts in enumerate(self._conditions) if all(map(holds, parts)))
        for axis, count, size, limit in zip(
            "xyz", groups, self._entry.workgroup, device.limits.groups, strict=True
        ):
            grid = f"{self._name}: the grid has {count} workgroups along {axis}"
            if count * size > 1 << 32 or count >> 32:
                raise ArgumentValueError(f"{grid}, too many for a shader to count its invocations")
            if count > limit and self._versions[at].checks.split is None:
                raise ArgumentValueError(
                    f"{grid}, and {device.name} takes {limit};"
                    ' only a shader built with bounds = "raise" can run in pieces'
                )
        return remember(self.choices, situation, ~at if _is_split(situation) else at)

    def plan(self, situation: Situation) -> Plan:
        at = max(choice := self.choose(situation), ~choice)
        _, reason, _, checks = self._versions[at]
        if better := [v for v in self._versions[:at] if v.checks.guards < checks.guards]:
            value_of = self._reader(situation)
            failed = (
                c
                for v in reversed(better)
                for c in conjuncts(v.condition)
                if not evaluate(c, value_of)
            )
            reason += f"; the launch does not meet {render(next(failed))}"
        return Plan(checks.guards > 0, reason)

    def _reader(self, situation: Situation) -> Callable[[Value], int]:
        device, groups, measured, integers = situation
        from_buffers = dict(zip(self._from_buffers, measured, strict=True))

        def value_of(value: Value) -> int:
            kind, place, _ = value
            found: Any = None
            if kind == "push":
                found = integers[self._pushed[place]] if place in self._pushed else None
            elif kind in ("grid", "groups"):
                found = groups[place[0]] * (
                    self._entry.workgroup[place[0]] if kind == "grid" else 1
                )
            elif kind == "constant":
                found = self._constants.value_of(value)
            elif kind == "entry":
                found = int(place[0] == self._entry.name)
            elif kind == "split":
                found = int(_is_split(situation))
            elif kind == "feature":
                found = int(device.has(place[0]))
            elif kind == "driver":
                found = int(device.driver.startswith(place[0]))
            elif kind == "cores":
                found = os.cpu_count() or 1
            elif kind == "tiling":
                found = _tiling_asked()
            else:
                found = (
                    device.limits.loop_turns if kind == "loop limit" else from_buffers.get(value)
                )
            if found is None:
                raise Unknown
            return found  # type: ignore[no-any-return]

        return value_of


def _tiling_asked() -> int:
    asked = os.environ.get("SPVBUILD_TILING", "").strip().lower() or "measured"
    if asked not in TILING:
        choices = ", ".join(TILING)
        raise ArgumentValueError(f"SPVBUILD_TILING cannot be {asked!r}; choose from {choices}")
    return TILING.index(asked)


def _is_split(situation: Situation) -> bool:
    return any(map(int.__gt__, situation[1], situation[0].limits.groups))
