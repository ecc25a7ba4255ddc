"""What a launch tells about a kernel's work. It decides speed alone, so it need not be exact."""

from __future__ import annotations

from collections.abc import Iterator

from spvbuild.analysis.launch.inputs import GRID, LaunchInputs
from spvbuild.analysis.launch.polynomials import tree_of
from spvbuild.analysis.memory import path_of
from spvbuild.analysis.specialized import ARITHMETIC, expression_of
from spvbuild.artifact.checks import MOST_ELEMENTS
from spvbuild.artifact.conditions import Expression, Value, evaluate, values_in
from spvbuild.ir import Instruction, Op, StorageClass
from spvbuild.ir.operations import SMAX, SMIN, UMAX, UMIN, operation_of
from spvbuild.ir.types import bits_of, storage_of, to_signed, width_of
from spvbuild.plugin import Unit
from spvbuild_plugins.tiling.steps import Exit, Kernel, Loop, Step, axes_of

_OPERATORS = ARITHMETIC | {UMIN: "min", SMIN: "min", UMAX: "max", SMAX: "max"}
_INCLUSIVE = {Op.UGreaterThanEqual, Op.SGreaterThanEqual, Op.ULessThanEqual, Op.SLessThanEqual}
_ORDERS = _INCLUSIVE | {Op.UGreaterThan, Op.SGreaterThan, Op.ULessThan, Op.SLessThan}
_LINEAR = {Op.IAdd, Op.ISub, Op.IMul, Op.SNegate, Op.Bitcast, Op.ShiftLeftLogical, Op.Nop}
_LINEAR |= {Op.CompositeConstruct, Op.VectorShuffle, Op.UConvert, Op.SConvert}
_CHANGES_NOTHING = {"+": 0, "-": 0, "*": 1, "//": 1, "min": MOST_ELEMENTS}
_DEEPEST = 6


