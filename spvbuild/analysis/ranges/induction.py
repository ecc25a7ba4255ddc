"""The span of a value that a loop carries round: guess it, and check that one turn keeps it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

from spvbuild.analysis.ranges.facts import Scope
from spvbuild.analysis.ranges.intervals import Interval, whole
from spvbuild.analysis.ranges.terms import Term, constant_of
from spvbuild.ir import Block, Op
from spvbuild.ir.model import incoming
from spvbuild.ir.operations import SHIFTS
from spvbuild.ir.types import scalar_of, width_of

if TYPE_CHECKING:
    from spvbuild.analysis.ranges.engine import Ranges

_ZERO = Interval(0, 0)
_STEP_DEPTH = 5
_SCALINGS = SHIFTS | {Op.IMul, Op.UDiv, Op.SDiv}


class Carried(NamedTuple):
    """A phi of a loop's header."""

    phi: Term
    first: Term
    start: Interval
    following: Term
    latch: Scope


class Guess(NamedTuple):
    """That a phi never goes back past where it started, nor on past some end."""

    signed: bool
    direction: int
    start: Interval
    span: Interval
    is_far_end_known: bool


class Counter(NamedTuple):
    """It only moves one way, and never wraps around."""

    phi: Term
    first: Term
    start: Interval
    direction: int
    distance: Interval
    """How far it moves in one turn."""
    signed: bool
    basis: Any
    """Zero, resting on whatever had to be assumed."""


