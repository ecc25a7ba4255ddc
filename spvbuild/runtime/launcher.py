"""A kernel with its grid, ready to be called."""

from __future__ import annotations

import inspect
from operator import attrgetter
from threading import get_ident
from typing import Any, Generic, ParamSpec

from spvbuild.runtime.arguments import Arguments
from spvbuild.runtime.choice import Plan, Situation
from spvbuild.runtime.device import TAKERS, Groups
from spvbuild.runtime.program import Program
from spvbuild.runtime.recent import remember
from spvbuild.runtime.scalars import REFUSALS
from spvbuild.runtime.target import Target

P = ParamSpec("P")
_identity = attrgetter("_identity")
_NOT_SEEN_BEFORE = (AttributeError, KeyError, *REFUSALS)


class Launcher(Generic[P]):
    """With a host array among its arguments, a call returns when the results are there.

    With device arrays only, it queues.
    """

    __slots__ = ("_arity", "_chooser", "_grid", "_groups", "_pack", "_program", "recipe")
    __module__ = "spvbuild"

    def __init__(
        self, program: Program, groups: Groups, grid: bytes, recipe: tuple[Any, ...]
    ) -> None:
        """`grid` is for a kernel that takes its exact number of invocations."""
        self._program, self._groups, self._chooser = program, groups, program.chooser
        self._arity, self._grid = len(program.parameters.names), grid
        self._pack, self.recipe = program.push.pack_quickly, recipe

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        program, chooser = self._program, self._chooser
        values: Any = args
        if kwargs or len(args) != self._arity:
            values = program.parameters.in_order(args, kwargs)
        if TAKERS and get_ident() in TAKERS:
            return self._launch(values)
        try:
            # Device arrays that were checked and bound once need neither again.
            target = program.targets[tuple(map(_identity, program.buffers_in(values)))]
            push = self._pack(*program.scalars_in(values)) + self._grid + target.shapes
        except _NOT_SEEN_BEFORE:
            pass
        else:
            situation = (target.device, self._groups, target.measured, chooser.read_integers(push))
            return target.launch(chooser.choose(situation), push, self._groups)  # type: ignore[no-any-return]
        return self._launch(values)

    def plan(self, /, *args: P.args, **kwargs: P.kwargs) -> Plan:
        """What that call would do, without running it."""
        *_, situation = self._prepare(self._program.parameters.in_order(args, kwargs))
        return self._chooser.plan(situation)

    @property
    def __signature__(self) -> inspect.Signature:
        return self._program.parameters.signature

    def __repr__(self) -> str:
        return f"<spvbuild.Launcher {self._program.name} on {self._groups} workgroups>"

    def __reduce__(self) -> tuple[Any, ...]:
        """By reference: the kernel, and what it was asked for."""
        return self.recipe

    def _prepare(self, args: tuple[Any, ...]) -> tuple[Arguments, bytes, Situation]:
        program, chooser = self._program, self._chooser
        arguments = program.gather(program.buffers, program.buffers_in(args))
        push = program.push.pack(*program.scalars_in(args)) + self._grid + arguments.shapes
        if program.spill:
            arguments.add_spilled(program.spill, push)
            push = b""
        measured = chooser.measure(arguments.nbytes, arguments.host_bytes)
        return (
            arguments,
            push,
            (arguments.device, self._groups, measured, chooser.read_integers(push)),
        )

    def _launch(self, args: tuple[Any, ...]) -> None:
        program, taker = self._program, TAKERS.get(get_ident())
        arguments, push, situation = self._prepare(args)
        if taker and taker.runs_later:
            arguments.prepare_to_record()
        device, groups, measured, _ = situation
        choice = self._chooser.choose(situation)
        # What the device lacks is said before anything is copied.
        program.pipeline(device, version := max(choice, ~choice))
        spans = arguments.place(bool(program.checks[version].lengths or program.entry.function))
        parts = key = (device, spans, measured, arguments.shapes)
        if arguments.can_be_bound_again and spans:
            key = tuple(map(_identity, program.buffers_in(args)))
        target = program.targets.get(key) or remember(program.targets, key, Target(program, *parts))
        if taker:
            for step, reports in target.steps(choice, push, groups, taker.owner):
                taker.take(device, step, reports, arguments)
        else:
            target.launch(choice, push, groups)
        arguments.collect()
