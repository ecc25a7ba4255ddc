"""Runs pipeline passes on a module's IR. This module imports the compiler, so it loads lazily."""

from __future__ import annotations

from collections.abc import Sequence
from pkgutil import resolve_name

from spvbuild import ir
from spvbuild.analysis.reflection import binary_of, dispatch_shape
from spvbuild.artifact.function import Function
from spvbuild.artifact.pipeline_pass import PipelinePass
from spvbuild.errors import BuildError
from spvbuild.runtime.device.interface import manifest_mismatch
from spvbuild.runtime.launch.pipeline_passes import ModuleCode
from spvbuild.unit import Unit


def rewritten(
    name: str, original: ModuleCode, function: Function | None, passes: Sequence[PipelinePass]
) -> ModuleCode:
    """The module after the passes, or `original` itself if they change nothing."""
    try:
        module = ir.read(original.spirv)
    except BuildError:
        raise manifest_mismatch(name) from None
    unit = Unit(module, name, function=function, launch=original.alternative.launch)
    for each in passes:
        unit.running = each.name
        resolve_name(each.run)(unit, *each.arguments)
        unit.edit.finalize()
    if not unit.edit.changes and unit.launch is original.alternative.launch:
        return original
    ir.verify(module, f"{name}: a pipeline pass broke the module")  # A driver might crash on it.
    spirv, launch = ir.write(module), unit.launch
    if len(module.entry_points) == 1:
        launch = launch._replace(shared_bytes=dispatch_shape(module)[1])
    alternative = original.alternative._replace(binary=binary_of(module, spirv), launch=launch)
    return ModuleCode(alternative, spirv)
