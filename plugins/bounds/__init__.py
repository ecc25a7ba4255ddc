"""The `bounds` pass: every access is proved at build, proved at launch, or guarded."""

from __future__ import annotations

from spvbuild.plugin import Pass, Unit, hookimpl


@hookimpl
def spvbuild_passes() -> list[Pass]:
    return [Pass("bounds", check_bounds, stage="check", required=True)]


def check_bounds(unit: Unit) -> None:
    # A cached build has no use for these.
    from spvbuild_plugins.bounds.endless import limit_endless_loops, unpin_accesses
    from spvbuild_plugins.bounds.versions import make_versions

    for function in unit.module.bodies():
        limit_endless_loops(function, unit)
        unpin_accesses(function, unit)
    unit.edit.pinned.clear()
    make_versions(unit)
