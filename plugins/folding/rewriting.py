"""Matches rules against instructions, and builds their right sides."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from spvbuild.analysis.ranges import Ranges
from spvbuild.analysis.ranges.terms import is_tracked
from spvbuild.ir import Decoration, Editor, Instruction, Op
from spvbuild.ir import operations as ext
from spvbuild.ir.meaning import evaluate_constants
from spvbuild.ir.types import CONSTANTS, lanes_of, scalar_of, width_of
from spvbuild.rules.patterns import Pattern, Rule, cost_of
from spvbuild_plugins.folding.constants import Constants

Bindings = dict[Any, Any]
"""By a variable's name, an instruction or a constant's lanes; and each matched instruction."""


@dataclass
class Match:
    rule: Rule
    root: Instruction
    bindings: Bindings
    integer: Instruction | None
    """A type with the width and lanes of the rule's integers."""


@lru_cache(maxsize=8)
def _by_operation(rules: tuple[Rule, ...]) -> dict[tuple[Any, bool], list[tuple[Rule, set[Any]]]]:
    """Keyed also by whether the guard needs ranges. Each has what its operands must be made by."""
    found: dict[tuple[Any, bool], list[tuple[Rule, set[Any]]]] = {}
    for rule in rules:
        needs_ranges = rule.guard is not None and not rule.guard.is_constant
        makers = {Op.Constant if o.is_constant else o.operation for o in rule.before.operands}
        found.setdefault((rule.before.operation, needs_ranges), []).append((rule, makers - {None}))
    return found


@lru_cache(maxsize=4096)
def _evaluate(operation: int, width: int, *operands: tuple[tuple[int, ...], int]) -> Any:
    lanes = evaluate_constants(operation, width, operands)
    return lanes and tuple(lanes)


