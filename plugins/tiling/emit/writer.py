"""Writes a kernel for all of an invocation's items, which execute each instruction in lockstep.

Each item does just what it did alone, in the same order. A schedule may take over some
instructions or loops, and leaves the rest to the writer.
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
from spvbuild_plugins.tiling.emit.builder import Index
from spvbuild_plugins.tiling.emit.module import ScheduledModule
from spvbuild_plugins.tiling.emit.reductions import cas_loop
from spvbuild_plugins.tiling.emit.sizes import product
from spvbuild_plugins.tiling.emit.tiles import Tile
from spvbuild_plugins.tiling.emit.values import Values, Variable
from spvbuild_plugins.tiling.form.kernel import Axis, Carried, Exit, Loop, Mask, MaskedBlock


class Writer(Values):
    """Writes a kernel's body. With `is_cooperative`, control flow stays uniform, for barriers."""

    def __init__(
        self, code: ScheduledModule, tiles: Sequence[Tile] = (), is_cooperative: bool = False
    ) -> None:
        super().__init__(code, tiles)
        self._is_uniform = is_cooperative
        self._in_grid: Mask = tuple((tile.span.axis.id, True) for tile in tiles)
        """An id stands for the test that it is within its extent."""
        self._vote: Instruction | None = None
        self._variables: dict[Instruction, Variable] = {}
        self.custom_insts: dict[Instruction, Callable[[Instruction], Instruction | None]] = {}
        """The instructions that the schedule writes, for the current item and under its mask."""
        self.handled: set[Instruction] = set()
        """The instructions that the schedule has provided for, or has no use for."""
        self.custom_loops: dict[Loop, Callable[[Loop], None]] = {}
        """The counted loops that the schedule writes, with `start`, `iterate` and `finish`."""
        self.in_lockstep: set[Loop] = set()
        """The `custom_loops` that take all items together, whatever the trip count of each."""
        self.trips: dict[Loop, Callable[[Index], Index]] = {}
        """The counted loops to unroll, each with what gives its count from the real one."""

    def write_kernel(self) -> None:
        """Writes the whole kernel."""
        with self.code.if_then(None if self._is_uniform else self._has_an_item()):
            self._write(self.kernel.top, self.kernel.top.body)

    def write_kernel_by_row(self, down: Axis) -> None:
        """Writes the kernel, with the code after the custom loops for one row of a tile at a time.

        That code's values would not fit in registers for all the rows together.
        """
        top = self.kernel.top
        owned = {outer for loop in self.custom_loops for outer in loop.with_parents()}
        end = 1 + max(at for at, part in enumerate(top.body) if part in owned)
        self._write(top, top.body[:end])
        # A zero that the driver cannot see, or it would hold earlier masks through the loops.
        zero = self.code.launch_value(down.extent) // (1 << 31)
        self.move_tile(down, self._tile_of[down.id].origin + zero)
        for block in top.body[end:]:
            if not isinstance(block, MaskedBlock):
                break
            shared = {inst for inst in block.insts if not self.kernel.deps(inst) & down.bit}
            self.write_block(block, top, only=shared.__contains__)
            self.handled |= shared
        with self.diverging(), self.for_items(down.bit):
            self._write(top, top.body[end:])

    def write_block(
        self, block: MaskedBlock, loop: Loop, only: Callable[[Instruction], Any] = bool
    ) -> None:
        """Writes a block. Its independent loads come first, to be in flight together."""
        kernel, mask = self.kernel, self._in_grid + loop.full_mask + block.mask
        waits: dict[Any, int] = {}
        insts = []
        for inst in block.insts:
            is_anchored = (
                inst in kernel.materialized or inst in kernel.loads or inst in kernel.pinned
            )
            waits[inst] = is_anchored + max((waits.get(o, 0) for o in inst.operands), default=0)
            if is_anchored and inst not in self.handled and only(inst):
                insts.append(inst)
        insts.sort(key=lambda inst: inst not in kernel.loads or waits[inst] > 1)
        open_axes = self.open_axes()

        def kind(inst: Instruction) -> tuple[int, bool, int]:
            axes = kernel.deps(inst) & open_axes
            is_masked = axes == open_axes and (inst not in kernel.materialized or bool(block.mask))
            return axes, is_masked, waits[inst] * (inst.op == Op.Load)

        for (axes, is_masked, _), group in groupby(insts, kind):
            is_uniform = not axes and self._is_entered(loop) and not self._unknown(block.mask)
            is_reached = is_masked or is_uniform
            self._write_insts(list(group), axes, mask if is_masked else (), is_reached)

    def start(self, loop: Loop) -> None:
        """Initializes the variables of a loop's carried phis."""
        for phi, first, _ in loop.carried:
            variable = Variable(self, self.type_of(phi), self.kernel.deps(phi))
            with self.for_items(self.kernel.deps(phi)):
                variable.store(self.value(first))
            self._variables[phi], self.code.frames[-1].providers[phi] = variable, variable.load

    def variable(self, phi: Instruction) -> Variable:
        """The variable that holds a carried phi, or a result of a loop."""
        return self._variables[phi]

    def iterate(self, loop: Loop, number: Index) -> None:
        """Writes one iteration of a counted loop."""
        with self.code.frame(values={loop.counter: number.value}):
            self._write(loop, loop.body)
            self.carry(loop)

    def carry(self, loop: Loop, only: Callable[[Instruction], Any] = bool) -> None:
        """Updates the carried phis. Those with fewer axes go last, as others may read them."""
        by_axes: dict[int, list[Carried]] = {}
        for each in loop.carried:
            if only(each.phi):
                axes = self.kernel.deps(each.phi) & self.open_axes()
                by_axes.setdefault(axes, []).append(each)
        for axes in sorted(by_axes, reverse=True):
            with self.for_items(axes):
                values = {each.phi: self.value(each.following) for each in by_axes[axes]}
                for phi, value in values.items():
                    self._variables[phi].store(value)

    def finish(self, loop: Loop) -> None:
        """Sets the results of a counted loop."""
        with self.code.frame(providers={loop.counter: partial(self.value, loop.trips)}):
            self._set_results(loop, loop.final_values)

    def write_counted(self, loop: Loop) -> None:
        """Writes a counted loop as the kernel has it."""
        self.start(loop)
        control = LoopControl.Unroll if loop in self.trips else loop.control
        with self.code.for_range(0, self.trip_count(loop), control=control) as number:
            self.iterate(loop, number)
        self.finish(loop)

    def trip_count(self, loop: Loop) -> Index:
        """The trip count of a counted loop, as a specialization constant if it is unrolled."""
        trips = self.index(loop.trips)
        return self.trips[loop](trips) if loop in self.trips else trips

    def trip_range(self, loop: Loop) -> tuple[Index, Index]:
        """The least trip count among the invocation's items, and the greatest in the workgroup."""
        code = self.code
        if not self.open_tiles(loop.exit_deps):
            return self.index(loop.trips), self.index(loop.trips)
        least, greatest = code.local(code.u32), code.local(code.u32)
        code.store(code.u32_of(0xFFFFFFFF), least)
        code.store(code.u32_of(0), greatest)
        with self.for_items(), code.if_then(self.test(self._in_grid + loop.full_mask)):
            for variable, operation in ((least, UMIN), (greatest, UMAX)):
                trips = self.index(loop.trips)
                code.store(code.add(operation, code.u32, code.load(variable), trips), variable)
        low, high = (code.index(code.load(each)) for each in (least, greatest))
        return low, self._workgroup_max(high)

    def test(self, mask: Mask) -> Instruction | None:
        """Emits a test of the mask for the current item; None if it is known to hold."""
        code, found = self.code, None
        for value, outcome in self._unknown(mask):
            if (value, outcome) in self._in_grid:
                test = self.index(value) < code.launch_value(self._tile_of[value].span.axis.extent)
            else:
                test = self.value(value)
                test = test if outcome else code.add(Op.LogicalNot, code.boolean, test)
            # A select, as a literal may be undefined where an earlier one fails.
            found = code.select(found, test, code.edit.zero(code.boolean)) if found else test
        return found

    @contextmanager
    def diverging(self, may_diverge: bool = True) -> Iterator[None]:
        """Lets control flow diverge in the context, where no barrier is then written."""
        was_uniform, self._is_uniform = self._is_uniform, self._is_uniform and not may_diverge
        yield
        self._is_uniform = was_uniform

    def _write(
        self, loop: Loop, parts: Sequence[MaskedBlock | Exit | Loop], break_if: Any = None
    ) -> None:
        for part in parts:
            if isinstance(part, MaskedBlock):
                self.write_block(part, loop)
            elif isinstance(part, Exit):
                leaves = self.test(part.mask) or self.code.edit.constant(self.code.boolean, 1)
                if loop.results:
                    with self.code.if_then(leaves):
                        self._set_results(loop, part.values)
                break_if(leaves)
            else:
                self._write_loop(part)

    def _write_insts(self, insts: list[Instruction], axes: int, mask: Mask, reached: bool) -> None:
        code, outer = self.code, self.code.frames[-1]
        is_direct = not axes and not self._unknown(mask)
        has_value = [inst for inst in insts if inst.type is not NO_TYPE and inst.users]
        variables = {} if is_direct else {inst: self.new_variable(inst) for inst in has_value}
        with self.for_items(axes), code.if_then(self.test(mask)) as frame:
            for inst in insts:
                if inst in self.custom_insts:
                    made = self.custom_insts[inst](inst)
                else:
                    made = self.perform(inst, reached)
                if made is not None:
                    (outer if is_direct else frame).values[inst] = made
                    if inst in variables:
                        variables[inst].store(made)

    def perform(self, inst: Instruction, is_reached: bool = True) -> Instruction | None:
        """Writes one instruction as the kernel has it."""
        if (operator := self.kernel.emulated.get(inst)) is None:
            return self.compute(inst, is_reached)
        pointer, scope, _, term = inst.operands
        self.code.line = inst.line
        operands = self.pointer(pointer, True), self.value(scope), self.value(term)
        cas_loop(self.code, operator, *operands)
        return None

    def _write_loop(self, loop: Loop) -> None:
        """Writes a loop. Items whose trip counts may differ go through it one after another."""
        self._variables.update({result: self.new_variable(result) for result in loop.results})
        divergent = 0 if loop in self.in_lockstep else loop.exit_deps
        serialized = self.open_tiles(divergent)
        if serialized:
            self.code.serial_items = product(tile.span.items for tile in self.tiles)
        with self.diverging(bool(serialized)), self.for_items(divergent), self._entering(loop):
            for load in loop.hoisted:
                variable = self.new_variable(load)
                with self.for_items(self.kernel.deps(load)):
                    variable.store(self.compute(load))
            if loop.counter:
                self.custom_loops.get(loop, self.write_counted)(loop)
            else:
                self.start(loop)
                with self.code.endless_loop() as break_if:
                    self._write(loop, loop.body, break_if)
                    self.carry(loop)

    def _set_results(self, loop: Loop, values: list[Instruction]) -> None:
        for result, value in zip(loop.results, values, strict=True):
            with self.for_items(self.kernel.deps(result)):
                self._variables[result].store(self.value(value))

    @contextmanager
    def _entering(self, loop: Loop) -> Iterator[None]:
        """A loop that no item enters might never end, so it is skipped."""
        mask = self._in_grid + loop.full_mask
        varying = [each for each in mask if self.kernel.deps(each[0]) & self.open_axes()]
        same = tuple(each for each in mask if each not in varying)
        # The first item along each axis is in the grid, as is one that entered the outer loop.
        outer = loop.parent or loop
        if {*varying} <= {*self._in_grid, *outer.full_mask} and self._is_entered(outer):
            test = self.test(same)
        else:
            test = self._any(mask)
        with self.code.if_then(test) as frame:
            frame.true_literals, frame.entered = set(same), loop
            yield

    def _is_entered(self, loop: Loop) -> bool:
        """Whether one of the current items is known to be in the loop."""
        for frame in reversed(self.code.frames):
            if frame.entered is loop:
                return True
            if frame.items:
                return False
        return loop.parent is None

    def _unknown(self, mask: Mask) -> Mask:
        known = {literal for frame in self.code.frames for literal in frame.true_literals}
        return tuple(each for each in dict.fromkeys(mask) if each not in known)

    def _has_an_item(self) -> Instruction | None:
        first = {tile.span.axis.bit: self.code.index(0) for tile in self.open_tiles()}
        with self.code.frame(items=first):
            return self.test(self._in_grid)

    def _any(self, mask: Mask) -> Instruction | None:
        """Whether the mask holds for any of the invocation's items, or else the workgroup's."""
        code = self.code
        if not self.open_tiles():
            return self.test(mask)
        found, true = code.local(code.boolean), code.edit.constant(code.boolean, 1)
        code.store(code.edit.zero(code.boolean), found)
        with self.for_items():
            code.store(code.select(self.test(mask) or true, true, code.load(found)), found)
        if not self._is_uniform:
            return code.load(found)
        flag = code.select(code.load(found), *(code.u32_of(n) for n in (1, 0)))
        return self._workgroup_max(code.index(flag)).equals(1)

    def _workgroup_max(self, value: Index) -> Index:
        code = self.code
        self._vote = self._vote or code.shared(code.u32, None, "spvbuild_vote")
        code.barrier()
        with code.if_then(code.invocation.equals(0)):
            code.store(code.u32_of(0), self._vote)
        code.barrier()
        with code.if_then(code.index(0) < value):
            scope = code.index(Scope.Workgroup)
            code.add(Op.AtomicUMax, code.u32, self._vote, scope, code.index(0), value)
        code.barrier()
        return code.index(code.load(self._vote))
