"""Works out each value's interval where it is defined, and again where more is known."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from spvbuild.analysis.effects import maybe_undefined
from spvbuild.analysis.ranges.comparisons import compare
from spvbuild.analysis.ranges.facts import SIDE_DEPTH, Relation, Scope, Scopes
from spvbuild.analysis.ranges.induction import Carried, Induction
from spvbuild.analysis.ranges.inputs import promised
from spvbuild.analysis.ranges.intervals import FALSE, TRUE, Integers, Interval, whole
from spvbuild.analysis.ranges.relevance import Relevance
from spvbuild.analysis.ranges.signs import Outcome, Signs
from spvbuild.analysis.ranges.sums import Bounder, Sums
from spvbuild.analysis.ranges.terms import Origin, Term, Terms, constant_of, is_tracked
from spvbuild.analysis.ranges.transfer import TRANSFERS, Operand
from spvbuild.ir import Block, ControlFlowGraph, Function, Instruction, Module, Op
from spvbuild.ir import operations as ext
from spvbuild.ir.model import incoming
from spvbuild.ir.types import lanes_of, scalar_of, to_signed, width_of

DEPTH = 10
"""How many operands deep a value is worked out again for a place with more facts."""


class Range(NamedTuple):
    unsigned: Interval
    signed: Interval


class Ranges:
    """A snapshot: ask all that you need before you edit the function."""

    def __init__(
        self,
        function: Function,
        module: Module,
        numbers: Integers | None = None,
        are_steps_positive: bool = False,
    ) -> None:
        """With `are_steps_positive`, nothing holds unless each of `terms.steps` is."""
        self._function, self._module, self.numbers = function, module, numbers or Integers()
        self.cfg, self.terms = ControlFlowGraph(function), Terms(are_steps_positive)
        self.undefined = maybe_undefined(function, module, self.cfg)
        self.scopes = Scopes(self.cfg, self.terms, self.undefined)
        self.sums, self.induction = Sums(self), Induction(self)
        self._kinds = (Op.TypeInt, Op.TypeBool) if self.numbers.decides_branches else (Op.TypeInt,)
        self._relevance, self._signs = Relevance(self), Signs(self, function)
        self._extended = self._find_extensions()
        self._defined: dict[Term, Interval] = {}
        self._known: dict[tuple[Term, Scope], tuple[int, Interval]] = {}
        self._inputs: dict[Origin, Interval | None] = {}
        self._dead_edges: set[tuple[Block, Block]] = set()
        for block in self.cfg.order:
            self._visit(block)

    def at(self, value: Instruction, block: Block | None = None, lane: int | None = None) -> Range:
        """An integer's range in `block`, or where it is defined. A vector's covers all lanes."""
        lanes = range(lanes_of(value.type)) if lane is None else [lane]
        found = [self.interval(self.terms.of(value, at), self._scope(value, block)) for at in lanes]
        width, read, hull = width_of(value.type), self.numbers.read, self.numbers.hull
        return Range(
            *(hull(read(each, width, signed) for each in found) for signed in (False, True))
        )

    def constant(self, value: Instruction, block: Block | None = None) -> list[int] | None:
        """The bits of each lane, for an integer or a boolean with one possible value."""
        scope, lanes = self._scope(value, block), []
        for lane in range(lanes_of(value.type)):
            lo, hi = self.interval(self.terms.of(value, lane), scope)
            if lo != hi:
                return None
            lanes.append(lo % (1 << width_of(value.type)))
        return lanes

    def decide(self, comparison: int, a: Instruction, b: Instruction, block: Block) -> bool | None:
        """What an integer comparison, such as `Op.ULessThan`, gives in every lane, if known."""
        scope, of = self._scope(a, block), self.terms.of
        lanes = range(lanes_of(a.type))
        found = {compare(self, comparison, of(a, at), of(b, at), scope, DEPTH) for at in lanes}
        return {TRUE: True, FALSE: False, None: None}[found.pop()] if len(found) == 1 else None

    def interval(self, term: Term, scope: Scope, depth: int = DEPTH) -> Interval:
        known = self._known.get((term, scope))
        if known and known[0] >= depth:
            return known[1]
        value = term[0]
        width = width_of(value.type)
        if (bits := constant_of(term)) is not None:
            bits = to_signed(bits, width) if width > 1 else bits
            found, depth = Interval(bits, bits), DEPTH
        elif value in self.undefined or scalar_of(value.type).op not in self._kinds:
            found = whole(width)
        else:
            found = self._before_facts(term, scope, depth) or whole(width)
            if depth and not found.is_point:
                found = self._with_facts(term, found, scope, depth)
        self._known[term, scope] = (depth, found)
        return found

    def usual_outcome(self, test: Instruction) -> Outcome | None:
        """What a comparison with 0 gives at an ordinary launch, and what that rests on."""
        return self._signs.of(self.terms.of(test), self._scope(test, None), DEPTH)

    @contextmanager
    def supposing(self, phi: Term, interval: Interval) -> Iterator[None]:
        """Try out a span for a loop's phi. Nothing learnt meanwhile is kept."""
        known, self._known, self._defined[phi] = self._known, {}, interval
        yield
        self._known = known
        del self._defined[phi]

    def _scope(self, value: Instruction, block: Block | None) -> Scope:
        return self.scopes.of.get(block or value.block) or self.scopes.of[self.cfg.order[0]]

    def _visit(self, block: Block) -> None:
        scope, terms = self.scopes.of[block], self.terms
        if block.is_loop_header:
            for phi, span in self._loop_spans(block):
                self._defined[phi] = span
        for value in block.instructions():
            if scalar_of(value.type).op in self._kinds:
                for lane in range(lanes_of(value.type)):
                    term = terms.of(value, lane)
                    if term[0] is value:
                        self._relevance.add(term)
                        if term not in self._defined:
                            self._defined[term] = self.interval(term, scope)
        if self.numbers.decides_branches:
            self._find_dead_edges(block)

    def _loop_spans(self, header: Block) -> Iterator[tuple[Term, Interval]]:
        cfg, loop = self.cfg, []
        for phi in header.phis():
            ways = [(way, source) for way, source in incoming(phi) if source in cfg]
            ways.sort(key=lambda way: cfg.dominates(header, way[1]))
            is_simple = len(ways) == 2 and cfg.dominates(header, ways[1][1])
            if is_simple and scalar_of(phi.type).op in self._kinds and phi not in self.undefined:
                (first, before), (following, latch) = ways
                for lane in range(lanes_of(phi.type)):
                    start, end = self.terms.of(first, lane), self.terms.of(following, lane)
                    span = self.interval(start, self.scopes.edge(before, header))
                    loop.append(
                        Carried((phi, lane), start, span, end, self.scopes.edge(latch, header))
                    )
        return self.induction.spans(loop)

    def _find_dead_edges(self, block: Block) -> None:
        dead, branch = self._dead_edges, block.terminator
        ways_in = [(source, block) for source in self.cfg.predecessors[block]]
        if ways_in and dead.issuperset(ways_in) and block not in self.scopes.loop_ended_by:
            dead.update((block, successor) for successor in block.successors())
        elif branch.op == Op.BranchConditional and (
            truth := self.constant(branch.operands[0], block)
        ):
            taken = branch.operands[1 if truth[0] else 2]
            dead.update((block, other) for other in block.successors() if other is not taken)

    def _before_facts(self, term: Term, scope: Scope, depth: int) -> Interval | None:
        value = term[0]
        if origin := self.terms.origins.get(term):
            if origin not in self._inputs:
                found = self.numbers.input(origin) or promised(origin, self._function, self._module)
                self._inputs[origin] = found
            return self._inputs[origin]
        if value.op == Op.SpecConstant:
            return self.numbers.input(value)
        if self.scopes.has_left_loop(value, scope):
            return None
        defined = self._defined.get(term)
        if not depth or (defined and not self._relevance.has_news(term, scope)):
            return defined
        found = self._compute(term, scope, depth - 1)
        return found and self.numbers.simplified(found, width_of(value.type))

    def _compute(self, term: Term, scope: Scope, depth: int) -> Interval | None:
        (value, lane), numbers = term, self.numbers
        if value.op == Op.Phi:
            return self._defined.get(term) or self._join(value, lane, depth)
        operation, parts = self.terms.parts(term)
        if operation in TRANSFERS:
            operands = [
                Operand(self.interval(part, scope, depth), width_of(part[0].type), numbers)
                for part in parts
                if is_tracked(part[0].type)
            ]
            return TRANSFERS[operation](numbers, *operands) if len(operands) == len(parts) else None
        if operation == Op.Select:
            return self._select(parts, scope, depth)
        if operation in ext.COMPARISONS:
            return compare(self, operation, parts[0], parts[1], scope, depth)
        if operation in (Op.Any, Op.All):
            vector = value.operands[0]
            lanes = [self.terms.of(vector, at) for at in range(lanes_of(vector.type))]
            lows, highs = zip(*(self.interval(each, scope, depth) for each in lanes), strict=True)
            combine = numbers.greatest if operation == Op.Any else numbers.least
            return Interval(combine(*lows), combine(*highs))
        return None

    def _join(self, phi: Instruction, lane: int, depth: int) -> Interval | None:
        block = phi.block
        if not self.scopes.is_plain_join(block):
            return None
        ways = [
            self.interval(self.terms.of(way, lane), self.scopes.edge(source, block), depth)
            for way, source in incoming(phi)
            if source in self.cfg and (source, block) not in self._dead_edges
        ]
        return self.numbers.hull(ways) if ways else None

    def _select(self, parts: list[Term], scope: Scope, depth: int) -> Interval:
        condition, a, b = parts
        truth = self.interval(condition, scope, depth)
        if truth in (TRUE, FALSE):
            return self.interval(a if truth.lo else b, scope, depth)
        if not self.numbers.decides_branches and (test := self._signs.of(condition, scope, depth)):
            way = self.interval(a if test.holds else b, scope, depth)
            if found := self.numbers.given(way, *test.margins):
                return found
        depth = min(depth, SIDE_DEPTH + 2)
        return self.numbers.hull(
            self.interval(way, self.scopes.when(scope, condition, way_is_first), depth)
            for way, way_is_first in ((a, True), (b, False))
        )

    def _facts_about(self, term: Term, scope: Scope) -> Iterator[tuple[Term, Relation]]:
        """Each with its side: the term, or the term sign-extended, which orders just as it does."""
        yield from ((term, fact) for fact in scope.about.get(term, ()))
        for wide in self._extended.get(term, ()):
            facts = scope.about.get(wide, ())
            yield from ((wide, fact) for fact in facts if fact.signed and fact.kind in ("<", "<="))

    def _find_extensions(self) -> dict[Term, list[Term]]:
        found: dict[Term, list[Term]] = {}
        facts = (fact for facts in self.scopes.implied.values() for fact in facts)
        for wide in dict.fromkeys(side for fact in facts for side in (fact.left, fact.right)):
            if wide[0].op == Op.SConvert:
                narrow = self.terms.parts(wide)[1][0]
                if width_of(narrow[0].type) < width_of(wide[0].type):
                    found.setdefault(narrow, []).append(wide)
        return found

    def _with_facts(self, term: Term, found: Interval, scope: Scope, depth: int) -> Interval:
        numbers, width = self.numbers, width_of(term[0].type)
        side_depth = min(depth - 1, SIDE_DEPTH)
        for side, (left, kind, right, signed) in self._facts_about(term, scope):
            if kind in ("true", "false"):
                return TRUE if kind == "true" else FALSE
            other = self.interval(right if left == side else left, scope, side_depth)
            if kind == "!=":
                found = numbers.without(found, other, width)
                continue
            (lo, hi), gap = numbers.read(other, width_of(side[0].type), signed), int(kind == "<")
            least, most = whole(width, signed)
            limits = Interval(least, hi - gap) if left == side else Interval(lo + gap, most)
            found = numbers.narrow(found, limits, width, signed)
        if term[0].op == Op.Phi and not self.scopes.has_left_loop(term[0], scope):
            found = numbers.simplified(self.induction.sharpen(term, found, scope, depth), width)
        if depth > SIDE_DEPTH and width > 1 and self.sums.may_gain(term, scope):
            related = Bounder(self, scope, side_depth).interval(self.sums.of(term))
            found = numbers.meet(found, related, width)
        return found
