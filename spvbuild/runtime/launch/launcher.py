"""A kernel with its grid, ready to be called."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import partial
from operator import attrgetter, methodcaller
from threading import get_ident
from typing import TYPE_CHECKING, Any, Generic, ParamSpec

from spvbuild.errors import ArgumentTypeError
from spvbuild.runtime.arrays.claims import copying_back, require_unclaimed, writing_host
from spvbuild.runtime.device.interface import Device, Groups
from spvbuild.runtime.device.lru import remember
from spvbuild.runtime.device.streams import TAKERS, Taker, current_taker
from spvbuild.runtime.launch.arguments import Arguments, host_outputs
from spvbuild.runtime.launch.bound import BoundArguments
from spvbuild.runtime.launch.choice import Choice
from spvbuild.runtime.launch.launch_values import LaunchKey
from spvbuild.runtime.launch.program import Program
from spvbuild.runtime.launch.scalars import REFUSALS
from spvbuild.runtime.launch.selection import ModuleSelector, Plan

if TYPE_CHECKING:
    from spvbuild.runtime.launch.profile import Profile

P = ParamSpec("P")
_identity = attrgetter("_identity")
_NOT_SEEN_BEFORE = (AttributeError, KeyError, *REFUSALS)


class Launcher(Generic[P]):
    """With a host array among its arguments, a call returns when the results are there.

    With device arrays only, it queues.
    """

    __slots__ = ("_arity", "_grid", "_groups", "_pickers", "_program", "_selector", "recipe")
    __module__ = "spvbuild"

    def __init__(
        self,
        program: Program,
        groups: Groups,
        grid: bytes,
        recipe: tuple[Any, ...],
        selector: ModuleSelector | None = None,
    ) -> None:
        """`grid` is for a kernel that takes its exact number of invocations."""
        self._program, self._groups, self._selector = program, groups, selector or program.selector
        self._arity, self._grid = len(program.parameters.names), grid
        self.recipe, pack = recipe, program.push.pack_quickly
        self._pickers = program.buffers_in, program.scalars_in, pack, program.read_integers
        """As locals, these are quicker to call than as attributes."""

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        program, selector = self._program, self._selector
        values: Any = args
        if kwargs or len(args) != self._arity:
            values = program.parameters.in_order(args, kwargs)
        if TAKERS and get_ident() in TAKERS:
            return self._launch(values)
        buffers_in, scalars_in, pack, read_integers = self._pickers
        try:
            # Device arrays that were checked and bound once need neither again.
            bound = program.bound[(*map(_identity, buffers_in(values)),)]
            push = pack(*scalars_in(values)) + self._grid + bound.shapes
        except _NOT_SEEN_BEFORE:
            pass
        else:
            device, integers = bound.device, read_integers(push)
            key = (device, self._groups, bound.measured, integers, device.settings)
            choice = selector.choices.get(key) or selector.choose(key)
            if choice.search is None:
                return bound.launch(choice, push)  # type: ignore[no-any-return]
            return choice.search.launch(choice, partial(bound.launch, push=push))
        return self._launch(values)

    def plan(self, /, *args: P.args, **kwargs: P.kwargs) -> Plan:
        """What that call would do, without running it."""
        *_, key = self._prepare(self._program.parameters.in_order(args, kwargs))
        return self._selector.plan(key)

    def schedules(self, /, *args: P.args, **kwargs: P.kwargs) -> list[str]:
        """The names of the schedules that are legal for that call on its device.

        The first is the one that a GPU starts with. `"plain"` is always among them.
        """
        *_, key = self._prepare(self._program.parameters.in_order(args, kwargs))
        return [choice.schedule.name for choice in self._selector.legal(key)]

    def using(self, schedule: str) -> Launcher[P]:
        """A launcher that runs just that schedule. A call for which it is not legal is an error."""
        if not isinstance(schedule, str):
            raise ArgumentTypeError(f"using takes the name of a schedule, not {schedule!r}")
        program, recipe = self._program, (methodcaller("using", schedule), (self,))
        return Launcher(program, self._groups, self._grid, recipe, self._selector.pinned(schedule))

    def profile(self, /, *args: P.args, **kwargs: P.kwargs) -> Profile:
        """Count that call's memory traffic on the simulator, and print it by source line.

        The call runs on copies, with subgroups of 32 and the schedule that a GPU starts with, or
        the one of `using`.
        """
        from spvbuild.runtime.device.faults import raise_faults
        from spvbuild.runtime.launch.profile import Profile, on_host
        from spvbuild.runtime.simulator.device import Simulator

        program, device = self._program, Simulator(counts_traffic=True)
        values = on_host(program.parameters.in_order(args, kwargs))
        arguments, push, key = self._prepare(values, device)
        try:
            choice = self._selector.for_profile(key)
            spans = arguments.place(program.needs_an_element(choice))
            arguments.copy_in()
            BoundArguments(program, device, spans, key[2], arguments.shapes).launch(choice, push)
            raise_faults(device)
        finally:
            program.forget(device)
        groups = sum(math.prod(part.groups) for part in choice.parts)
        name, source = choice.schedule.name, program.loaded.source
        print(profile := Profile(program.name, name, groups, device.traffic or {}, source))
        return profile

    @property
    def __signature__(self) -> inspect.Signature:
        return self._program.parameters.signature

    def __repr__(self) -> str:
        return f"<spvbuild.Launcher {self._program.name} on {self._groups} workgroups>"

    def __reduce__(self) -> tuple[Any, ...]:
        """By reference: the kernel, and what it was asked for."""
        return self.recipe

    def _prepare(
        self, args: tuple[Any, ...], device: Device | None = None
    ) -> tuple[Arguments, bytes, LaunchKey]:
        program = self._program
        arguments = program.gather(program.buffers, program.buffers_in(args), device=device)
        push = program.push.pack(*program.scalars_in(args)) + self._grid + arguments.shapes
        if program.spill:
            arguments.add_spilled(program.spill, push)
            push = b""
        measured = program.values.measure(arguments.nbytes, arguments.host_bytes)
        device, integers = arguments.device, program.read_integers(push)
        return arguments, push, (device, self._groups, measured, integers, device.settings)

    def _launch(self, args: tuple[Any, ...], is_claimed: bool = False) -> None:
        program = self._program
        if not is_claimed and (outputs := host_outputs(program.buffers, program.buffers_in(args))):
            writing_host(outputs, partial(self._launch, args, True))
            return
        taker = current_taker() if TAKERS else None
        arguments, push, key = self._prepare(args)
        if taker and taker.runs_later:
            arguments.prepare_to_record(taker)
        device, start = key[0], self._selector.choose(key)
        choice = start.search.best(start) if start.search else start
        # What the device lacks is said before anything is copied.
        program.pipeline(device, choice.pipeline)
        spans = arguments.place(program.needs_an_element(choice))
        parts = identity = (device, spans, key[2], arguments.shapes)
        if arguments.can_be_bound_again and spans:
            identity = tuple(map(_identity, program.buffers_in(args)))
        if (bound := program.bound.get(identity)) is None:
            bound = remember(program.bound, identity, BoundArguments(program, *parts))
        if taker or arguments.before or start.search:
            _queue_with_copies(arguments, bound, push, start, choice, taker)
        else:
            bound.launch(choice, push)
        arguments.collect(bound.memories)


def _queue_with_copies(
    arguments: Arguments,
    bound: BoundArguments,
    push: bytes,
    start: Choice,
    choice: Choice,
    taker: Taker | None,
) -> None:
    """The launch between the copies that its arguments need on the device, if any."""

    def queue(launch: Callable[..., None]) -> None:
        arguments.copy_in()
        if taker:
            for work in bound.steps(choice, push, taker.owner):
                taker.take(bound.device, work, arguments)
        elif start.search:
            start.search.launch(start, partial(launch, push=push))
        else:
            launch(choice, push)
        arguments.copy_back()

    if arguments.copied_back:
        require_unclaimed([*arguments.copied_back, *bound.outputs])
        copying_back(bound.device, arguments.copied_back, partial(queue, bound.launch_held))
    else:
        queue(bound.launch)
