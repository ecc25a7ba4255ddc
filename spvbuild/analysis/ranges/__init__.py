"""Range analysis: which values an integer can have at a point in a function.

The analysis uses arithmetic, wrap-around included; the dominating branch conditions; sums and
differences of values that those conditions relate; built-ins; and the span of a loop's counters. It
infers nothing from a float, from an undefined value, from one load about another, or from a loop
having ended, as a driver may cut one short.
"""

from spvbuild.analysis.ranges.engine import Range, Ranges
from spvbuild.analysis.ranges.intervals import Integers, Interval

__all__ = ["Integers", "Interval", "Range", "Ranges"]
