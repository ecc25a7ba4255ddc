"""One entry point with its constants set: all that its launches share."""

from collections.abc import Callable, Mapping
from inspect import Signature
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spvbuild.artifact.conditions import evaluate, render, values_in
from spvbuild.artifact.launch import ImplicitBuffer
from spvbuild.artifact.layout import extent, with_lengths
from spvbuild.artifact.manifest import BUFFERS, HANDLES, Build, Entry, Resource
from spvbuild.errors import ArgumentValueError, DeviceError, LoadError, suggestion
from spvbuild.runtime.device.interface import Allocation, Device, Pipeline, Shader, incompatibility
from spvbuild.runtime.launch.arguments import Arguments
from spvbuild.runtime.launch.buffers import BufferParameter
from spvbuild.runtime.launch.choice import Choice, PipelineKey
from spvbuild.runtime.launch.launch_values import LaunchValues
from spvbuild.runtime.launch.parameters import Parameters, shader_parameters, without
from spvbuild.runtime.launch.pipeline_passes import ModuleCode, PassRunner, PipelinePasses
from spvbuild.runtime.launch.scalars import Constants, PushConstants
from spvbuild.runtime.launch.selection import ModuleSelector

if TYPE_CHECKING:
    from spvbuild.runtime.launch.tuning import Tuner


class Loaded(NamedTuple):
    """A kernel as the loader found it."""

    build: Build
    module: Callable[[int], bytes]
    """Reads one version's SPIR-V."""
    source: Callable[[str], bytes | None] = lambda file: None
    """Reads a source file, if it is there."""
    signature: Signature | None = None
    """A Python kernel's."""
    pipeline_passes: PassRunner = PassRunner()


class Compiled(NamedTuple):
    """A pipeline, with the implicit buffers that it has after the pipeline passes."""

    pipeline: Pipeline
    buffers: tuple[ImplicitBuffer, ...]
    tables: dict[int, Allocation]
    """The memory of each constant buffer, by its position among them."""


