"""Reads the launch values that a kernel's expressions name, from a call and its device."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from spvbuild import machine
from spvbuild.artifact.conditions import PART_KINDS, TILING, Unknown, Value, values_in
from spvbuild.artifact.launch import MAX_ELEMENTS
from spvbuild.artifact.manifest import Alternative, Entry
from spvbuild.errors import ArgumentValueError
from spvbuild.runtime.device.interface import Device, Groups
from spvbuild.runtime.launch.arithmetic import is_accurate
from spvbuild.runtime.launch.facts import Facts, Rule, Rules
from spvbuild.runtime.launch.scalars import FORMATS, Constants

LaunchKey = tuple[Device, Groups, tuple[int | None, ...], tuple[int, ...], Hashable]
"""All that a choice depends on: the device, the workgroups that were asked for, what the buffers
tell, the pushed integers, and the device's settings, which the simulator lets users change."""


class LaunchValues:
    """Takes from a call just the values that some expression reads."""

    def __init__(
        self,
        name: str,
        versions: Sequence[Alternative],
        entry: Entry,
        constants: Constants,
        push_bytes: int,
    ) -> None:
        """The entry's resources are the buffers that a launch is given."""
        self._name, self._entry, self._constants = name, entry, constants
        self.workgroup, self.push_bytes = entry.workgroup, push_bytes
        self._always_countable = ((1 << 32) - 1) // max(entry.workgroup)
        """So many workgroups along an axis leave every id within 32 bits."""
        self._refusals = entry.function.refusals if entry.function else ()
        used = values_in(
            *(e for v in versions for e in (v.condition, *v.launch.expressions())),
            *(condition for condition, _ in self._refusals),
        )
        places = {(r.set, r.binding): at for at, r in enumerate(entry.resources) if not r.elements}
        about_buffers = (value for value in used if value.kind in ("length", "uniform"))
        self._from_buffers = {value: places.get(value.place[:2]) for value in about_buffers}
        """Each with its buffer's position; None if it is another entry point's."""
        pushed = {v.place for v in used if v.kind == "push" and _end_of(v.place) <= push_bytes}
        self._pushed: dict[tuple[Any, ...], int] = {}
        format, end = "<", 0
        for offset, dtype in (place for place in sorted(pushed) if place[0] >= end):
            self._pushed[offset, dtype] = len(self._pushed)
            format, end = f"{format}{offset - end}x{FORMATS[dtype]}", _end_of((offset, dtype))
        self.read_integers = struct.Struct(format).unpack_from
        self._rules = Rules(self._reader)

    def facts(self, key: LaunchKey) -> Facts:
        return Facts(self._rules, key)

    def measure(
        self, nbytes: Sequence[int], host_bytes: Callable[[int], bytes | None]
    ) -> tuple[int | None, ...]:
        """What the buffers tell: lengths, and the integers of uniform blocks that the host has."""
        found: list[int | None] = []
        for (kind, place, name), at in self._from_buffers.items():
            if at is None:
                found.append(0 if kind == "length" else None)
            elif kind == "uniform":
                data, (offset, dtype) = host_bytes(at) or b"", place[2:]
                is_there = _end_of(place) <= len(data)
                found.append(
                    struct.unpack_from(FORMATS[dtype], data, offset)[0] if is_there else None
                )
            elif (length := max(nbytes[at] - place[2], 0) // place[3]) <= MAX_ELEMENTS:
                found.append(length)
            else:
                raise ArgumentValueError(f"{self._name}: {name} is {length}, past {MAX_ELEMENTS}")
        return tuple(found)

    def lengths(self, measured: tuple[int | None, ...]) -> dict[Value, int]:
        return {value: n or 0 for value, n in zip(self._from_buffers, measured, strict=True)}

    def check_grid(self, groups: Groups) -> None:
        """Refuses a grid whose ids would pass 32 bits."""
        if max(groups) <= self._always_countable:
            return
        for axis, count, size in zip("xyz", groups, self.workgroup, strict=True):
            if count * size > 1 << 32 or count >> 32:
                raise ArgumentValueError(
                    f"{self._name}: the grid has {count} workgroups along {axis}, too many for a"
                    " shader to count its invocations"
                )

    def check_races(self, key: LaunchKey) -> None:
        """Refuses a launch whose invocations would surely undo each other's writes."""
        for condition, message in self._refusals:
            if self.facts(key).holds(condition):
                raise ArgumentValueError(f"{self._name}: {message}")

    def _reader(self, value: Value) -> Rule:
        kind, place, _ = value
        if kind in ("grid", "groups"):
            axis, size = place[0], self.workgroup[place[0]] if kind == "grid" else 1
            return lambda facts: facts.key[1][axis] * size
        if kind == "push" and (at := self._pushed.get(place)) is not None:
            return lambda facts: facts.key[3][at]
        if value in self._from_buffers:
            position = list(self._from_buffers).index(value)
            return lambda facts: _known(facts.key[2][position])
        if kind in PART_KINDS:
            return lambda facts: facts.part[kind][place[0]] if facts.part else 0
        readers: dict[str, Rule] = {
            "constant": lambda facts: facts.constants.get(
                place[0], self._constants.value_of(value)
            ),
            "entry": lambda _: place[0] == self._entry.name,
            "split": lambda facts: _is_split(facts.key),
            "feature": lambda facts: facts.key[0].has(place[0]),
            "accurate": lambda facts: is_accurate(facts.key[0], place[0]),
            "driver": lambda facts: facts.key[0].driver.startswith(place[0]),
            "loop limit": lambda facts: facts.key[0].limits.loop_turns,
            "subgroup size": lambda facts: facts.key[0].subgroup_size,
            "matrix": lambda facts: facts.key[0].matrix_shape(*place[:3])[place[3]],
            "cores": lambda _: machine.cores(),
            "tiling": lambda _: TILING.index(scheduling_mode()),
        }
        return readers.get(kind, lambda _: _known(None))


def scheduling_mode() -> str:
    """What `SPVBUILD_TILING` says."""
    asked = os.environ.get("SPVBUILD_TILING", "").strip().lower() or "measured"
    if asked not in TILING:
        choices = ", ".join(TILING)
        raise ArgumentValueError(f"SPVBUILD_TILING cannot be {asked!r}; choose from {choices}")
    return asked


def _known(found: int | None) -> int:
    if found is None:
        raise Unknown
    return found


def _end_of(place: tuple[Any, ...]) -> int:
    """The byte past a value, whose place ends with an offset and a dtype."""
    return int(place[-2] + int(place[-1][1:]))


def _is_split(key: LaunchKey) -> bool:
    (x, y, z), (most_x, most_y, most_z) = key[1], key[0].limits.groups
    return x > most_x or y > most_y or z > most_z
