"""A kernel with its grid, ready to be called."""

from __future__ import annotations

import inspect
from operator import attrgetter
from typing import Any

from spvbuild.errors import ArgumentValueError
from spvbuild.runtime.arguments import Arguments
from spvbuild.runtime.device import Device, Groups
from spvbuild.runtime.program import Program
from spvbuild.runtime.recent import remember
from spvbuild.runtime.scalars import REFUSALS

_identity = attrgetter("_identity")
_NOT_SEEN_BEFORE = (AttributeError, KeyError, *REFUSALS)


class Launcher:
    """With a host array among its arguments, a call returns when the results are there.

    With device arrays only, it queues.
    """

    __slots__ = ("_arity", "_buffers", "_fits", "_groups", "_pack", "_program")
    __module__ = "spvbuild"

    def __init__(self, program: Program, groups: Groups) -> None:
        self._program, self._groups = program, groups
        self._arity, self._buffers = len(program.parameters.names), len(program.buffers)
        self._pack = program.push.pack_quickly
        self._fits: Device | None = None  # A device that is known to take this grid.

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        if kwargs or len(args) != self._arity:
            args = self._program.parameters.in_order(args, kwargs)
        buffers = self._buffers
        try:
            # Device arrays that were checked and bound once need neither again.
            binding = self._program.bindings[tuple(map(_identity, args[:buffers]))]
            push = self._pack(*args[buffers:])
        except _NOT_SEEN_BEFORE:
            pass
        else:
            if binding.device is not self._fits:
                self._check_grid(binding.device)
            return binding.dispatch(push, self._groups)
        return self._launch(args[:buffers], args[buffers:])

    @property
    def __signature__(self) -> inspect.Signature:
        return self._program.parameters.signature()

    def __repr__(self) -> str:
        return f"<spvbuild.Launcher {self._program.name} on {self._groups} workgroups>"

    def _launch(self, buffers: tuple[Any, ...], scalars: tuple[Any, ...]) -> None:
        program = self._program
        arguments = Arguments(program.buffers, buffers)
        push = program.push.pack(*scalars)
        device = arguments.device
        if device is not self._fits:
            self._check_grid(device)
        pipeline = program.pipeline(device)
        spans = arguments.place()
        key = (device, spans)
        binding = program.bindings.get(key) or remember(program.bindings, key, pipeline.bind(spans))
        if buffers and not arguments.copies:
            remember(program.bindings, tuple(map(_identity, buffers)), binding)
        binding.dispatch(push, self._groups)
        arguments.collect()

    def _check_grid(self, device: Device) -> None:
        for axis, groups, limit in zip("xyz", self._groups, device.limits.groups, strict=True):
            if groups > limit:
                raise ArgumentValueError(
                    f"{self._program.name}: the grid has {groups} workgroups along {axis},"
                    f" and {device.name} takes {limit}"
                )
        self._fits = device