class Rewriter:
    def __init__(self, rules: Sequence[Rule], constants: Constants, edit: Editor) -> None:
        self._rules, self._constants, self._edit = _by_operation(tuple(rules)), constants, edit

    def match(self, root: Instruction, ranges: Ranges | None = None) -> Match | None:
        """With `ranges`, among the rules whose guards need them; without, among the others."""
        operation, operands = _unmirrored(root)
        rules = self._rules.get((operation, ranges is not None))
        if not rules or not is_tracked(root.type):
            return None
        makers = {
            Op.Constant if o.op in CONSTANTS else _unmirrored(_uncast(o))[0] for o in operands
        }
        for rule in (rule for rule, wanted in rules if wanted <= makers):
            for bindings in self._bind(rule.before, root, {}, root):
                match = Match(rule, root, bindings, bindings.get(Op.TypeInt))
                if self._is_worthwhile(match) and (
                    rule.guard is None or self._holds(rule.guard, match, ranges)
                ):
                    return match
        return None

    def apply(self, match: Match) -> None:
        root = match.root
        self._edit.replace(root, self._build(match.rule.after, root.type, match))

    def _bind(
        self, pattern: Pattern, value: Instruction, bound: Bindings, root: Instruction
    ) -> Iterator[Bindings]:
        if pattern.is_constant:
            if value.op in CONSTANTS:
                yield from self._bind_constant(pattern, value, bound)
            return
        value = value if value is root else _uncast(value)
        operation, operands = _unmirrored(value)
        if pattern.operation not in (None, operation) or (pattern.operands and not _is_open(value)):
            return
        if (typed := _with_type(pattern, value, bound, root)) is None:
            return
        if pattern.name:
            if typed.get(pattern.name, value) is value:
                yield {**typed, pattern.name: value}
            return
        typed = {**typed, value: operation}
        for order in (operands, operands[::-1]) if operation in ext.COMMUTATIVE else (operands,):
            yield from self._bind_all(pattern.operands, order, typed, root)

    def _bind_all(
        self, patterns: Sequence[Pattern], values: list[Any], bound: Bindings, root: Instruction
    ) -> Iterator[Bindings]:
        if not patterns:
            yield bound
            return
        for so_far in self._bind(patterns[0], values[0], bound, root):
            yield from self._bind_all(patterns[1:], values[1:], so_far, root)

    def _bind_constant(
        self, pattern: Pattern, value: Instruction, bound: Bindings
    ) -> Iterator[Bindings]:
        lanes = self._constants.lanes(value) if is_tracked(value.type) else None
        if lanes is None or pattern.is_bool != (width_of(value.type) == 1):
            return
        # A shift's count may be of any width, so the rule's own is preferred.
        integer = bound.get(Op.TypeInt) or value.type
        if not pattern.is_bool:
            bound = {**bound, Op.TypeInt: integer}
        width = 1 if pattern.is_bool else width_of(integer)
        if max(lanes) >> width:
            return
        if pattern.name:
            if bound.get(pattern.name, tuple(lanes)) == tuple(lanes):
                yield {**bound, pattern.name: tuple(lanes)}
        elif pattern.literal is not None and set(lanes) == {pattern.literal % (1 << width)}:
            yield bound

    def _is_worthwhile(self, match: Match) -> bool:
        """What other instructions also use is not saved. An undefined constant cannot be made."""
        matched = [key for key in match.bindings if isinstance(key, Instruction)]
        saved = sum(
            cost_of(match.bindings[i]) for i in matched if i is match.root or len(i.users) == 1
        )
        after = match.rule.after
        constants = (pattern for pattern in after.walk() if pattern.is_constant)
        return after.cost <= saved and all(self._lanes(pattern, match) for pattern in constants)

    def _lanes(self, pattern: Pattern, match: Match) -> Any:
        """Of a pattern made of constants; None if it is undefined."""
        width = _width(pattern, match)
        if pattern.name:
            return match.bindings[pattern.name]
        if pattern.operation is None:
            return ((pattern.literal or 0) % (1 << width),) * lanes_of(match.root.type)
        operands = [(self._lanes(part, match), _width(part, match)) for part in pattern.operands]
        if not all(lanes for lanes, _ in operands):
            return None
        return _evaluate(pattern.operation, width, *operands)

    def _holds(self, guard: Pattern, match: Match, ranges: Ranges | None) -> bool:
        if guard.is_constant:
            return all(self._lanes(guard, match) or [False])
        if guard.operation in (Op.LogicalAnd, Op.LogicalOr):
            combine = all if guard.operation == Op.LogicalAnd else any
            return combine(self._holds(part, match, ranges) for part in guard.operands)
        if ranges is None or guard.operation not in ext.COMPARISONS:
            return False
        sides = [self._side(part, match) for part in guard.operands]
        if sides[0] is None or sides[1] is None:
            return False
        is_equal = (
            guard.operation in (Op.ULessThanEqual, Op.SLessThanEqual) and sides[0] is sides[1]
        )
        return is_equal or bool(
            ranges.decide(guard.operation, sides[0], sides[1], match.root.block)
        )

    def _side(self, pattern: Pattern, match: Match) -> Instruction | None:
        if not pattern.is_constant:
            return match.bindings.get(pattern.name)
        lanes = self._lanes(pattern, match)
        return self._edit.constant(match.integer, lanes) if lanes and match.integer else None

    def _build(self, pattern: Pattern, type: Instruction, match: Match) -> Instruction:
        edit, root = self._edit, match.root
        if pattern.is_constant:
            return edit.constant(type, self._lanes(pattern, match))
        if pattern.operation is None:
            value: Instruction = match.bindings[pattern.name]
        else:
            integer = self._integer_type(pattern, type, match)
            boolean = edit.vector_type(edit.bool_type(), lanes_of(type))
            operands = [
                self._build(p, boolean if p.is_bool else integer, match) for p in pattern.operands
            ]
            value = edit.operation(
                root, pattern.operation, type if pattern.is_bool else integer, *operands
            )
        return value if value.type is type else edit.insert(root, Op.Bitcast, type, value)

    def _integer_type(self, pattern: Pattern, wanted: Instruction, match: Match) -> Instruction:
        """The type to compute `pattern` in: the one that needs the fewest casts."""
        if pattern.operation in (Op.UDiv, Op.UMod):
            return self._edit.vector_type(self._edit.int_type(width_of(wanted)), lanes_of(wanted))
        if not pattern.is_bool:
            return wanted
        values = (
            match.bindings[v.name] for v in pattern.variables() if not (v.is_bool or v.is_constant)
        )
        return next((value.type for value in values), match.integer or wanted)


def _width(pattern: Pattern, match: Match) -> int:
    return 1 if pattern.is_bool or match.integer is None else width_of(match.integer)


def _uncast(value: Instruction) -> Instruction:
    while value.op == Op.Bitcast and _same_shape(value, value.operands[0]):
        value = value.operands[0]
    return value


def _unmirrored(value: Instruction) -> tuple[int, list[Any]]:
    """Its operation and operands, with `a > b` as `b < a`."""
    operation, operands = ext.operation_of(value)
    mirror = ext.MIRRORED.get(operation)
    return (mirror, operands[::-1]) if mirror else (operation, operands)


def _same_shape(a: Instruction, b: Instruction) -> bool:
    return is_tracked(a.type) and is_tracked(b.type) and lanes_of(a.type) == lanes_of(b.type)


def _is_open(value: Instruction) -> bool:
    """Whether a rule may look inside it."""
    return value.op != Op.SpecConstantOp and not (
        value.decorations and value.is_decorated(Decoration.NonUniform)
    )


def _with_type(
    pattern: Pattern, value: Instruction, bound: Bindings, root: Instruction
) -> Bindings | None:
    """`bound`, knowing the rule's integer type if it did not; None if `value` is of another."""
    type = value.type
    wanted = Op.TypeBool if pattern.is_bool else Op.TypeInt
    if scalar_of(type).op != wanted or lanes_of(type) != lanes_of(root.type):
        return None
    if pattern.is_bool:
        return bound
    if Op.TypeInt not in bound:
        return {**bound, Op.TypeInt: type}
    return bound if width_of(bound[Op.TypeInt]) == width_of(type) else None
