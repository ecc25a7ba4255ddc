"""Selects the module and the schedule that a launch runs, from the manifest's expressions."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

from spvbuild.artifact.conditions import Unknown, render
from spvbuild.artifact.launch import PLAIN, Launch, Schedule
from spvbuild.artifact.manifest import Alternative
from spvbuild.errors import ArgumentValueError
from spvbuild.runtime.device.interface import Device, Groups
from spvbuild.runtime.device.lru import remember
from spvbuild.runtime.launch.choice import Choice, Part, PipelineKey
from spvbuild.runtime.launch.facts import Facts
from spvbuild.runtime.launch.launch_values import LaunchKey, LaunchValues, scheduling_mode
from spvbuild.runtime.launch.pipeline_passes import PipelinePasses

if TYPE_CHECKING:
    from spvbuild.runtime.launch.tuning import Tuner

MIN_TUNED_WORK = 1 << 20
"""A launch of fewer loop iterations is over too soon to gain from tuning."""


class _Checks(NamedTuple):
    checked: bool
    """Whether accesses are checked on the device."""
    reason: str


class Plan(_Checks):
    """What a launch would do. It unpacks as `checked, reason`."""

    schedule = PLAIN
    """The name of the schedule that would run."""
    is_tuning = False
    """Whether later launches may still try other schedules."""

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, schedule={self.schedule!r})"


class ModuleSelector:
    """Selects for one program. With `only`, every launch runs the schedule of that name."""

    def __init__(
        self,
        name: str,
        versions: Sequence[Alternative],
        values: LaunchValues,
        passes: PipelinePasses,
        is_supported: Callable[[Device, PipelineKey], bool],
        make_tuner: Callable[[ModuleSelector], Tuner],
        only: str | None = None,
    ) -> None:
        self._name, self._versions, self._values, self._passes = name, versions, values, passes
        self._is_supported, self._make_tuner, self._only = is_supported, make_tuner, only
        self._scheduled = [
            (at, schedule)
            for at, version in enumerate(versions)
            if not version.launch.is_plain
            for schedule in version.launch.schedules
        ]
        self._plain = [at for at, version in enumerate(versions) if version.launch.is_plain]
        candidates = [each for _, each in self._scheduled if each.candidate != 0]
        self._tuned_kinds = {each.device for each in candidates}
        self._tuned_kinds |= {"cpu", "gpu"} if any(e.is_portable for e in candidates) else set()
        self._tuner: Tuner | None = None
        self._pinned: dict[str, ModuleSelector] = {}
        self.choices: dict[LaunchKey, Choice] = {}

    def pinned(self, schedule: str) -> ModuleSelector:
        """The selector that runs only that schedule."""
        if schedule not in self._pinned:
            shared = (self._name, self._versions, self._values, self._passes, self._is_supported)
            remember(self._pinned, schedule, ModuleSelector(*shared, self._make_tuner, schedule))
        return self._pinned[schedule]

    def choose(self, key: LaunchKey) -> Choice:
        """What the launch runs. While tuning goes on, it is the choice that tuning starts from."""
        return self.choices.get(key) or remember(self.choices, key, self._choose(key))

    def plan(self, key: LaunchKey) -> Plan:
        start = self.choose(key)
        choice = start.search.best(start) if start.search else start
        version, facts = self._versions[choice.version], self._values.facts(key)
        reasons = (version.reason, *(each.reason for each in choice.pipeline.passes))
        reason, guards = "; ".join(filter(None, reasons)), version.launch.guards
        for better in reversed([self._versions[at] for at in self._plain if at < choice.version]):
            if better.launch.guards < guards and (unmet := facts.unmet(better.condition)):
                reason += f"; the launch does not meet {render(unmet[0])}"
                break
        name = choice.schedule.name
        plan = Plan(guards > 0, reason if name == PLAIN else f"{reason}; scheduled as {name}")
        plan.schedule, plan.is_tuning = name, start.search is not None
        return plan

    def legal(self, key: LaunchKey) -> list[Choice]:
        """One choice for each legal schedule. The first is the one that a GPU starts with."""
        facts = self._values.facts(key)
        plain = self._plain_version(facts)
        first = self._first(facts, plain, "gpu")
        others = sorted(self._choices(facts, plain), key=lambda c: c.schedule.device != "gpu")
        found = [first, *others, self._plain_choice(facts, plain)]
        return list({choice.schedule.name: choice for choice in found}.values())

    def for_profile(self, key: LaunchKey) -> Choice:
        return self.legal(key)[0] if self._only is None else self._choose(key)

    def candidates(self, start: Choice) -> list[Choice]:
        """The choices that tuning may try in place of `start`: all give the same bits."""
        facts, order = self._values.facts(start.key), start.schedule.order
        plain, kind = self._plain_version(facts), _kind(start.key[0])

        def competes(schedule: Schedule) -> bool:
            is_for_device = (
                schedule.device == kind or schedule.is_portable or schedule.name == PLAIN
            )
            return is_for_device and schedule.order == order and facts.holds(schedule.candidate)

        found = list(self._choices(facts, plain, competes))
        if competes(self._versions[plain].launch.schedules[0]):
            found.append(self._plain_choice(facts, plain))
        return [choice for choice in found if choice.schedule.name != start.schedule.name]

    def named(self, key: LaunchKey, name: str) -> Choice | None:
        """The choice for that schedule, if it is legal."""
        facts = self._values.facts(key)
        plain = self._plain_version(facts)
        if name == PLAIN:
            return self._plain_choice(facts, plain)
        return next(self._choices(facts, plain, lambda schedule: schedule.name == name), None)

    def _choose(self, key: LaunchKey) -> Choice:
        self._values.check_grid(key[1])
        self._values.check_races(key)
        if self._only is not None:
            return self.named(key, self._only) or self._refuse(key)
        facts = self._values.facts(key)
        plain, kind = self._plain_version(facts), _kind(key[0])
        mode = scheduling_mode() if self._scheduled else "off"
        if mode == "always":
            legal = self.legal(key)
            return next((choice for choice in legal if choice.schedule.name != PLAIN), legal[0])
        if mode == "off":
            return self._plain_choice(facts, plain)
        start = self._first(facts, plain, kind)
        if kind in self._tuned_kinds and os.environ.get("SPVBUILD_TUNE", "").strip() != "0":
            start.work = self._work(facts, plain)
            if start.work >= MIN_TUNED_WORK and key[0].has_timestamps:
                self._tuner = self._tuner or self._make_tuner(self)
                return self._tuner.tuned(start)
        return start

    def _refuse(self, key: LaunchKey) -> Choice:
        legal = ", ".join(choice.schedule.name for choice in self.legal(key))
        raise ArgumentValueError(
            f"{self._name}: the schedule {self._only!r} is not legal for this call on"
            f" {key[0].name}; choose from {legal}"
        )

    def _plain_version(self, facts: Facts) -> int:
        return next(at for at in self._plain if facts.holds(self._versions[at].condition))

    def _plain_choice(self, facts: Facts, at: int) -> Choice:
        try:
            return self._choice(facts, at, self._versions[at].launch.schedules[0])
        except Unknown:
            raise ArgumentValueError(
                f"{self._name} needs the values of its uniform block to launch, so pass that"
                " block from the host"
            ) from None

    def _first(self, facts: Facts, plain: int, kind: str) -> Choice:
        def is_preferred(schedule: Schedule) -> bool:
            return schedule.device == kind and facts.holds(schedule.preferred)

        preferred = next(self._choices(facts, plain, is_preferred), None)
        return preferred or self._plain_choice(facts, plain)

    def _choices(
        self, facts: Facts, plain: int, is_wanted: Callable[[Schedule], bool] = bool
    ) -> Iterator[Choice]:
        """The legal schedules other than plain. Of those with one name, the first counts."""
        seen: set[str] = set()
        for at, schedule in self._scheduled:
            if at > plain:
                return
            if schedule.name in seen or not is_wanted(schedule):
                continue
            if facts.holds(self._versions[at].condition) and facts.holds(schedule.condition):
                seen.add(schedule.name)
                try:
                    choice = self._choice(facts, at, schedule)
                except (Unknown, _TooManyGroups):
                    continue
                if self._is_supported(facts.key[0], choice.pipeline):
                    yield choice

    def _choice(self, facts: Facts, at: int, schedule: Schedule) -> Choice:
        launch, device = self._versions[at].launch, facts.key[0]
        constants = tuple([(id, facts.number(value)) for id, value in schedule.constants])
        if constants:
            facts = facts.with_constants(dict(constants))
        workgroup = tuple(map(facts.number, launch.workgroup)) or self._values.workgroup
        groups: Any = tuple(map(facts.number, launch.groups)) or facts.key[1]
        limits = device.limits.groups
        if groups[0] <= limits[0] and groups[1] <= limits[1] and groups[2] <= limits[2]:
            parts = [self._part(facts, launch, groups)]
        else:
            self._require_splitting(launch, groups, device)
            parts = [
                self._part(facts.for_part(first, counts, groups, workgroup), launch, counts)
                for first, counts in _split(groups, limits)
            ]
        shared_bytes = facts.number(launch.shared_bytes) if launch.groups else None
        passes = self._passes.needed(facts, at, workgroup)
        pipeline = PipelineKey(at, constants, workgroup, shared_bytes, passes, device.settings)
        return Choice(facts.key, schedule, pipeline, parts)

    def _part(self, facts: Facts, launch: Launch, groups: Groups) -> Part:
        pushed, start = bytearray(), self._values.push_bytes
        for offset, value in launch.pushed:
            pushed += bytes(max(offset + 4 - start - len(pushed), 0))
            word = (facts.number(value) & 0xFFFFFFFF).to_bytes(4, "little")
            pushed[offset - start : offset - start + 4] = word
        varying = (buffer for buffer in launch.buffers if not buffer.is_constant)
        words = tuple([tuple(map(facts.number, buffer.words)) for buffer in varying])
        return Part(groups, bytes(pushed), words)

    def _require_splitting(self, launch: Launch, groups: Groups, device: Device) -> None:
        if not launch.can_split and not launch.is_plain:
            raise _TooManyGroups
        for axis, count, limit in zip("xyz", groups, device.limits.groups, strict=True):
            if count > limit and not launch.can_split:
                raise ArgumentValueError(
                    f"{self._name}: the grid has {count} workgroups along {axis}, and"
                    f' {device.name} takes {limit}; only a shader built with bounds = "raise" can'
                    " run in pieces"
                )

    def _work(self, facts: Facts, plain: int) -> int:
        work = self._versions[plain].launch.work
        try:
            if work is not None:
                return facts.number(work)
        except Unknown:
            pass
        return math.prod(facts.key[1]) * math.prod(self._values.workgroup)


class _TooManyGroups(Exception):
    """A schedule's grid passes the device's limit, and its module cannot run in parts."""


def _kind(device: Device) -> str:
    return device.kind if device.kind in ("cpu", "simulator") else "gpu"


def _split(groups: Groups, limits: Sequence[int]) -> Iterator[tuple[Groups, Groups]]:
    """The first workgroup and the size of each part of a split dispatch."""
    starts = [range(0, count, limit) for count, limit in zip(groups, limits, strict=True)]
    for z, y, x in product(*starts[::-1]):
        width, height, depth = map(min, (groups[0] - x, groups[1] - y, groups[2] - z), limits)
        yield (x, y, z), (width, height, depth)
