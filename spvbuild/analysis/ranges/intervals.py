"""Intervals that wrap, over plain integers or over numbers that are known only at launch.

A value lies in an interval when some integer in it has the value's bits. So adding, subtracting
and multiplying never care about overflow; only reading the value as signed or unsigned does.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any, Literal, NamedTuple

from spvbuild.analysis.ranges.terms import Origin
from spvbuild.ir import Instruction

Certainty = Literal["proved", "likely", "assumed"]


class Interval(NamedTuple):
    """The integers from `lo` to `hi`, both included."""

    lo: Any
    hi: Any

    @property
    def is_point(self) -> bool:
        """Whether the interval has exactly one value."""
        return bool(self.lo == self.hi)

    def plus(self, other: Interval) -> Interval:
        """The interval of the sum of a value in this interval and one in `other`."""
        return Interval(self.lo + other.lo, self.hi + other.hi)

    def scaled(self, factor: int) -> Interval:
        """The interval of a value in this interval times `factor`."""
        lo, hi = self.lo * factor, self.hi * factor
        return Interval(lo, hi) if factor >= 0 else Interval(hi, lo)


FALSE, TRUE = Interval(0, 0), Interval(1, 1)


@cache
def full_range(width: int, signed: bool = False) -> Interval:
    """The interval of every signed or unsigned integer of that width."""
    lowest = -(1 << width - 1) if signed else 0
    return Interval(lowest, lowest + (1 << width) - 1)


class Integers:
    """The domain of interval bounds. A subclass may add symbols, and make assumptions."""

    def __init__(self, decides_branches: bool = True) -> None:
        self.decides_branches = decides_branches
        """Whether to analyze booleans too, which doubles the time."""

    def minimum(self, *numbers: Any) -> Any:
        """The minimum of the numbers."""
        return min(numbers)

    def maximum(self, *numbers: Any) -> Any:
        """The maximum of the numbers."""
        return max(numbers)

    def divided(self, dividend: Any, divisor: Any) -> Any:
        """The quotient, rounded down. A divisor below 1 counts as 1."""
        return dividend // max(divisor, 1)

    def power_of_two(self, exponent: Any) -> Any:
        """Two to the power of `exponent`."""
        return 1 << exponent

    def better_lo(self, a: Any, b: Any) -> Any:
        """The tighter of two lower bounds on one value. Either alone would be sound."""
        return max(a, b)

    def better_hi(self, a: Any, b: Any) -> Any:
        """The tighter of two upper bounds on one value. Either alone would be sound."""
        return min(a, b)

    def prove(self, result: Interval, *non_negative: Any) -> Interval | None:
        """Return `result` if none of the numbers can be negative, and otherwise None."""
        return result if min(non_negative) >= 0 else None

    def assume_if_likely(self, result: Interval, *non_negative: Any) -> Interval | None:
        """Like `prove`, but a symbolic domain may assume what ordinary launches meet."""
        return result if min(non_negative) >= 0 else None

    def assume(self, result: Interval, *non_negative: Any) -> Interval | None:
        """Like `prove`, but a symbolic domain may assume whatever some launch can meet."""
        return result if min(non_negative) >= 0 else None

    def outer(self, interval: Interval) -> tuple[int, int]:
        """Plain integers that enclose the interval, only for choosing among sound steps."""
        return interval

    def size(self, interval: Interval) -> int:
        """An estimate of how many values the interval holds."""
        return interval.hi - interval.lo + 1  # type: ignore[no-any-return]

    def with_shared_assumptions(self, interval: Interval) -> Interval:
        """The interval, with each end carrying the assumptions of both."""
        return interval

    def input(self, source: Origin | Instruction) -> Interval | None:
        """The interval of a built-in, a length, a push constant or a specialization constant."""
        return None

    def simplified(self, interval: Interval, width: int) -> Interval:
        """An interval with the same values, whose bounds stay small."""
        lo, hi = interval
        if (hi - lo + 1) >> width:
            return full_range(width)
        wraps = (lo + (1 << width - 1)) >> width << width
        return Interval(lo - wraps, hi - wraps) if wraps and width > 1 else interval

    # In terms of the above

    def hull(self, intervals: Iterable[Interval]) -> Interval:
        """The smallest interval that contains all of the intervals."""
        lows, highs = zip(*intervals, strict=True)
        return Interval(self.minimum(*lows), self.maximum(*highs))

    def fit(
        self, interval: Interval, width: int, signed: bool, how: Certainty = "assumed"
    ) -> Interval | None:
        """The values read as signed or unsigned; None if they may wrap around."""
        lowest, highest = full_range(width, signed)
        low, high = self.outer(interval)
        wraps = (low - lowest) >> width
        if wraps and wraps == (high - lowest) >> width:
            interval = Interval(interval.lo - (wraps << width), interval.hi - (wraps << width))
        check = (
            self.assume
            if how == "assumed"
            else self.assume_if_likely
            if how == "likely"
            else self.prove
        )
        return check(interval, interval.lo - lowest, highest - interval.hi)

    def read(
        self, interval: Interval, width: int, signed: bool, how: Certainty = "assumed"
    ) -> Interval:
        """The interval read as signed or unsigned, or the type's full range if it may wrap."""
        return self.fit(interval, width, signed, how) or full_range(width, signed)

    def product(self, a: Interval, b: Interval) -> Interval:
        """The interval of the product of a value in `a` and one in `b`."""
        for x, y in ((a, b), (b, a)):
            if type(y.lo) is type(y.hi) is int and y.lo == y.hi:
                return x.scaled(y.lo)
        if rising := self.assume(Interval(a.lo * b.lo, a.hi * b.hi), a.lo, b.lo):
            return rising
        corners = [x * y for x in a for y in b]
        return Interval(self.minimum(*corners), self.maximum(*corners))

    def narrow(self, old: Interval, limits: Interval, width: int, signed: bool) -> Interval:
        """`old`, knowing also that the value, read as signed or unsigned, is within `limits`."""
        low, high = self.outer(limits)
        if low > high:
            return old  # No value at all: the place is never reached.
        seen = self.fit(old, width, signed, "likely" if signed else "proved")
        if seen is None and not signed:
            # What is below 2**31 as unsigned is also not negative as signed.
            small = self.assume_if_likely(limits, full_range(width, True).hi - limits.hi)
            if (
                small
                and not self.prove(old, old.lo)
                and (seen := self.fit(old, width, True, "likely"))
            ):
                limits = small
            else:
                seen = self.fit(old, width, False, "likely")
        if seen is None:
            return limits if self.size(limits) < self.size(old) else old
        new = Interval(self.better_lo(seen.lo, limits.lo), self.better_hi(seen.hi, limits.hi))
        low, high = self.outer(new)
        return new if low <= high else old

    def meet(self, a: Interval, b: Interval, width: int) -> Interval:
        """An interval for a value that is in both `a` and `b`."""
        for signed in (False, True):
            if limits := self.fit(b, width, signed, "likely"):
                return self.narrow(a, limits, width, signed)
        return a

    def without(self, old: Interval, other: Interval, width: int) -> Interval:
        """`old`, knowing that the value differs from one in `other`."""
        if not other.is_point:
            return old
        point = self.with_shared_assumptions(other).lo
        if point == 0 and (unsigned := self.fit(old, width, False, "proved")):
            return self.narrow(unsigned, Interval(point + 1, full_range(width).hi), width, False)
        lo, hi = old
        trimmed = self.prove(Interval(lo, self.better_hi(hi, point - 1)), point - hi) or (
            self.prove(Interval(self.better_lo(lo, point + 1), hi), lo - point)
        )
        if trimmed is None and not isinstance(point, int) and not isinstance(hi, int):
            # Under `i != n - 1`, it is one less at just those launches where it would reach that.
            trimmed = Interval(lo, hi - 1 + self.minimum(1, self.maximum(hi - point, point - hi)))
        low, high = self.outer(trimmed or old)
        return trimmed if trimmed and low <= high else old
