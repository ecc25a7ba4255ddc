"""The `tiling` pass: gives a plain kernel the schedules that suit it, as alternatives."""

from __future__ import annotations

from spvbuild.plugin import Pass, Unit, hookimpl


@hookimpl
def spvbuild_passes() -> list[Pass]:
    # After `bounds`: a schedule does what each invocation did, so it needs no second proof.
    # Before `aliasing`, which may give an array elements of another size, and so another length.
    return [Pass("tiling", schedule, stage="legalize", before=["aliasing"])]


def schedule(unit: Unit) -> None:
    """Only the module with the fewest checks is scheduled: it runs at every ordinary launch."""
    better = [each for _, each in unit.versions() if each.launch.guards < unit.launch.guards]
    if better:  # Only the fallback's remarks are shown, and its alternatives have been seen by now.
        unit.remarks += [
            remark for each in better for remark in each.remarks if remark.author == "tiling"
        ]
    elif unit.launch.is_plain and not unit.is_special:
        from spvbuild_plugins.tiling.alternatives import (
            add_schedules,  # A cached build has no use for it.
        )

        add_schedules(unit)