class Program:
    def __init__(
        self, name: str, loaded: Loaded, entry: str | None, constants: Mapping[str | int, Any]
    ) -> None:
        self.name = name
        declared = _choose_entry(loaded.build.entries, entry, name)
        if problem := _unsupported(declared):
            raise DeviceError(f"{name} has {problem}, which spvbuild cannot launch")
        self._constants = Constants(declared.constants, constants, name)
        self.entry = _specialized(declared, self._constants, name)
        self.loaded, self.parameters = loaded, self._parameters(loaded)
        names, resources = self.parameters.names, self.entry.resources
        self.gather: Callable[..., Arguments] = Arguments
        if function := self.entry.function:
            if not {name for name, *_ in (*function.arrays, *function.scalars)} <= {*names}:
                raise incompatibility(name)
            pairs = zip(resources, function.arrays, strict=False)
            self.buffers = [BufferParameter(r, name, array.name, array) for r, array in pairs]
            self.buffers_in = _picker([names.index(buffer.short_name) for buffer in self.buffers])
            members, scalars = function.scalars, [member.name for member in function.scalars]
        else:
            members, scalars = self.entry.push_constants, names[len(resources) :]
            if all(r.kind in BUFFERS and not r.elements for r in resources):
                self.buffers = [
                    BufferParameter(r, name, names[at]) for at, r in enumerate(resources)
                ]
                self.buffers_in = _picker(list(range(len(resources))))
            else:
                from spvbuild.runtime.launch.descriptors import spread

                self.buffers, self.buffers_in, self.gather = spread(resources, names, name)
                self.entry = self.entry._replace(resources=tuple(b.resource for b in self.buffers))
        arrays = enumerate(function.arrays if function else ())
        self._in_words = {at for at, array in arrays if array.is_bound_in_words}
        self.scalars_in = _picker([names.index(scalar) for scalar in scalars])
        self.push = PushConstants(members, [f"{name}: {scalar}" for scalar in scalars])
        end = max((m.offset + extent(m.layout) for m in self.entry.push_constants), default=0)
        self.push_bytes = end + -end % 4
        """With a Python kernel's grid and shapes."""
        self.spill = None
        """Takes them instead, where they are too many to push."""
        if function and function.is_spilled:
            self.spill = BufferParameter(resources[len(self.buffers)], name, "its scalars")
        given = [each.resource for each in (*self.buffers, self.spill) if each]
        seen = self.entry._replace(resources=tuple(r for r in given if r.kind in BUFFERS))
        versions = loaded.build.versions
        plain = (version.binary for version in versions if version.launch.is_plain)
        if any("CooperativeMatrixKHR" in binary.capabilities for binary in plain):
            for buffer in self.buffers:
                buffer.min_alignment = 16  # A tile is aligned only if its buffer is.
        self.values = LaunchValues(name, versions, seen, self._constants, self.push_bytes)
        self.read_integers = self.values.read_integers
        self._passes = PipelinePasses(name, loaded.build, loaded.pipeline_passes)
        self.selector = ModuleSelector(
            name, versions, self.values, self._passes, self._supports, self._tuner
        )
        self.identity = (self.entry.name, sorted(self._constants.packed.items()))
        """Tells the program from the others that have the same modules."""
        self._pipelines: dict[tuple[Device, PipelineKey], Compiled] = {}
        self._supported: dict[tuple[Device, PipelineKey], bool] = {}
        self._takes_lengths: dict[int, bool] = {}
        self.bound: dict[Any, Any] = {}
        """Checked buffers, by the arrays' identities or by spans. It keeps no array's memory."""
        self.owned: dict[Any, Any] = {}
        """Their bindings that hold one thread's or recording's reports."""

    def pipeline(self, device: Device, key: PipelineKey) -> Compiled:
        if (compiled := self._pipelines.get((device, key))) is None:
            shader = self._shader_after_passes(device, key)
            pipeline, buffers = device.compile(shader), shader.launch.buffers
            tables = {at: _upload(b, device) for at, b in enumerate(buffers) if b.is_constant}
            compiled = self._pipelines[device, key] = Compiled(pipeline, buffers, tables)
        return compiled

    def is_compiled(self, device: Device, key: PipelineKey) -> bool:
        return (device, key) in self._pipelines

    def needs_an_element(self, choice: Choice) -> bool:
        """Whether the module is told the lengths of arrays, so that an empty one can be padded."""
        if (found := self._takes_lengths.get(choice.version)) is None:
            launch = self.loaded.build.versions[choice.version].launch
            words = [value for _, value in launch.pushed]
            words += [word for buffer in launch.buffers for word in buffer.words]
            found = bool(self.entry.function) or any(v.kind == "length" for v in values_in(*words))
            self._takes_lengths[choice.version] = found
        return found

    def padded(self, spans: tuple[Any, ...]) -> tuple[Any, ...]:
        """The spans to bind. An allocation has room for the last word that an atomic takes."""
        for at in self._in_words:
            whole = spans[at]._replace(nbytes=spans[at].nbytes + -spans[at].nbytes % 4)
            spans = (*spans[:at], whole, *spans[at + 1 :])
        return spans

    def forget(self, device: Device) -> None:
        """Drops what was made for a device that will not be used again."""
        for cache in (self._pipelines, self._supported):
            for key in [key for key in list(cache) if key[0] is device]:
                del cache[key]
        for key in [key for key in list(self.owned) if key[0].device is device]:
            self.owned.pop(key, None)

    def _supports(self, device: Device, key: PipelineKey) -> bool:
        if (found := self._supported.get((device, key))) is None:
            shader = self._shader(key, ModuleCode(self.loaded.build.versions[key.version], b""))
            found = self._supported[device, key] = not device.lacks(shader)
        return found

    def _tuner(self, selector: ModuleSelector) -> "Tuner":
        from spvbuild.runtime.launch.tuning import (
            Tuner,  # Only a large launch needs the user's cache.
        )

        return Tuner(self, selector)

    def _parameters(self, loaded: Loaded) -> Parameters:
        if loaded.signature is None:
            return shader_parameters(self.entry, self.name)
        constants = [constant.name for constant in self.entry.constants]
        return Parameters(without(loaded.signature, constants), self.name)

    def _shader_after_passes(self, device: Device, key: PipelineKey) -> Shader:
        built = ModuleCode(self.loaded.build.versions[key.version], self.loaded.module(key.version))
        shader = self._shader(key, self._passes.run(built, key.passes))
        if shader.spirv is not built.spirv and device.lacks(shader):
            needed = [each for each in key.passes if not each.is_for_speed]
            return self._shader(key, self._passes.run(built, needed))
        return shader

    def _shader(self, key: PipelineKey, module: ModuleCode) -> Shader:
        entry, ((_, _, binary, launch, _), spirv), chosen = self.entry, module, dict(key.constants)
        implicit = [
            Resource((), each.set, each.binding, "storage", (), written=not each.is_constant)
            for each in launch.buffers
        ]
        shared_bytes = entry.shared_bytes if key.shared_bytes is None else key.shared_bytes
        after_passes = evaluate(
            launch.shared_bytes, lambda v: chosen.get(v.place[0], self._constants.value_of(v))
        )
        entry = entry._replace(
            features=entry.features[key.version : key.version + 1],
            workgroup=key.workgroup,
            resources=(*entry.resources, *implicit),
            shared_bytes=max(shared_bytes, after_passes),
        )
        push_bytes = max([self.push_bytes, *(offset + 4 for offset, _ in launch.pushed)])
        constants = {id: (value & 0xFFFFFFFF).to_bytes(4, "little") for id, value in key.constants}
        constants, source = self._constants.packed | constants, self.loaded.source
        return Shader(self.name, spirv, binary, entry, push_bytes, constants, launch, source)


