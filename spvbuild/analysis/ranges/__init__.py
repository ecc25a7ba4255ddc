"""Which values an integer can have at a place in a function.

It knows arithmetic, wrap-around included; the branch conditions above the place; sums and
differences of values that those conditions relate; built-ins; and the span of a loop's counters.

It takes nothing from a float, from an undefined value, from one load about another, or from a loop
having ended: a driver may cut one short.
"""

from spvbuild.analysis.ranges.engine import Range, Ranges
from spvbuild.analysis.ranges.intervals import Integers, Interval

__all__ = ["Integers", "Interval", "Range", "Ranges"]
