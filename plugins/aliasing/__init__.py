"""The `aliasing` pass: several variables on one binding become one, as Metal and WebGPU require."""

from __future__ import annotations

from spvbuild.analysis import memory
from spvbuild.ir import Decoration, ExecutionModel, Module
from spvbuild.plugin import Pass, Unit, hookimpl


@hookimpl
def spvbuild_passes() -> list[Pass]:
    """The `aliasing` pass."""
    return [Pass("aliasing", _run, stage="legalize")]


def is_compute_only(module: Module) -> bool:
    """Whether every entry point of the module is a compute shader."""
    return all(point.operands[0] == ExecutionModel.GLCompute for point in module.entry_points)


def _run(unit: Unit) -> None:
    bindings = memory.by_binding(unit.module.variables()).values()
    if unit.bounds == "raise" and is_compute_only(unit.module):  # Then only our loader can bind it.
        for view, *others in bindings:
            if not others:
                unit.edit.undecorate(view, Decoration.Aliased)
    if any(views[1:] for views in bindings):
        # Few modules have such views.
        from spvbuild_plugins.aliasing.alternatives import unify_bindings

        unify_bindings(unit)