class Induction:
    def __init__(self, ranges: Ranges) -> None:
        self._ranges, self._numbers = ranges, ranges.numbers
        self.counters: dict[Term, Counter] = {}
        self._cursors: dict[Term, tuple[Interval, Interval, Counter]] = {}
        """Each value with no limit of its own that moves beside a counter: start, step, counter."""
        self.most_turns: dict[Block, Any] = {}
        """How often a loop's header can run each time that the loop is entered, where known."""

    def spans(self, loop: list[Carried]) -> Iterator[tuple[Term, Interval]]:
        steps = {}
        spans = {}
        for carried in loop:
            spans[carried.phi], steps[carried.phi] = self._span(carried)
            yield carried.phi, spans[carried.phi]
        counters = (self.counters.get(carried.phi) for carried in loop)
        clocks = (c for c in counters if c and self._numbers.given(_ZERO, c.distance.lo - 1))
        clock = next((c for c in clocks if self._is_limited(c, loop)), None)
        if clock:
            self._count_turns(clock, spans[clock.phi])
        for phi, _, start, _, _ in loop:
            if clock and phi != clock.phi and (step := steps[phi]):
                self._cursors[phi] = (start, step, clock)

    def leaders(self, phi: Term) -> list[Term]:
        """The terms whose facts also say where `phi` is."""
        return [self._cursors[phi][2].phi] if phi in self._cursors else []

    def sharpen(self, phi: Term, span: Interval, scope: Scope, depth: int) -> Interval:
        """`span` is what the facts at `scope` say of the phi itself."""
        if phi in self._cursors and phi not in scope.about:
            return self._position(phi, scope, depth) or span
        return self._on_stride(self.counters[phi], span) if phi in self.counters else span

    def _count_turns(self, clock: Counter, span: Interval) -> None:
        numbers = self._numbers
        reach = numbers.greatest(span.hi - span.lo + clock.basis, 0)
        turns = Interval(1, numbers.divided(reach, clock.distance.lo) + 1)
        if known := numbers.given(turns, clock.distance.lo - 1):
            self.most_turns[clock.phi[0].block] = known.hi

    def _count_scalings(self, carried: Carried, before: Interval, most: int) -> None:
        """A positive value can be halved or doubled only once for each of its bits."""
        operation, operands = self._ranges.terms.parts(carried.following)
        by = constant_of(operands[1]) if operands[:1] == [carried.phi] and operands[1:] else None
        width = width_of(carried.phi[0].type)
        if by is None or operation not in _SCALINGS or not 0 < by < width:
            return
        factor = 1 << by if operation in SHIFTS else by
        room = most - before.hi * factor if operation in (Op.ShiftLeftLogical, Op.IMul) else 0
        if known := self._numbers.given(Interval(1, width + 1), before.lo - 1, factor - 2, room):
            self.most_turns[carried.phi[0].block] = known.hi

    def _is_limited(self, counter: Counter, loop: list[Carried]) -> bool:
        carried = next(carried for carried in loop if carried.phi == counter.phi)
        return carried.phi in carried.latch.about or carried.following in carried.latch.about

    def _position(self, cursor: Term, scope: Scope, depth: int) -> Interval | None:
        """A cursor has moved once for each turn that its counter shows."""
        numbers = self._numbers
        start, step, counter = self._cursors[cursor]
        now = self._read(self._ranges.interval(counter.phi, scope, depth - 1), counter)
        moved = now.plus(counter.start.scaled(-1)).scaled(counter.direction).hi + counter.basis
        turns = Interval(0, numbers.divided(moved, counter.distance.lo))
        # The step was measured at the end of a turn, and means nothing if no turn ever ends.
        found = start.plus(numbers.hull([_ZERO, numbers.product(turns, numbers.tied(step))]))
        return numbers.given(found, counter.distance.lo - 1)

    def _on_stride(self, counter: Counter, span: Interval) -> Interval:
        """Pull the far end in to a value that the counter takes: 12, for 0, 4, ... below 16."""
        if not (counter.distance.is_point and counter.start.is_point) or counter.distance.lo == 1:
            return span
        numbers = self._numbers
        (lo, hi), origin = self._read(span, counter), numbers.tied(counter.start).lo + counter.basis
        stride = numbers.tied(counter.distance).lo
        if counter.direction > 0:
            snapped = Interval(lo, origin + numbers.divided(hi - origin, stride) * stride)
        else:
            snapped = Interval(origin - numbers.divided(origin - lo, stride) * stride, hi)
        low, high = numbers.outer(snapped)
        return (low <= high and numbers.given(snapped, stride - 1)) or span

    def _read(self, interval: Interval, counter: Counter) -> Interval:
        return self._numbers.read(interval, width_of(counter.phi[0].type), counter.signed)

    def _span(self, carried: Carried) -> tuple[Interval, Interval | None]:
        """Its span, and its step if it only adds to itself."""
        ranges, numbers, phi = self._ranges, self._numbers, carried.phi
        width = width_of(phi[0].type)
        with ranges.supposing(phi, whole(width)):
            step = self._step(carried.following, phi, carried.latch, _STEP_DEPTH)
            after_any = ranges.interval(carried.following, carried.latch)
        for guess in self._guesses(carried, step, after_any):
            with ranges.supposing(phi, guess.span):
                before = numbers.read(ranges.interval(phi, carried.latch), width, guess.signed)
                after = ranges.interval(carried.following, carried.latch)
            if span := self._confirmed(guess, numbers.fit(after, width, guess.signed)):
                basis = numbers.tied(span).lo * 0
                self._classify(carried, guess, step, before.plus(Interval(basis, basis)))
                return span, step
        return numbers.simplified(numbers.hull([carried.start, after_any]), width), step

    def _confirmed(self, guess: Guess, after: Interval | None) -> Interval | None:
        """The span, if one turn from within the guess stays within it."""
        if after is None:
            return None
        numbers, span = self._numbers, guess.span
        near, far = (after.lo - span.lo, span.hi - after.hi)[:: guess.direction]
        if guess.is_far_end_known:
            return numbers.given(numbers.tied(span), near, far * 0)
        return numbers.given(numbers.hull([guess.start, after]), near, far)

    def _classify(
        self, carried: Carried, guess: Guess, step: Interval | None, before: Interval
    ) -> None:
        """`before` is the phi at the end of a turn."""
        least, most = whole(width_of(carried.phi[0].type), guess.signed)
        before = self._numbers.tied(before)
        if step is None:
            self._count_scalings(carried, before, most)
            return
        ahead, distance = before.plus(step), step.scaled(guess.direction)
        room = most - ahead.hi if guess.direction > 0 else ahead.lo - least
        if steady := self._numbers.given(_ZERO, room, distance.lo):
            self.counters[carried.phi] = Counter(
                carried.phi,
                carried.first,
                guess.start,
                guess.direction,
                distance,
                guess.signed,
                steady.lo,
            )

    def _guesses(
        self, carried: Carried, step: Interval | None, after_any: Interval
    ) -> Iterator[Guess]:
        numbers, phi, latch = self._numbers, carried.phi, carried.latch
        type, about = scalar_of(phi[0].type), latch.about.get(phi, [])
        if type.op == Op.TypeBool:
            return
        width, tests = width_of(type), [*about, *latch.about.get(carried.following, ())]
        preferred = next((r.signed for r in tests if r.kind in ("<", "<=")), bool(type.operands[1]))
        stops = [r.right if r.left == phi else r.left for r in about if r.kind == "!="]
        with self._ranges.supposing(phi, whole(width)):
            stop_spans = [self._ranges.interval(stop, latch) for stop in stops[:1]]
        directions = [d for d in (1, -1) if not step or numbers.given(step, step.scaled(d).lo)]
        for signed, direction in product((preferred, not preferred), directions):
            if not (start := numbers.fit(carried.start, width, signed)):
                continue
            reached = numbers.hull([start, numbers.read(after_any, width, signed)])
            # Under `i != n`, it may stop exactly at n.
            ends = [numbers.read(span, width, signed) for span in stop_spans]
            if reached[direction > 0] in whole(width, signed):
                # Under `i + 3 < n`, nothing is known of i until the sum is known not to wrap.
                margin = 1 << width - 4
                ends.append(whole(width, signed).plus(Interval(margin, -margin)))
            for end in (*ends, reached):
                span = Interval(start.lo, end.hi) if direction > 0 else Interval(end.lo, start.hi)
                if holds_start := numbers.given(span, span.hi - start.hi, start.lo - span.lo):
                    yield Guess(signed, direction, start, holds_start, end is reached)

    def _step(self, value: Term, phi: Term, scope: Scope, depth: int) -> Interval | None:
        """What has been added to `phi` to give `value`."""
        ranges, instruction = self._ranges, value[0]
        if value == phi:
            return _ZERO
        if not depth or not ranges.cfg.dominates(phi[0].block, instruction.block):
            return None
        operation, parts = ranges.terms.parts(value)
        if operation in (Op.IAdd, Op.ISub):
            (a, b), sign = parts, 1 if operation == Op.IAdd else -1
            for carrier, added in [(a, b), (b, a)] if sign > 0 else [(a, b)]:
                if so_far := self._step(carrier, phi, scope, depth - 1):
                    return so_far.plus(ranges.interval(added, scope).scaled(sign))
            return None
        if operation == Op.Select:
            ways = parts[1:]
        elif instruction.op == Op.Phi and ranges.scopes.is_plain_join(instruction.block):
            ways = [ranges.terms.of(way, value[1]) for way, _ in incoming(instruction)]
        else:
            return None
        steps = [self._step(way, phi, scope, depth - 1) for way in dict.fromkeys(ways)]
        return self._numbers.hull(filter(None, steps)) if all(steps) else None
