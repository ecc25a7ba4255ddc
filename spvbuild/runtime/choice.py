"""Chooses which of a kernel's modules a launch runs."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from spvbuild import machine
from spvbuild.artifact.checks import MOST_ELEMENTS
from spvbuild.artifact.conditions import TILING, Unknown, Value, render, values_in
from spvbuild.artifact.manifest import Entry, Version
from spvbuild.errors import ArgumentValueError
from spvbuild.runtime.device import Device, Groups
from spvbuild.runtime.facts import Conditions, Facts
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
        push_bytes: int,
    ) -> None:
        """The entry's resources are the buffers that a launch is given."""
        self._name, self._versions, self._entry = name, versions, entry
        self._constants = constants
        self._surely_counted = ((1 << 32) - 1) // max(entry.workgroup)
        """So many workgroups along an axis leave every id within 32 bits."""
        used = [value for version in versions for value in values_in(version.condition)]
        used += [value for version in versions for value in version.checks.lengths]
        used += [value for v in versions if v.checks.tile for value in v.checks.tile.lengths]
        used += [s.length for v in versions for s in v.checks.sites if isinstance(s.length, Value)]
        places = {(r.set, r.binding): at for at, r in enumerate(entry.resources) if not r.elements}
        about_buffers = dict.fromkeys(v for v in used if v.kind in ("length", "uniform"))
        self._from_buffers = {value: places.get(value.place[:2]) for value in about_buffers}
        """Each with its buffer's position; None if it is another entry point's."""

        pushed = sorted(
            {v.place for v in used if v.kind == "push" and _end_of(v.place) <= push_bytes}
        )
        self._pushed: dict[tuple[Any, ...], int] = {}
        format, end = "<", 0
        for offset, dtype in (place for place in pushed if place[0] >= end):
            self._pushed[offset, dtype] = len(self._pushed)
            format, end = f"{format}{offset - end}x{FORMATS[dtype]}", _end_of((offset, dtype))
        self.read_integers = struct.Struct(format).unpack_from
        self._conditions = Conditions([version.condition for version in versions], self._reader)
        self.choices: dict[Situation, int] = {}

    def measure(
        self, nbytes: Sequence[int], host_bytes: Callable[[int], bytes | None]
    ) -> tuple[int | None, ...]:
        """What the buffers tell: lengths, and the integers of uniform blocks that the host has."""
        found: list[int | None] = []
        for (kind, place, name), at in self._from_buffers.items():
            if at is None:
                found.append(None)
            elif kind == "uniform":
                data, (offset, dtype) = host_bytes(at) or b"", place[2:]
                is_there = _end_of(place) <= len(data)
                found.append(
                    struct.unpack_from(FORMATS[dtype], data, offset)[0] if is_there else None
                )
            elif (length := max(nbytes[at] - place[2], 0) // place[3]) <= MOST_ELEMENTS:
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
        at = self._conditions.first_that_holds(situation)
        is_split = _is_split(situation)
        if is_split or max(situation[1]) > self._surely_counted:
            self._check_grid(situation[1], situation[0], self._versions[at])
        return remember(self.choices, situation, ~at if is_split else at)

    def plan(self, situation: Situation) -> Plan:
        at = max(choice := self.choose(situation), ~choice)
        _, reason, _, checks = self._versions[at]
        for better in reversed(range(at)):
            if self._versions[better].checks.guards < checks.guards:
                unmet = self._conditions.unmet(better, situation)
                return Plan(True, f"{reason}; the launch does not meet {render(unmet[0])}")
        return Plan(checks.guards > 0, reason)

    def _check_grid(self, groups: Groups, device: Device, version: Version) -> None:
        for axis, count, size, limit in zip(
            "xyz", groups, self._entry.workgroup, device.limits.groups, strict=True
        ):
            grid = f"{self._name}: the grid has {count} workgroups along {axis}"
            if count * size > 1 << 32 or count >> 32:
                raise ArgumentValueError(f"{grid}, too many for a shader to count its invocations")
            if count > limit and version.checks.split is None:
                raise ArgumentValueError(
                    f"{grid}, and {device.name} takes {limit};"
                    ' only a shader built with bounds = "raise" can run in pieces'
                )

    def _reader(self, value: Value) -> Callable[[Facts], int]:
        kind, place, _ = value
        if kind in ("grid", "groups"):
            axis, size = place[0], self._entry.workgroup[place[0]] if kind == "grid" else 1
            return lambda facts: facts.situation[1][axis] * size
        if kind == "push" and (at := self._pushed.get(place)) is not None:
            return lambda facts: facts.situation[3][at]
        if value in self._from_buffers:
            position = list(self._from_buffers).index(value)
            return lambda facts: _known(facts.situation[2][position])
        readers: dict[str, Callable[[Facts], int]] = {
            "constant": lambda _: self._constants.value_of(value),
            "entry": lambda _: place[0] == self._entry.name,
            "split": lambda facts: _is_split(facts.situation),
            "feature": lambda facts: facts.situation[0].has(place[0]),
            "driver": lambda facts: facts.situation[0].driver.startswith(place[0]),
            "loop limit": lambda facts: facts.situation[0].limits.loop_turns,
            "cores": lambda _: machine.cores(),
            "tiling": lambda _: _tiling_asked(),
        }
        return readers.get(kind, lambda _: _known(None))


def _known(found: int | None) -> int:
    if found is None:
        raise Unknown
    return found


def _end_of(place: tuple[Any, ...]) -> int:
    """In bytes, for a place that ends with an offset and a dtype."""
    return int(place[-2] + int(place[-1][1:]))


def _tiling_asked() -> int:
    asked = os.environ.get("SPVBUILD_TILING", "").strip().lower() or "measured"
    if asked not in TILING:
        choices = ", ".join(TILING)
        raise ArgumentValueError(f"SPVBUILD_TILING cannot be {asked!r}; choose from {choices}")
    return TILING.index(asked)


def _is_split(situation: Situation) -> bool:
    (x, y, z), (most_x, most_y, most_z) = situation[1], situation[0].limits.groups
    return x > most_x or y > most_y or z > most_z
