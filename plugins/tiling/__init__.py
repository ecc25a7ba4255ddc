"""The `tiling` pass: each invocation does a tile of neighbouring items, which share loads."""

from __future__ import annotations

from spvbuild.plugin import Pass, Unit, hookimpl


@hookimpl
def spvbuild_passes() -> list[Pass]:
    # After `bounds`: it copies only modules that are proved, and they need no second proof.
    # Before `aliasing`, which may give an array elements of another size, and so another length.
    return [Pass("tiling", tile, stage="legalize", before=["aliasing"])]


def tile(unit: Unit) -> None:
    if not any(function.has_loop for function in unit.module.functions):
        return  # Such a kernel streams, and gains nothing.
    if not (unit.checks.guards or unit.checks.record):
        from spvbuild_plugins.tiling.version import add_tiled_version

        add_tiled_version(unit)
    elif unit.checks.guards:
        # Only the safe module's remarks are shown, and its alternatives have been seen by now.
        unguarded = [each for _, each in unit.versions() if not each.checks.guards]
        unit.remarks += [r for each in unguarded for r in each.remarks if r.author == "tiling"]
        if not unguarded:
            unit.remark("not tiled, because an access stays guarded")
