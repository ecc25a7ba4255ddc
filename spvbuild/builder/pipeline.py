"""Takes one module through the passes."""

from __future__ import annotations

import time
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from spvbuild import ir
from spvbuild.analysis.reflection import binary_of, dispatch_shape, reflect, with_usage
from spvbuild.artifact.conditions import Expression
from spvbuild.artifact.manifest import Alternative, Build, suffixes
from spvbuild.artifact.pipeline_pass import WORKAROUNDS
from spvbuild.artifact.soundness import unsound_part
from spvbuild.builder.blame import blaming
from spvbuild.builder.module_limit import limit_modules
from spvbuild.builder.trace import Trace
from spvbuild.errors import BuildError
from spvbuild.plugin import TARGETS, Instance, Pass, Remark, Rule, Unit
from spvbuild.transform.if_conversion import limit_depth
from spvbuild.transform.repair import unsign_negative_indices


class Result(NamedTuple):
    build: Build
    modules: list[bytes]
    """For each version."""
    remarks: list[Remark]


def function_unit(
    instance: Instance, name: str, target: str, rules: Sequence[Rule], bounds: str
) -> Unit:
    """A Python kernel, with the alternatives that its front end made."""
    *alternatives, (_, unit) = [
        (condition, Unit(ir.read(data), name, target, rules, bounds, instance.function))
        for condition, data in instance.modules
    ]
    unit.alternatives += alternatives
    return unit


def run_passes(unit: Unit, passes: Sequence[Pass], trace: Trace | None = None) -> None:
    """The module must be well formed, and stays so: a pass that breaks it is named."""
    checked_at = {version: version.edit.changes for _, version in unit.versions()}
    for current, following in zip_longest(passes, passes[1:]):
        is_outside = not _is_ours(current)
        whose = f"{unit.label or unit.name}: the pass {current.name!r}"
        start = time.perf_counter()
        with blaming(f"{whose} failed", even_on_purpose=is_outside):
            for _, version in unit.versions():
                version.running = current.name
                current.run(version)
        with blaming(f"{whose} broke the module"):
            for _, version in unit.versions():
                if not following:
                    limit_depth(version.edit)
                    unsign_negative_indices(version.edit)
                version.edit.settle()
            if trace:
                trace.after(current.name, unit, time.perf_counter() - start)
            # Our own passes are checked together, where another's is about to run or none is left.
            if is_outside or not following or not _is_ours(following):
                for _, version in unit.versions():
                    if is_outside or version.edit.changes != checked_at.get(version):
                        checked_at[version] = version.edit.changes
                        ir.verify(version.module, f"{whose} broke the module")


def _is_ours(found: Pass) -> bool:
    return getattr(found.run, "__module__", "").startswith("spvbuild_plugins.")


def build_module(
    unit: Unit,
    passes: Sequence[Pass],
    variant: str | None,
    trace: Trace | None = None,
    disabled: Sequence[str] = (),
) -> Result:
    module = unit.module
    for _, version in unit.versions():
        ir.verify(version.module, unit.name)
    # A Python kernel's matrices need a newer Vulkan whatever the target, and a launch says so.
    has_matrices = unit.function and unit.function.matrices
    if module.version > TARGETS[unit.target] and not has_matrices:
        unit.warn("it is SPIR-V {}.{}, which {} need not run".format(*module.version, unit.target))
    unreadable = f"{unit.name}: its interface cannot be read"
    with blaming(unreadable):
        declared = reflect(module)
    run_passes(unit, passes, trace)
    limit_modules(unit)
    conditions, units = zip(*unit.versions(), strict=True)
    with blaming(unreadable):
        finished = [(each.module, each.launch) for each in units]
        entries = tuple(with_usage(entry, finished) for entry in declared)
    if function := unit.function:
        entries = (entries[0]._replace(function=function, axes=function.grid_axes),)
    modules = [ir.write(each.module) for each in units]
    versions = tuple(map(_version, conditions, units, modules, suffixes(len(units))))
    build = Build(variant, versions, entries, (WORKAROUNDS,) * (WORKAROUNDS in disabled))
    if unsound := unsound_part(build):  # As from a plugin's condition, which may be any value.
        raise BuildError(f"{unit.label or unit.name}: no loader would take its {unsound!r:.300}")
    return Result(build, modules, unit.remarks)


def _version(condition: Expression, unit: Unit, spirv: bytes, suffix: str) -> Alternative:
    module, launch = unit.module, unit.launch
    if launch.groups:
        workgroup, shared_bytes = dispatch_shape(module)
        launch = launch._replace(workgroup=workgroup, shared_bytes=shared_bytes)
    return Alternative(condition, unit.reason, binary_of(module, spirv), launch, suffix)
