"""The `aliasing` pass: several variables on one binding become one, as Metal and WebGPU require."""

from __future__ import annotations

from spvbuild.plugin import Pass, hookimpl
from spvbuild_plugins.aliasing.alternatives import unify_bindings


@hookimpl
def spvbuild_passes() -> list[Pass]:
    """The `aliasing` pass."""
    return [Pass("aliasing", unify_bindings, stage="legalize")]