def _upload(table: ImplicitBuffer, device: Device) -> Allocation:
    words = np.array(table.words, np.uint32)
    allocation = Allocation(device, device.allocate(words.nbytes), words.nbytes)
    device.write(allocation.memory, 0, words)
    return allocation


def _picker(positions: list[int]) -> Callable[[tuple[Any, ...]], tuple[Any, ...]]:
    first = min(positions, default=0)
    if positions == list(range(first, first + len(positions))):
        return itemgetter(slice(first, first + len(positions)))
    return itemgetter(*positions)


def entries_named(entries: tuple[Entry, ...], wanted: str | None, name: str) -> list[Entry]:
    named = [entry for entry in entries if wanted in (None, entry.name)]
    if not named:
        hint = suggestion(str(wanted), [entry.name for entry in entries])
        raise LoadError(f"{name} has no entry point {wanted!r}{hint}")
    return named


def _choose_entry(entries: tuple[Entry, ...], wanted: str | None, name: str) -> Entry:
    named = entries_named(entries, wanted, name)
    compute = [entry for entry in named if entry.stage == "compute"]
    if not compute:
        raise DeviceError(
            f"{name} is a {named[0].stage} shader, and only compute shaders can be launched;"
            " its .spirv is there for your own pipeline"
        )
    if len(compute) > 1:
        names = ", ".join(entry.name for entry in compute)
        raise LoadError(f"{name} has several entry points; load it with entry= one of {names}")
    return compute[0]


def _specialized(entry: Entry, constants: Constants, name: str) -> Entry:
    """With numbers in place of its expressions."""

    def size(expression: Any) -> int:
        found = evaluate(expression, constants.value_of)
        if not 0 < found < 1 << 31:
            raise ArgumentValueError(
                f"{name}: {render(expression)} is a size, and cannot be {found}"
            )
        return found

    for what, expression, most in entry.function.sizes if entry.function else ():
        if not 0 < (found := evaluate(expression, constants.value_of)) <= most:
            raise ArgumentValueError(f"{name}: {what} must be from 1 to {most}, not {found}")
    for length in entry.array_lengths:
        size(length)
    return entry._replace(
        workgroup=tuple(map(size, entry.workgroup)),
        resources=tuple(
            r._replace(
                views=tuple(with_lengths(v, size) for v in r.views),
                elements=r.elements and size(r.elements),
            )
            for r in entry.resources
        ),
        shared_bytes=evaluate(entry.shared_bytes, constants.value_of),
    )


def _unsupported(entry: Entry) -> str | None:
    for resource in entry.resources:
        if resource.kind not in BUFFERS + HANDLES:
            return f"{resource.kind} ({'/'.join(resource.names) or resource.binding})"
    return entry.unsupported
