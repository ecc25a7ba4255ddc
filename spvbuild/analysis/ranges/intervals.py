"""Intervals that wrap, over plain integers or over numbers that are known only at launch.

A value lies in an interval when some integer in it has the value's bits. So adding, subtracting
and multiplying never care about overflow; only reading the value as signed or unsigned does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Literal, NamedTuple

from spvbuild.analysis.ranges.terms import Origin
from spvbuild.ir import Instruction

Certainty = Literal["surely", "likely", "given"]


class Interval(NamedTuple):
    lo: Any
    hi: Any

    @property
    def is_point(self) -> bool:
        return bool(self.lo == self.hi)

    def plus(self, other: Interval) -> Interval:
        return Interval(self.lo + other.lo, self.hi + other.hi)

    def scaled(self, factor: int) -> Interval:
        lo, hi = self.lo * factor, self.hi * factor
        return Interval(lo, hi) if factor >= 0 else Interval(hi, lo)


FALSE, TRUE = Interval(0, 0), Interval(1, 1)


@cache
def whole(width: int, signed: bool = False) -> Interval:
    least = -(1 << width - 1) if signed else 0
    return Interval(least, least + (1 << width) - 1)


class Integers:
    """The numbers that bound intervals. A subclass brings in symbols, and may make assumptions."""

    def __init__(self, decides_branches: bool = True) -> None:
        self.decides_branches = decides_branches
        """Whether to work out booleans too, which takes as long again."""

    def least(self, *numbers: Any) -> Any:
        return min(numbers)

    def greatest(self, *numbers: Any) -> Any:
        return max(numbers)

    def divided(self, dividend: Any, divisor: Any) -> Any:
        """Rounded down. A divisor below 1 counts as 1."""
        return dividend // max(divisor, 1)

    def power_of_two(self, exponent: Any) -> Any:
        return 1 << exponent

    def better_lo(self, a: Any, b: Any) -> Any:
        """Both are lower bounds of one thing, so either alone would also do."""
        return max(a, b)

    def better_hi(self, a: Any, b: Any) -> Any:
        return min(a, b)

    def surely(self, result: Interval, *non_negative: Any) -> Interval | None:
        """`result`, which rests on none of these being negative; None unless that is certain."""
        return result if min(non_negative) >= 0 else None

    def likely(self, result: Interval, *non_negative: Any) -> Interval | None:
        """Like `surely`, where it may be assumed that ordinary launches meet them."""
        return result if min(non_negative) >= 0 else None

    def given(self, result: Interval, *non_negative: Any) -> Interval | None:
        """Like `surely`, where any assumption is better than knowing nothing."""
        return result if min(non_negative) >= 0 else None

    def outer(self, interval: Interval) -> tuple[int, int]:
        """Integers that enclose it at any launch: only for choosing among sound steps."""
        return interval

    def size(self, interval: Interval) -> int:
        """About how many values it holds."""
        return interval.hi - interval.lo + 1  # type: ignore[no-any-return]

    def tied(self, interval: Interval) -> Interval:
        """The same, with each end resting on all that either does."""
        return interval

    def input(self, source: Origin | Instruction) -> Interval | None:
        """What is known of a built-in, a length, a push constant or a specialization constant."""
        return None

    def simplified(self, interval: Interval, width: int) -> Interval:
        """The same values, with bounds that stay small."""
        lo, hi = interval
        if (hi - lo + 1) >> width:
            return whole(width)
        turns = (lo + (1 << width - 1)) >> width << width
        return Interval(lo - turns, hi - turns) if turns and width > 1 else interval

    # In terms of the above

    def hull(self, intervals: Iterable[Interval]) -> Interval:
        lows, highs = zip(*intervals, strict=True)
        return Interval(self.least(*lows), self.greatest(*highs))

    def fit(
        self, interval: Interval, width: int, signed: bool, how: Certainty = "given"
    ) -> Interval | None:
        """The values read as signed or unsigned; None if they may wrap around."""
        least, most = whole(width, signed)
        low, high = self.outer(interval)
        turns = (low - least) >> width
        if turns and turns == (high - least) >> width:
            interval = Interval(interval.lo - (turns << width), interval.hi - (turns << width))
        check: Callable[..., Interval | None] = getattr(self, how)
        return check(interval, interval.lo - least, most - interval.hi)

    def read(
        self, interval: Interval, width: int, signed: bool, how: Certainty = "given"
    ) -> Interval:
        return self.fit(interval, width, signed, how) or whole(width, signed)

    def product(self, a: Interval, b: Interval) -> Interval:
        for x, y in ((a, b), (b, a)):
            if type(y.lo) is type(y.hi) is int and y.lo == y.hi:
                return x.scaled(y.lo)
        if rising := self.given(Interval(a.lo * b.lo, a.hi * b.hi), a.lo, b.lo):
            return rising
        corners = [x * y for x in a for y in b]
        return Interval(self.least(*corners), self.greatest(*corners))

    def narrow(self, old: Interval, limits: Interval, width: int, signed: bool) -> Interval:
        """`old`, knowing also that the value, read as signed or unsigned, is within `limits`."""
        low, high = self.outer(limits)
        if low > high:
            return old  # No value at all: the place is never reached.
        seen = self.fit(old, width, signed, "likely" if signed else "surely")
        if seen is None and not signed:
            # What is below 2**31 as unsigned is also not negative as signed.
            small = self.likely(limits, whole(width, True).hi - limits.hi)
            if (
                small
                and not self.surely(old, old.lo)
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
        """For a value that is in both."""
        for signed in (False, True):
            if limits := self.fit(b, width, signed, "likely"):
                return self.narrow(a, limits, width, signed)
        return a

    def without(self, old: Interval, other: Interval, width: int) -> Interval:
        """`old`, knowing that the value differs from one in `other`."""
        if not other.is_point:
            return old
        point = self.tied(other).lo
        if point == 0 and (unsigned := self.fit(old, width, False, "surely")):
            return self.narrow(unsigned, Interval(point + 1, whole(width).hi), width, False)
        lo, hi = old
        trimmed = self.surely(Interval(lo, self.better_hi(hi, point - 1)), point - hi) or (
            self.surely(Interval(self.better_lo(lo, point + 1), hi), lo - point)
        )
        if trimmed is None and not isinstance(point, int) and not isinstance(hi, int):
            # Under `i != n - 1`, it is one less at just those launches where it would reach that.
            trimmed = Interval(lo, hi - 1 + self.least(1, self.greatest(hi - point, point - hi)))
        low, high = self.outer(trimmed or old)
        return trimmed if trimmed and low <= high else old
