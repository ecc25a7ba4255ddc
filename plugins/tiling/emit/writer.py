"""Writes a kernel for an invocation's items, which take each step together.

Each item does just what it did alone, in the same order. A schedule may take over some steps or
loops, and leaves the rest to this.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any

from spvbuild.ir import Instruction, Op
from spvbuild.ir.model import NO_TYPE
from spvbuild.ir.names import LoopControl, Scope
from spvbuild.ir.operations import UMAX, UMIN
from spvbuild_plugins.tiling.emit.code import Index
from spvbuild_plugins.tiling.emit.combining import update_by_swapping
from spvbuild_plugins.tiling.emit.module import ScheduledModule
from spvbuild_plugins.tiling.emit.sizes import product
from spvbuild_plugins.tiling.emit.tiles import Tile
from spvbuild_plugins.tiling.emit.values import Values, Variable
from spvbuild_plugins.tiling.form.kernel import Axis, Exit, Loop, Mask, Run

_ENTERED = "some item reaches this place"


class Writer(Values):
    """With `is_cooperative`, the whole workgroup stays together, so that it can pass barriers."""

    def __init__(
        self, code: ScheduledModule, tiles: Sequence[Tile] = (), is_cooperative: bool = False
    ) -> None:
        super().__init__(code, tiles)
        self._is_together = is_cooperative
        self._in_grid: Mask = tuple((tile.span.axis.id, True) for tile in tiles)
        """An id stands for the test that it is within its extent."""
        self._vote: Instruction | None = None
        self._variables: dict[Instruction, Variable] = {}
        self.own_steps: dict[Instruction, Callable[[Instruction], Instruction | None]] = {}
        """The steps that the schedule writes, for the item at hand and under its mask."""
        self.supplied: set[Instruction] = set()
        """The steps that the schedule has provided for, or has no use for."""
        self.own_loops: dict[Loop, Callable[[Loop], None]] = {}
        """The counted loops that the schedule writes, with `start`, `iterate` and `finish`."""
        self.in_lockstep: set[Loop] = set()
        """The `own_loops` that take all items together, whatever the trip count of each."""
        self.trips: dict[Loop, Callable[[Index], Index]] = {}
        """The counted loops to unroll, each with what gives its count from the real one."""

    def write_kernel(self) -> None:
        with self.code.when(None if self._is_together else self._has_an_item()):
            self._write(self.kernel.top, self.kernel.top.body)

    def write_kernel_by_row(self, down: Axis) -> None:
        """What follows the schedule's own loops is done for one row of a tile at a time.

        Its values would not fit in registers for all the rows together.
        """
        top = self.kernel.top
        owned = {outer for loop in self.own_loops for outer in loop.outwards()}
        end = 1 + max(at for at, part in enumerate(top.body) if part in owned)
        self._write(top, top.body[:end])
        # A zero that the driver cannot see, or it would hold earlier masks through the loops.
        zero = self.code.word(down.extent) // (1 << 31)
        self.move_tile(down, self._tile_of[down.id].origin + zero)
        for run in top.body[end:]:
            if not isinstance(run, Run):
                break
            shared = {step for step in run.steps if not self.kernel.bits_of(step) & down.bit}
            self.write_run(run, top, only=shared.__contains__)
            self.supplied |= shared
        with self.diverging(), self.each(down.bit):
            self._write(top, top.body[end:])

    def write_run(self, run: Run, loop: Loop, only: Callable[[Instruction], Any] = bool) -> None:
        """Loads that need nothing else of the run come first, to be in flight together."""
        kernel, mask = self.kernel, self.whole_mask(loop, run)
        waits: dict[Any, int] = {}
        steps = []
        for step in run.steps:
            is_anchored = step in kernel.kept or step in kernel.loads or step in kernel.pinned
            waits[step] = (
                max((waits.get(each, 0) for each in step.operands), default=0) + is_anchored
            )
            if is_anchored and step not in self.supplied and only(step):
                steps.append(step)
        steps.sort(key=lambda step: step not in kernel.loads or waits[step] > 1)
        every_axis = sum(tile.span.axis.bit for tile in self.open_tiles())

        def kind(step: Instruction) -> tuple[int, bool, int]:
            axes = kernel.bits_of(step) & every_axis
            is_masked = axes == every_axis and (step not in kernel.kept or bool(run.mask))
            return axes, is_masked, waits[step] * (step.op == Op.Load)

        for (axes, is_masked, _), group in groupby(steps, kind):
            is_reached = is_masked or (
                not axes and self._is_entered(loop) and not self._unknown(run.mask)
            )
            self._write_steps(list(group), axes, mask if is_masked else (), is_reached)

    def start(self, loop: Loop) -> None:
        """Gives each carried phi its first value."""
        for phi, first, _ in loop.carried:
            self._variables[phi] = variable = Variable(
                self, self.type_of(phi), self.kernel.bits_of(phi)
            )
            with self.each(self.kernel.bits_of(phi)):
                variable.store(self.value(first))
            self.code.frames[-1].providers[phi] = variable.load

    def variable(self, phi: Instruction) -> Variable:
        """What holds a carried phi, or a result of a loop."""
        return self._variables[phi]

    def iterate(self, loop: Loop, number: Index) -> None:
        """One iteration of a counted loop."""
        with self.code.frame(values={loop.counter: number.value}):
            self._write(loop, loop.body)
            self.carry(loop)

    def carry(self, loop: Loop, only: Callable[[Instruction], Any] = bool) -> None:
        """A phi may need the old value of one with fewer axes, so that one changes later."""
        every_axis = sum(tile.span.axis.bit for tile in self.open_tiles())
        by_axes: dict[int, list[Any]] = {}
        for each in loop.carried:
            if only(each.phi):
                by_axes.setdefault(self.kernel.bits_of(each.phi) & every_axis, []).append(each)
        for axes in sorted(by_axes, reverse=True):
            with self.each(axes):
                for phi, value in [
                    (phi, self.value(following)) for phi, _, following in by_axes[axes]
                ]:
                    self._variables[phi].store(value)

    def finish(self, loop: Loop) -> None:
        """Sets the results of a counted loop."""
        with self.code.frame(providers={loop.counter: partial(self.value, loop.trips)}):
            self._set_results(loop, loop.finals)

    def write_counted(self, loop: Loop) -> None:
        """A counted loop, as the kernel has it."""
        self.start(loop)
        control = LoopControl.Unroll if loop in self.trips else loop.control
        with self.code.count(0, self.trip_count(loop), control=control) as number:
            self.iterate(loop, number)
        self.finish(loop)

    def trip_count(self, loop: Loop) -> Index:
        trips = self.index(loop.trips)
        return self.trips[loop](trips) if loop in self.trips else trips

    def trip_range(self, loop: Loop) -> tuple[Index, Index]:
        """The least trip count among the invocation's items, and the greatest in the workgroup."""
        code = self.code
        if not self.open_tiles(loop.exit_bits):
            return self.index(loop.trips), self.index(loop.trips)
        least, greatest = code.local(code.u32), code.local(code.u32)
        code.store(code.index(0xFFFFFFFF).value, least)
        code.store(code.index(0).value, greatest)
        with self.each(), code.when(self.test(self._in_grid + loop.whole_mask)):
            for variable, operation in ((least, UMIN), (greatest, UMAX)):
                trips = self.index(loop.trips)
                code.store(code.add(operation, code.u32, code.load(variable), trips), variable)
        fewest, most = (code.index(code.load(each)) for each in (least, greatest))
        return fewest, self._greatest_in_workgroup(most)

    def test(self, mask: Mask) -> Instruction | None:
        """Whether the mask holds for the item at hand; None if that is already known."""
        code, found = self.code, None
        for value, outcome in self._unknown(mask):
            if (value, outcome) in self._in_grid:
                test = self.index(value) < code.word(self._tile_of[value].span.axis.extent)
            else:
                test = self.value(value)
                test = test if outcome else code.add(Op.LogicalNot, code.boolean, test)
            # A select, as a literal may be undefined where an earlier one fails.
            found = code.select(found, test, code.edit.zero(code.boolean)) if found else test
        return found

    @contextmanager
    def diverging(self, may_diverge: bool = True) -> Iterator[None]:
        """Meanwhile, invocations may take different paths, so no barrier is written."""
        was_together, self._is_together = self._is_together, self._is_together and not may_diverge
        yield
        self._is_together = was_together

    def whole_mask(self, loop: Loop, run: Run) -> Mask:
        return self._in_grid + loop.whole_mask + run.mask

    def _write(self, loop: Loop, parts: Sequence[Run | Exit | Loop], leave_if: Any = None) -> None:
        for part in parts:
            if isinstance(part, Run):
                self.write_run(part, loop)
            elif isinstance(part, Exit):
                leaves = self.test(part.mask) or self.code.edit.constant(self.code.boolean, 1)
                if loop.results:
                    with self.code.when(leaves):
                        self._set_results(loop, part.values)
                leave_if(leaves)
            else:
                self._write_loop(part)

    def _write_steps(
        self, steps: list[Instruction], axes: int, mask: Mask, is_reached: bool
    ) -> None:
        code, outer = self.code, self.code.frames[-1]
        is_direct = not axes and not self._unknown(mask)
        has_value = [step for step in steps if step.type is not NO_TYPE and step.users]
        variables = {} if is_direct else {step: self.new_variable(step) for step in has_value}
        with self.each(axes), code.when(self.test(mask)) as frame:
            for step in steps:
                if step in self.own_steps:
                    made = self.own_steps[step](step)
                else:
                    made = self.perform(step, is_reached)
                if made is not None:
                    (outer if is_direct else frame).values[step] = made
                    if step in variables:
                        variables[step].store(made)

    def perform(self, step: Instruction, is_reached: bool = True) -> Instruction | None:
        """Writes one step as the kernel has it."""
        if (operator := self.kernel.emulated.get(step)) is None:
            return self.compute(step, is_reached)
        pointer, scope, _, term = step.operands
        self.code.line = step.line
        update_by_swapping(
            self.code, operator, self.pointer(pointer, True), self.value(scope), self.value(term)
        )
        return None

    def _write_loop(self, loop: Loop) -> None:
        """Items that may leave it in different iterations go through it one after another."""
        self._variables.update({result: self.new_variable(result) for result in loop.results})
        parting = 0 if loop in self.in_lockstep else loop.exit_bits
        one_by_one = self.open_tiles(parting)
        if one_by_one:
            self.code.in_series = product(tile.span.items for tile in self.tiles)
        with self.diverging(bool(one_by_one)), self.each(parting), self._entering(loop):
            for load in loop.hoisted:
                variable = self.new_variable(load)
                with self.each(self.kernel.bits_of(load)):
                    variable.store(self.compute(load))
            if loop.counter:
                self.own_loops.get(loop, self.write_counted)(loop)
            else:
                self.start(loop)
                with self.code.forever() as leave_if:
                    self._write(loop, loop.body, leave_if)
                    self.carry(loop)

    def _set_results(self, loop: Loop, values: list[Instruction]) -> None:
        for result, value in zip(loop.results, values, strict=True):
            with self.each(self.kernel.bits_of(result)):
                self._variables[result].store(self.value(value))

    @contextmanager
    def _entering(self, loop: Loop) -> Iterator[None]:
        """A loop that no item enters might never end, so it is skipped."""
        mask = self._in_grid + loop.whole_mask
        every_axis = sum(tile.span.axis.bit for tile in self.open_tiles())
        varying = [each for each in mask if self.kernel.bits_of(each[0]) & every_axis]
        same = tuple(each for each in mask if each not in varying)
        # The first item along each axis is in the grid, as is one that entered the outer loop.
        outer = loop.parent or loop
        if {*varying} <= {*self._in_grid, *outer.whole_mask} and self._is_entered(outer):
            test = self.test(same)
        else:
            test = self._any(mask)
        with self.code.when(test) as frame:
            frame.holds.update([*same, (_ENTERED, loop)])
            yield

    def _is_entered(self, loop: Loop) -> bool:
        """Whether one of the items at hand is known to be in the loop."""
        for frame in reversed(self.code.frames):
            if (_ENTERED, loop) in frame.holds:
                return True
            if frame.items:
                return False
        return loop.parent is None

    def _unknown(self, mask: Mask) -> Mask:
        frames = self.code.frames
        return tuple(
            each for each in dict.fromkeys(mask) if not any(each in f.holds for f in frames)
        )

    def _has_an_item(self) -> Instruction | None:
        with self.code.frame(
            items={tile.span.axis.bit: self.code.index(0) for tile in self.open_tiles()}
        ):
            return self.test(self._in_grid)

    def _any(self, mask: Mask) -> Instruction | None:
        """Whether the mask holds for any of the invocation's items, or else the workgroup's."""
        code = self.code
        if not self.open_tiles():
            return self.test(mask)
        found, true = code.local(code.boolean), code.edit.constant(code.boolean, 1)
        code.store(code.edit.zero(code.boolean), found)
        with self.each():
            code.store(code.select(self.test(mask) or true, true, code.load(found)), found)
        if not self._is_together:
            return code.load(found)
        flag = code.select(code.load(found), *(code.index(n).value for n in (1, 0)))
        return self._greatest_in_workgroup(code.index(flag)).equals(1)

    def _greatest_in_workgroup(self, value: Index) -> Index:
        code = self.code
        self._vote = self._vote or code.shared(code.u32, None, "spvbuild_vote")
        code.barrier()
        with code.when(code.invocation.equals(0)):
            code.store(code.index(0).value, self._vote)
        code.barrier()
        with code.when(code.index(0) < value):
            scope = code.index(Scope.Workgroup)
            code.add(Op.AtomicUMax, code.u32, self._vote, scope, code.index(0), value)
        code.barrier()
        return code.index(code.load(self._vote))
