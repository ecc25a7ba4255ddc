"""The `aliasing` pass: several variables on one binding become one, as Metal and WebGPU require."""

from __future__ import annotations

from spvbuild.plugin import Pass, Unit, hookimpl


@hookimpl
def spvbuild_passes() -> list[Pass]:
    return [Pass("aliasing", unify_bindings, stage="legalize")]


def unify_bindings(unit: Unit) -> None:
    from spvbuild_plugins.aliasing.versions import (
        make_versions,  # A cached build has no use for it.
    )

    make_versions(unit)
