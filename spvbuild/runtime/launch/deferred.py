"""Runs a kernel that was compiled without its schedules, for as long as no launch needs them."""

from __future__ import annotations

from spvbuild.runtime.device.interface import Groups
from spvbuild.runtime.devices import chosen_device
from spvbuild.runtime.launch.launch_values import Evaluator, group_counts, scheduling_mode
from spvbuild.runtime.launch.selection import Choice, device_class
from spvbuild.runtime.launch.tuning import Autotuner


class SchedulesNeeded(Exception):
    """A launch may run a schedule that its kernel was compiled without. Nothing has been queued."""


class DeferringSelector(Autotuner):
    """Chooses as the whole kernel's selector would, or else raises `SchedulesNeeded`."""

    def _choose(self, evaluator: Evaluator) -> Choice:
        kind, program = device_class(evaluator.key.device), self.program
        invocations = ("*", *group_counts(), *program.entry.workgroup)
        limit = program.loaded.build.deferred_from
        is_small = kind == "cpu" and evaluator.holds(("<", invocations, limit))
        if scheduling_mode() == "always" or not (is_small or kind == "simulator"):
            raise SchedulesNeeded
        return super()._choose(evaluator)


def grid_to_compile_for(grid: Groups) -> Groups | None:
    """The grid by which a compile may leave schedules out, or None if it should build them all.

    A GPU starts with a schedule at any size. The simulator never does, so its grid counts as empty.
    """
    kind = device_class(device) if (device := chosen_device()) else "gpu"
    if kind == "gpu" or scheduling_mode() == "always":
        return None
    return grid if kind == "cpu" else (0, 0, 0)
