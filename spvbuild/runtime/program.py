"""One entry point with its constants set: all that its launches share."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from spvbuild.artifact.layout import Repeat
from spvbuild.artifact.manifest import Build, Entry, Resource
from spvbuild.errors import ArgumentValueError, DeviceError, LoadError, suggestion
from spvbuild.runtime.buffers import BufferParameter
from spvbuild.runtime.choice import Chooser
from spvbuild.runtime.device import Device, Pipeline, Shader
from spvbuild.runtime.packing import fields_of
from spvbuild.runtime.parameters import Parameters
from spvbuild.runtime.scalars import PushConstants, pack_constants


class Loaded(NamedTuple):
    """A kernel as the loader found it."""

    build: Build
    module: Callable[[int], bytes]
    """Reads one version's SPIR-V."""
    source: Callable[[str], bytes | None] = lambda file: None
    """Reads a source file, if it is there."""


class Program:
    def __init__(
        self, name: str, loaded: Loaded, entry: str | None, constants: Mapping[str | int, Any]
    ) -> None:
        self.name = name
        self.entry = _choose_entry(loaded.build.entries, entry, name)
        if problem := _unsupported(self.entry):
            raise DeviceError(f"{name} has {problem}, which spvbuild cannot launch")
        self.parameters = Parameters(self.entry, name)
        names, resources = self.parameters.names, self.entry.resources
        self.buffers = [BufferParameter(r, name, n) for r, n in zip(resources, names, strict=False)]
        labels = [f"{name}: {scalar}" for scalar in names[len(resources) :]]
        self.push = PushConstants(self.entry.push_constants, labels)

        packed = pack_constants(self.entry.constants, constants, name)
        self.workgroup = [
            size if id is None or id not in packed else int.from_bytes(packed[id], "little")
            for size, id in zip(self.entry.workgroup, self.entry.workgroup_constants, strict=True)
        ]
        if 0 in self.workgroup:
            raise ArgumentValueError(f"{name} cannot have a workgroup of {self.workgroup}")
        self.loaded, self._constants = loaded, packed
        self.chooser = Chooser(name, loaded.build.versions, self.entry, packed, self.workgroup)
        self._pipelines: dict[tuple[Device, int], Pipeline] = {}
        self.targets: dict[Any, Any] = {}
        """Checked buffers, by the arrays' identities or by spans. It keeps no array's memory."""

    def pipeline(self, device: Device, version: int) -> Pipeline:
        if (device, version) not in self._pipelines:
            self._pipelines[device, version] = device.compile(self._shader(version))
        return self._pipelines[device, version]

    def _shader(self, version: int) -> Shader:
        _, _, binary, checks = self.loaded.build.versions[version]
        entry, push_bytes = self.entry, self.push.nbytes
        if checks.record:
            record = Resource((), checks.record[0], checks.record[1], "storage", ())
            entry = entry._replace(resources=(*entry.resources, record))
        if checks.lengths_offset is not None:
            push_bytes = checks.lengths_offset + 4 * len(checks.lengths)
        spirv = self.loaded.module(version)
        return Shader(self.name, spirv, binary, entry, self.workgroup, push_bytes, self._constants)


def _choose_entry(entries: tuple[Entry, ...], wanted: str | None, name: str) -> Entry:
    named = [entry for entry in entries if wanted in (None, entry.name)]
    if not named:
        hint = suggestion(str(wanted), [entry.name for entry in entries])
        raise LoadError(f"{name} has no entry point {wanted!r}{hint}")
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


def _unsupported(entry: Entry) -> str | None:
    for resource in entry.resources:
        if resource.kind not in ("storage", "uniform"):
            return f"{resource.kind} ({'/'.join(resource.names) or resource.binding})"
    # The launch can size one array, at a buffer's end; any other length must be known at build.
    fixed = [member.layout for member in entry.push_constants]
    open_ended = []
    for view in (view for resource in entry.resources for view in resource.views):
        fixed += [member.layout for member in view.members[:-1]]
        open_ended += [member.layout for member in view.members[-1:]]
    if any(None in f.shape for layout in fixed for f in fields_of(layout)) or any(
        None in f.shape[isinstance(layout, Repeat) :]
        for layout in open_ended
        for f in fields_of(layout)
    ):
        return "an inner array whose length is a specialization constant"
    return entry.unsupported
