"""A kernel with its grid, ready to be called."""

from __future__ import annotations

import inspect
from operator import attrgetter
from typing import Any

from spvbuild.runtime.arguments import Arguments
from spvbuild.runtime.choice import Plan, Situation
from spvbuild.runtime.device import Groups
from spvbuild.runtime.program import Program
from spvbuild.runtime.recent import remember
from spvbuild.runtime.scalars import REFUSALS
from spvbuild.runtime.target import Target

_identity = attrgetter("_identity")
_NOT_SEEN_BEFORE = (AttributeError, KeyError, *REFUSALS)


class Launcher:
    """With a host array among its arguments, a call returns when the results are there.

    With device arrays only, it queues.
    """

    __slots__ = ("_arity", "_buffers", "_chooser", "_groups", "_pack", "_program")
    __module__ = "spvbuild"

    def __init__(self, program: Program, groups: Groups) -> None:
        self._program, self._groups, self._chooser = program, groups, program.chooser
        self._arity, self._buffers = len(program.parameters.names), len(program.buffers)
        self._pack = program.push.pack_quickly

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        if kwargs or len(args) != self._arity:
            args = self._program.parameters.in_order(args, kwargs)
        buffers, chooser = self._buffers, self._chooser
        try:
            # Device arrays that were checked and bound once need neither again.
            target = self._program.targets[tuple(map(_identity, args[:buffers]))]
            push = self._pack(*args[buffers:])
        except _NOT_SEEN_BEFORE:
            pass
        else:
            situation = (target.device, self._groups, target.measured, chooser.read_integers(push))
            return target.launch(chooser.choose(situation), push, self._groups)  # type: ignore[no-any-return]
        return self._launch(args)

    def plan(self, /, *args: Any, **kwargs: Any) -> Plan:
        """What that call would do, without running it."""
        *_, situation = self._prepare(self._program.parameters.in_order(args, kwargs))
        return self._chooser.plan(situation)

    @property
    def __signature__(self) -> inspect.Signature:
        return self._program.parameters.signature()

    def __repr__(self) -> str:
        return f"<spvbuild.Launcher {self._program.name} on {self._groups} workgroups>"

    def _prepare(self, args: tuple[Any, ...]) -> tuple[Arguments, bytes, Situation]:
        arguments = Arguments(self._program.buffers, args[: self._buffers])
        push = self._program.push.pack(*args[self._buffers :])
        measured = self._chooser.measure(arguments.nbytes, arguments.host_bytes)
        situation = (arguments.device, self._groups, measured, self._chooser.read_integers(push))
        return arguments, push, situation

    def _launch(self, args: tuple[Any, ...]) -> None:
        program = self._program
        arguments, push, situation = self._prepare(args)
        device, groups, measured, _ = situation
        version = self._chooser.choose(situation)
        program.pipeline(
            device, version
        )  # What the device lacks is said before anything is copied.
        spans = arguments.place(bool(program.loaded.build.versions[version].checks.lengths))
        key = (device, spans, measured)
        target = program.targets.get(key) or remember(program.targets, key, Target(program, *key))
        if spans and arguments.can_be_bound_again:
            remember(program.targets, tuple(map(_identity, args[: self._buffers])), target)
        target.launch(version, push, groups)
        arguments.collect()
