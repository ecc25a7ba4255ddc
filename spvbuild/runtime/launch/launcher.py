"""The path of a launch, from the call of a `Launcher` to the device's queue."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, compress, repeat
from operator import attrgetter, methodcaller
from typing import Any, Generic, NamedTuple, ParamSpec

from spvbuild.artifact.launch import ImplicitBuffer
from spvbuild.errors import ArgumentTypeError
from spvbuild.runtime.device.bounded_cache import cache_put
from spvbuild.runtime.device.fault_tracking import Dataflow
from spvbuild.runtime.device.faults import ErrorBuffer, ReportBuffer, raise_faults
from spvbuild.runtime.device.interface import Device, Groups, Span
from spvbuild.runtime.device.streams import THREAD, Recorder, Stream, Work, current_stream
from spvbuild.runtime.device.write_guards import (
    guard_copy_back,
    guard_host_outputs,
    require_unguarded,
)
from spvbuild.runtime.devices import profiling_simulator
from spvbuild.runtime.launch.arguments import Arguments, host_outputs
from spvbuild.runtime.launch.launch_values import LaunchKey
from spvbuild.runtime.launch.log import Log
from spvbuild.runtime.launch.parameters import PACKING_ERRORS
from spvbuild.runtime.launch.profile import Profile, copy_to_host
from spvbuild.runtime.launch.program import Program
from spvbuild.runtime.launch.selection import Choice, Dispatch, ModuleSelector, Plan

P = ParamSpec("P")
_identity = attrgetter("_identity")
_FAST_PATH_MISSES = (AttributeError, KeyError, *PACKING_ERRORS)
_QueueDispatch = Callable[[bytes, Groups], None]


class Recipe(NamedTuple):
    """How to make a launcher again, as `pickle` does: `make(*arguments)`."""

    make: Callable[..., Any]
    arguments: tuple[Any, ...]


class Launcher(Generic[P]):
    """A kernel with its grid, which is called with the kernel's arguments.

    A call on device arrays is queued. A call with a host array returns once the results are there.
    """

    __slots__ = ("_arity", "_fast_path", "_grid", "_groups", "_program", "_recipe", "_selector")
    __module__ = "spvbuild"

    def __init__(
        self, selector: ModuleSelector, groups: Groups, grid: bytes, recipe: Recipe
    ) -> None:
        """`grid` is the packed number of invocations, for a kernel that is pushed it."""
        self._program = program = selector.program
        self._selector, self._groups, self._grid, self._recipe = selector, groups, grid, recipe
        self._arity = len(program.parameters.names)
        pack, read_integers = program.push.pack_fast, program.values.read_integers
        self._fast_path = program.resources_in, program.scalars_in, pack, read_integers
        """These functions are quicker to call as locals than as attributes."""

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        program, selector = self._program, self._selector
        values: Any = args
        if kwargs or len(args) != self._arity:
            values = program.parameters.in_order(args, kwargs)
        resources_in, scalars_in, pack, read_integers = self._fast_path
        try:
            stream = THREAD.stream
            # Device arrays that were checked and bound once need neither again.
            bound = program.bound[(*map(_identity, resources_in(values)),)]
            push = pack(*scalars_in(values)) + self._grid + bound.shapes
        except _FAST_PATH_MISSES:
            pass
        else:
            if stream.recorder:
                return self._launch(values)
            device, integers = bound.device, read_integers(push)
            if bound.forms:
                selector = selector.for_views(bound.forms, device)
            # A plain tuple finds the same entry as a `LaunchKey`, and is quicker to make.
            key: Any = (device, self._groups, bound.buffer_values, integers, device.settings)
            choice = selector.choices.get(key) or selector.choose(LaunchKey(*key))
            if choice.is_tuning:
                return choice.run(partial(bound.launch, push=push, stream=stream))
            return bound.launch(choice, push, stream)  # type: ignore[no-any-return]
        return self._launch(values)

    def plan(self, /, *args: P.args, **kwargs: P.kwargs) -> Plan:
        """What a call with these arguments would do. Nothing runs."""
        *_, key, selector = self._prepare(self._program.parameters.in_order(args, kwargs))
        return selector.plan(key)

    def schedules(self, /, *args: P.args, **kwargs: P.kwargs) -> list[str]:
        """The names of the schedules that are legal for these arguments on their device.

        The first is the one that a GPU starts with. `"plain"` is always among them.
        """
        *_, key, selector = self._prepare(self._program.parameters.in_order(args, kwargs))
        return [choice.schedule.name for choice in selector.legal(key)]

    def using(self, schedule: str) -> Launcher[P]:
        """A launcher that runs only this schedule, and raises where it is not legal."""
        if not isinstance(schedule, str):
            raise ArgumentTypeError(f"using takes the name of a schedule, not {schedule!r}")
        recipe = Recipe(methodcaller("using", schedule), (self,))
        return Launcher(self._selector.pinned(schedule), self._groups, self._grid, recipe)

    def profile(self, /, *args: P.args, **kwargs: P.kwargs) -> Profile:
        """Counts a call's memory traffic on the simulator, and prints it by source line.

        The call runs on copies, with subgroups of 32 and the schedule that a GPU starts with, or
        the one given to `using`.
        """
        program, device = self._program, profiling_simulator()
        values = copy_to_host(program.parameters.in_order(args, kwargs))
        arguments, push, key, _ = self._prepare(values, device)
        try:
            choice = self._selector.for_profile(key)
            spans = arguments.stage(program.pads_empty_arrays(choice.pipeline.alternative))
            arguments.copy_in()
            bound = BoundArguments(program, key, spans, arguments.shapes)
            bound.launch(choice, push, current_stream())
            raise_faults(device)
        finally:
            program.forget(device)
        groups = sum(math.prod(dispatch.groups) for dispatch in choice.dispatches)
        name, source = choice.schedule.name, program.loaded.source
        print(profile := Profile(program.name, name, groups, device.traffic or {}, source))
        return profile

    @property
    def __signature__(self) -> inspect.Signature:
        return self._program.parameters.signature

    def __repr__(self) -> str:
        return f"<spvbuild.Launcher {self._program.name} on {self._groups} workgroups>"

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple(self._recipe)

    def _prepare(
        self, args: tuple[Any, ...], device: Device | None = None
    ) -> tuple[Arguments, bytes, LaunchKey, ModuleSelector]:
        """Checks the arguments, and packs the push constants. It does not touch the device."""
        program, selector = self._program, self._selector
        arguments = program.check_arguments(program.buffers, program.resources_in(args), device)
        push = program.push.pack(*program.scalars_in(args)) + self._grid + arguments.shapes
        if program.spill_buffer:
            arguments.add_spilled_scalars(program.spill_buffer, push)
            push = b""
        if arguments.forms:
            selector = selector.for_views(arguments.forms, arguments.device)
            push += selector.program.supply_view_words(arguments)
        buffer_values = program.values.read_buffers(arguments.nbytes, arguments.host_bytes)
        device, integers = arguments.device, program.values.read_integers(push)
        key = LaunchKey(device, self._groups, buffer_values, integers, device.settings)
        return arguments, push, key, selector

    def _launch(self, args: tuple[Any, ...], is_guarded: bool = False) -> None:
        """The slow path: for new arrays, host arrays, views that need copies, and recordings."""
        program = self._program
        resources = program.resources_in(args)
        if not is_guarded and (outputs := host_outputs(program.buffers, resources)):
            return guard_host_outputs(outputs, partial(self._launch, args, True))
        stream = current_stream()
        recorder = stream.recorder and stream.recorder.resolve()
        arguments, push, key, selector = self._prepare(args)
        program, known = selector.program, program.bound
        if recorder and recorder.is_deferred:
            arguments.prepare_to_record(recorder)
        choice = selector.choose(key)
        pipeline = choice.best().pipeline
        program.pipeline(key.device, pipeline)  # A missing feature raises before any copy.
        spans = arguments.stage(program.pads_empty_arrays(pipeline.alternative))
        identity = (key.device, spans, key.buffer_values, arguments.shapes, arguments.forms)
        if arguments.is_reusable and spans:
            identity = tuple(map(_identity, resources))
        if (bound := known.get(identity)) is None:
            bound = BoundArguments(program, key, spans, arguments.shapes)
            bound.forms = arguments.forms
            cache_put(known, identity, bound)
        if recorder or arguments.copies_in or choice.is_tuning:
            _queue_with_copies(arguments, bound, choice, push, recorder)
        else:
            bound.launch(choice, push, stream)
        return arguments.download(bound.memories)


def _queue_with_copies(
    arguments: Arguments,
    bound: BoundArguments,
    choice: Choice,
    push: bytes,
    recorder: Recorder | None,
) -> None:
    """Queues or records a launch, between any copies that its arguments need on the device."""

    def queue() -> None:
        arguments.copy_in()
        if recorder:
            best = choice.best()
            for dispatch in best.dispatches:
                work = bound.work(best, dispatch, push, recorder.owner)
                recorder.add(bound.device, work, arguments)
        else:
            is_guarded, stream = bool(arguments.copied_back), current_stream()
            choice.run(lambda chosen: bound.launch(chosen, push, stream, is_guarded))
        arguments.copy_back()

    if arguments.copied_back:
        require_unguarded([*arguments.copied_back, *bound.outputs])
        guard_copy_back(bound.device, arguments.copied_back, queue)
    else:
        queue()


class BoundArguments:
    """One set of checked buffers, bound to each pipeline that has run on them."""

    def __init__(
        self, program: Program, key: LaunchKey, spans: tuple[Any, ...], shapes: bytes
    ) -> None:
        self._program, self._spans = program, program.padded(spans)
        self.device, self.buffer_values, self.shapes = key.device, key.buffer_values, shapes
        self.forms: tuple[Any, ...] = ()
        self._unguarded: dict[object, _QueueDispatch] = {}
        """The pipelines that report nothing, which all threads share, by `Choice.pipeline_id`."""
        self._cache, self._prints, self._fault_tracker = (
            program.guarded_bindings,
            False,
            key.device.fault_tracker,
        )
        self.memories = [span[0] for span in spans]
        self.outputs = list(compress(self.memories, program.is_written))
        self._flows = (Dataflow(self.memories, self.outputs),)

    def launch(self, choice: Choice, push: bytes, stream: Stream, is_guarded: bool = False) -> None:
        """Queues a launch. `is_guarded` says that the caller holds its outputs' write guard."""
        if stream.is_in_device:
            if not is_guarded:  # It may interrupt a launch that is writing the same outputs.
                require_unguarded(self.outputs)
        elif (queue_dispatch := self._unguarded.get(choice.pipeline_id)) and (only := choice.only):
            try:  # As `Stream.queue` does, without the call.
                stream.is_in_device = True
                queue_dispatch(push + only.push, only.groups)
            finally:
                stream.is_in_device = False
            if self._fault_tracker:
                self._fault_tracker.add(self._flows)
            return
        for dispatch in choice.dispatches:
            key = (self, choice.pipeline_id, stream, dispatch.buffer_words)
            work = self._cache.get(key) or self._binding(choice, dispatch, stream)
            stream.queue(self.device, work, push + dispatch.push, dispatch.groups)
        if self._prints:  # Wait now, so that the kernel's lines come in order with the host's.
            raise_faults(self.device)

    def work(self, choice: Choice, dispatch: Dispatch, push: bytes, owner: object) -> Work:
        """One dispatch as a step, which uses the error buffers and logs of `owner`."""
        binding = self._binding(choice, dispatch, owner)
        return binding._replace(step=partial(binding.step, push + dispatch.push, dispatch.groups))

    def _binding(self, choice: Choice, dispatch: Dispatch, owner: object) -> Work:
        """The bound pipeline, as a step that takes the push constants and the workgroups."""
        key = (self, choice.pipeline_id, owner, dispatch.buffer_words)
        if (binding := self._cache.get(key)) is None:
            binding = self._bind(choice, dispatch)
            # Recorded launches that print must not share a log.
            if binding.reports and (not self._prints or owner is current_stream()):
                cache_put(self._cache, key, binding)
        return binding

    def _bind(self, choice: Choice, dispatch: Dispatch) -> Work:
        if queue_dispatch := self._unguarded.get(choice.pipeline_id):
            return Work(queue_dispatch, self._flows)
        pipeline, buffers, tables = self._program.pipeline(self.device, choice.pipeline)
        reports = self._reports(buffers, dispatch)
        unbound = iter(reports)
        implicit = [
            Span(tables[at].memory, 0, tables[at].nbytes) if at in tables else next(unbound).span
            for at in range(len(buffers))
        ]
        queue_dispatch = pipeline.bind((*self._spans, *implicit)).dispatch
        if tables:  # A recording may outlive its kernel.
            queue_dispatch = partial(_keep_alive, tables, queue_dispatch)
        if reports:
            # A log comes last, as an out-of-bounds read may be why an assertion failed.
            reports.sort(key=lambda report: isinstance(report, Log))
            return Work(queue_dispatch, [Dataflow(self.memories, self.outputs, reports)], reports)
        self._unguarded[choice.pipeline_id] = queue_dispatch
        return Work(queue_dispatch, self._flows)

    def _reports(self, buffers: Sequence[ImplicitBuffer], dispatch: Dispatch) -> list[ReportBuffer]:
        program, mutable = self._program, [each for each in buffers if not each.is_constant]
        if not mutable:
            return []
        lengths, source = program.values.lengths(self.buffer_values), program.loaded.source
        found: list[ReportBuffer] = []
        for buffer, words in zip(mutable, chain(dispatch.buffer_words, repeat(())), strict=False):
            if buffer.messages:
                found.append(log := Log(self.device, program.name, buffer, source))
                self._prints |= log.prints
                continue
            # The words that a pipeline pass has added are constants, and are not in `dispatch`.
            words = (*words, *buffer.words[len(words) :])
            found.append(ErrorBuffer(self.device, program.name, buffer, words, lengths, source))
        return found


def _keep_alive(kept: object, queue_dispatch: _QueueDispatch, push: bytes, groups: Groups) -> None:
    queue_dispatch(push, groups)
