"""Estimates of the device time that commands take, from which submissions are sized.

A driver's watchdog resets the GPU once one submission has run for about 2 s. Each submission is
timed by the host's clock, as its fence is polled or waited for. That needs no timestamp queries
and no wait, but gives only bounds on the time.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

BUDGET = 0.02
"""The estimated seconds in one submission. The margin is for times that depend on data."""
UNKNOWN = 4 * BUDGET
"""The estimate for a command that has not been timed, which is therefore submitted alone."""
_MAX_FALL = 4
"""One measurement divides an estimate by no more, as a warm-up on zeros may be unusually quick."""
_OVERRUN = 2
"""A submission that takes less than this many times its estimate is within the noise."""


class Cost:
    """The estimated seconds for each of a class of similar commands."""

    __slots__ = ("kernels", "seconds")

    def __init__(self, seconds: float, kernels: Sequence[str] = ()) -> None:
        self.seconds, self.kernels = min(seconds, UNKNOWN), kernels

    def add(self, seconds: float) -> None:
        """Raise the estimate, after a submission has overrun."""
        self.seconds += seconds


class CombinedCost(Cost):
    """The cost of commands that are recorded together, and can also be queued one by one."""

    __slots__ = ("_parts",)

    def __init__(self, parts: Sequence[Cost]) -> None:
        self._parts = Counter(parts)
        self.kernels = [name for part in self._parts for name in part.kernels]
        self.seconds = _total(self._parts)

    def add(self, seconds: float) -> None:
        self.seconds += seconds
        if self.seconds > UNKNOWN:
            for part, count in self._parts.items():
                part.seconds = max(part.seconds, self.seconds / count)

    def fits_one_submission(self) -> bool:
        """Return whether to keep the commands together. A sum of upper bounds may pass `BUDGET`."""
        if self.seconds > UNKNOWN:
            self.seconds = _total(self._parts)
        return self.seconds <= UNKNOWN


def update_estimates(costs: list[Cost], at_least: float, at_most: float) -> None:
    """Correct the estimates of one submission's commands by the bounds on its time.

    Any one class may have taken all of that time, so each is charged as if it had.
    """
    first, count = costs[0], len(costs)
    if costs.count(first) == count:
        counts, expected = {first: count}, first.seconds * count
    else:
        expected = _total(counts := Counter(costs))
    for cost, count in counts.items():
        if at_least > _OVERRUN * expected:
            cost.add((at_least - expected) / count)
        elif (bound := at_most / count) < cost.seconds:
            cost.seconds = max(bound, cost.seconds / _MAX_FALL)


def _total(counts: dict[Cost, int]) -> float:
    return sum(cost.seconds * count for cost, count in counts.items())
