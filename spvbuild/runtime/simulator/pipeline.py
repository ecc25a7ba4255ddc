"""A module on the simulator: what it may use, and what each launch of it reports."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from spvbuild import ir
from spvbuild.artifact.launch import NO_FAULT, ImplicitBuffer
from spvbuild.artifact.manifest import BUFFERS, Resource
from spvbuild.errors import MissingFeatures
from spvbuild.ir.collector import collector_paused
from spvbuild.runtime.arrays.claims import copying_back
from spvbuild.runtime.device.interface import Binding, Groups, Pipeline, Shader, incompatibility
from spvbuild.runtime.simulator.batch import Launch, Shape
from spvbuild.runtime.simulator.lowering import Lowering
from spvbuild.runtime.simulator.machine import U32
from spvbuild.runtime.simulator.memory import Memory
from spvbuild.runtime.simulator.program import Program
from spvbuild.runtime.simulator.reports import SanitizerError, UncheckedAccess, Unsupported
from spvbuild.runtime.simulator.resources import Bound, Element
from spvbuild.runtime.simulator.traffic import count_traffic

if TYPE_CHECKING:
    from spvbuild.runtime.simulator.device import Simulator

_MOST_FINDINGS = 10


class SimulatedPipeline(Pipeline):
    def __init__(self, device: Simulator, shader: Shader) -> None:
        self.device, self.shader = device, shader
        # The pipeline passes wrote the module for these two, so a recording must keep them.
        self._is_pessimistic, self._exact = device.pessimistic, device.exact
        self._programs: dict[tuple[int, bool], tuple[Shape, Program]] = {}
        self.program()

    def bind(self, spans: Sequence[Any]) -> Binding:
        return SimulatedBinding(self, spans)

    def program(self) -> tuple[Shape, Program]:
        """For the device's `subgroup_size` and `sanitize` as they are now."""
        settings = self.device.subgroup_size, self.device.sanitize
        if settings not in self._programs:
            with collector_paused():
                lowered = self._lowered()
                if self.device.traffic is not None:
                    count_traffic(lowered, self.device.traffic)
                self._programs[settings] = lowered.shape, Program(lowered, self.device.sanitize)
        return self._programs[settings]

    def _lowered(self) -> Lowering:
        shader, entry = self.shader, self.shader.entry
        needs = self.device.lacks(shader)
        try:
            if not needs:
                module = ir.read(shader.spirv)
                if all(point.operands[2] != entry.name for point in module.entry_points):
                    raise incompatibility(shader.name)
                with np.errstate(all="ignore"):
                    return self._lower(module)
        except Unsupported as lacking:
            needs = [str(lacking)]
        raise MissingFeatures(shader.name, "the simulator", needs)

    def _lower(self, module: ir.Module) -> Lowering:
        device, entry, constants = self.device, self.shader.entry, self.shader.constants
        if not self._is_pessimistic:
            shape = Shape(entry.workgroup, device.subgroup_size)
            return Lowering(module, entry.name, shape, constants)
        from spvbuild.runtime.simulator.pessimism.lowering import PessimisticLowering, worst_shape

        shape = worst_shape(self.shader, device)
        return PessimisticLowering(module, entry.name, shape, constants, self._exact)


class SimulatedBinding(Binding):
    def __init__(self, pipeline: SimulatedPipeline, spans: Sequence[Any]) -> None:
        self._pipeline, self._spans = pipeline, spans
        pairs = zip(pipeline.shader.entry.resources, spans, strict=False)
        self._outputs = [span[0] for resource, span in pairs if resource.written]

    def dispatch(self, push: bytes, groups: Groups) -> None:
        # NumPy's error state is a context variable. Before 3.12, Python crashes if a finalizer
        # sets one while the code that it interrupts is setting one in the same context.
        run = partial(copy_context().run, self._dispatch, push, groups)
        # Its loads and stores are apart in time, so it too would undo a finalizer's writes.
        copying_back(self._pipeline.device, self._outputs, run)

    def _dispatch(self, push: bytes, groups: Groups) -> None:
        device, shader = self._pipeline.device, self._pipeline.shader
        with device.lock:
            shape, program = self._pipeline.program()
            bindings = _bindings(shader.entry.resources, self._spans)
            resources = {None: Memory(np.frombuffer(push, np.uint8)), **bindings}
            launch = Launch(shader.name, shader.source, shape, groups, resources)
            if device.debugged is not None:
                launch.debugged = tuple(np.ravel(device.debugged).tolist())
            try:
                program.run(launch)
            except UncheckedAccess as error:
                error.args = ("\n".join([*error.args, *launch.findings.values()]),)
                raise
            for bound in bindings.values():
                bound.copy_back()
            # After a fault, guards read element 0 and leave loops; the fault is what to report.
            if launch.findings and not any(_has_fault(b, bindings) for b in shader.launch.buffers):
                findings = list(launch.findings.values())
                rest = len(findings[_MOST_FINDINGS:])
                raise SanitizerError(
                    "\n".join(findings[:_MOST_FINDINGS] + [f"and {rest} more"][:rest])
                )


def _bindings(resources: Sequence[Resource], spans: Sequence[Any]) -> dict[Any, Bound]:
    elements = defaultdict(list)
    for resource, given in zip(resources, spans, strict=True):
        elements[resource.set, resource.binding].append(_element(resource, given))
    return {binding: Bound(found) for binding, found in elements.items()}


def _element(resource: Resource, given: Any) -> Element:
    if resource.kind in BUFFERS:
        memory, offset, nbytes = given
        return Element(memory.bytes[offset:][:nbytes], resource.written, offset=offset)
    picture, sampler = given
    bytes = picture.bytes if picture else np.empty(0, np.uint8)
    return Element(bytes, resource.written, picture, sampler)


def _has_fault(buffer: ImplicitBuffer, bindings: Mapping[Any, Bound]) -> bool:
    sites = bindings[buffer[:2]][U32][buffer.first_site :][: 2 * len(buffer.sites)]
    return bool((sites != NO_FAULT).any())
