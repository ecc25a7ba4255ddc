"""The `bounds` pass: every access is proved at build, proved at launch, or guarded."""

from __future__ import annotations

from spvbuild.plugin import Pass, Unit, hookimpl


@hookimpl
def spvbuild_passes() -> list[Pass]:
    return [Pass("bounds", check_bounds, stage="check", required=True)]


def check_bounds(unit: Unit) -> None:
    from spvbuild_plugins.bounds.versions import make_versions  # A cached build has no use for it.

    make_versions(unit)