class Estimates:
    def __init__(self, kernel: Kernel, unit: Unit) -> None:
        self._kernel, self._checks = kernel, unit.checks
        self._inputs = LaunchInputs(unit.module, unit.module.entry_points[0])

    def turns(self, loop: Loop) -> Expression | None:
        """Each time that it is entered."""
        exits = (part for part in loop.body if isinstance(part, Exit))
        for test, holds in (found for exit in exits for found in tests_in(exit.condition)):
            for phi in loop.carried:
                ends = [o for o in test.references() if o not in (phi, phi.operands[1])]
                if len(test.operands) != 2 or len(ends) != 1 or not (stride := stride_of(phi)):
                    continue
                first, last = self.value(phi.operands[0]), self.value(ends[0])
                if first is not None and last is not None:
                    reach = _fold("-", last, first) if stride > 0 else _fold("-", first, last)
                    includes_last = test.op in _ORDERS and (test.op in _INCLUSIVE) != holds
                    return _fold(
                        "//", _fold("+", reach, abs(stride) - 1 + includes_last), abs(stride)
                    )
        return None

    def grid(self) -> list[Expression]:
        return self._in_rows([*GRID])

    def extents(self) -> list[Expression]:
        """How many items along each axis get to the loops, as far as tests such as `x < w` say."""
        kernel = self._kernel
        ids = {0: kernel.rows.id} if kernel.rows else kernel.ids
        limits: list[list[Expression]] = [[each] for each in GRID]
        for test, holds in tests_in(list(kernel.top.loops())[:2][-1].mask):
            if test.op in _ORDERS:
                is_greater = test.op <= Op.SGreaterThanEqual
                low, high = test.operands[:: -1 if is_greater == holds else 1]
                for axis in (axis for axis, id in ids.items() if id is self.bare(low)):
                    limits[axis] += filter(None, [self.value(high)])
        return self._in_rows([("min", *each) if each[1:] else each[0] for each in limits])

    def word(self, value: Instruction) -> int | Value:
        """A constant, or where the load of a push constant reads."""
        return bits_of(value) or self._place(value) or 0

    def _in_rows(self, sizes: list[Expression]) -> list[Expression]:
        if not self._kernel.rows or not (width := self.value(self._kernel.rows.width)):
            return sizes
        return [width, ("//", ("+", sizes[0], width, -1), width), 1]

    def bare(self, value: Instruction) -> Instruction:
        """Exactly it, without its casts or the word that is zero unless the grid is split."""
        while value.op == Op.Bitcast or (value.op == Op.IAdd and self._is_zero(value.operands[1])):
            value = value.operands[0]
        return value

    def _is_zero(self, value: Instruction) -> bool:
        return value.op == Op.Load and self.value(value) == 0

    def value(self, value: Instruction, depth: int = _DEEPEST) -> Expression | None:
        if value.type.op != Op.TypeInt or axes_of(value) or not depth:
            return None
        if (bits := bits_of(value)) is not None:
            return to_signed(bits, width_of(value.type))
        if not isinstance(value, Step):
            return expression_of(value)
        if value.op == Op.Load:
            return self._pushed(value)
        operation, operands = operation_of(value)
        if operation not in (Op.Bitcast, Op.SNegate, *_OPERATORS):
            return None
        parts = [p for o in operands if (p := self.value(o, depth - 1)) is not None]
        if len(parts) < len(operands):
            return None
        if operation == Op.SNegate:
            return _fold("-", 0, *parts)
        return parts[0] if operation == Op.Bitcast else _fold(_OPERATORS[operation], *parts)

    def _place(self, load: Instruction) -> Value | None:
        variable, indices = path_of(load.operands[0])
        if storage_of(variable) != StorageClass.PushConstant:
            return None  # The host may not know a uniform block's values.
        known = self._inputs.interval((variable, tuple(bits_of(i) or 0 for i in indices)))
        return known and next(values_in(tree_of(known.lo)))

    def _pushed(self, load: Step) -> Expression | None:
        if load.needs_mask or (value := self._place(load)) is None:
            return None
        checks, offset = self._checks, int(value.place[0])
        if checks.split_offset is not None and offset >= checks.split_offset:
            return 0
        if checks.lengths_offset is not None and offset >= checks.lengths_offset:
            return checks.lengths[(offset - checks.lengths_offset) // 4]
        return value


def stride_of(counter: Instruction) -> int | None:
    """What each turn adds to a carried value, if that is a constant."""
    op, operands = counter.operands[1].op, counter.operands[1].operands
    if op not in (Op.IAdd, Op.ISub) or operands[0] is not counter:
        return None
    stride = (bits := bits_of(operands[1])) and to_signed(bits, width_of(counter.type))
    return stride and (stride if op == Op.IAdd else -stride)


def tests_in(condition: Instruction) -> Iterator[tuple[Instruction, bool]]:
    """What it is made of, each with the outcome that helps it to hold."""
    found = [(condition, True)]
    for test, holds in found:
        parts = [(operand, holds) for operand in test.operands]
        if test.op == Op.LogicalNot:
            parts = [(test.operands[0], not holds)]
        elif test.op == Op.Select:
            _, then, otherwise = map(bits_of, test.operands)
            if then == 0 or otherwise == 1:
                parts[0] = (test.operands[0], not holds)
        elif test.op not in (Op.LogicalAnd, Op.LogicalOr, Op.Any, Op.All):
            yield test, holds
            continue
        found += [part for part in parts if part not in found]


def scattered_axes(condition: Instruction) -> int:
    """Those along which it may hold only here and there, unlike `x < w`, `x <= y` or `x != k`."""
    axes = 0
    for test, holds in tests_in(condition):
        is_mostly_true = test.op == (Op.INotEqual if holds else Op.IEqual)
        if test.op not in _ORDERS and not is_mostly_true and test.op != Op.Nop:
            axes |= axes_of(test)
            continue
        parts = test.references()
        for part in parts:
            if part.op not in _LINEAR:
                axes |= axes_of(part)
            else:
                parts += [o for o in part.references() if axes_of(o) and o not in parts]
    return axes


def _fold(operator: str, a: Expression, b: Expression) -> Expression:
    if isinstance(a, int) and isinstance(b, int):
        return evaluate((operator, a, b), lambda _: 0)
    return a if b == _CHANGES_NOTHING.get(operator) else (operator, a, b)
