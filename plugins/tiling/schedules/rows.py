"""A subgroup for each item: its lanes share out the iterations of the item's loops.

A reduction whose order is free is combined across the lanes. Any other carried value goes through
the iterations in order, while the lanes still load and compute all else side by side.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

from spvbuild.analysis import memory
from spvbuild.analysis.launch.inputs import IS_MESA
from spvbuild.analysis.launch.polynomials import tree_of
from spvbuild.ir import BuiltIn, Decoration, Instruction, Op
from spvbuild.ir.intrinsics import ACCUMULATE
from spvbuild.ir.names import MemorySemantics, Scope
from spvbuild.ir.types import scalar_of
from spvbuild_plugins.tiling.emit.code import Index
from spvbuild_plugins.tiling.emit.combining import combine, combine_lanes, from_lane, identity
from spvbuild_plugins.tiling.emit.module import ScheduledModule
from spvbuild_plugins.tiling.emit.sizes import SUBGROUP_SIZE, Size
from spvbuild_plugins.tiling.emit.writer import Writer
from spvbuild_plugins.tiling.form.kernel import Kernel, Loop, code_size
from spvbuild_plugins.tiling.form.legality import ACCESSES
from spvbuild_plugins.tiling.schedules import accesses
from spvbuild_plugins.tiling.schedules.recurrences import MIN_LENGTH, Spread
from spvbuild_plugins.tiling.schedules.streams import WORKGROUP, total_items

_MAX_REGISTERS, _MAX_UNROLLED = 32, 3000
_IN_FLIGHT = 4
"""The loads that a lane makes together, where a row does not fit in registers."""
_FEW_ITEMS = 2048
"""With fewer, an invocation for each would leave most of a GPU idle."""


class _Rows:
    """Writes the kernel for one subgroup. Outside the spread loops, all lanes do the same."""

    def __init__(self, code: ScheduledModule, spread: dict[Loop, Spread]) -> None:
        self.code, self.kernel, self.spread = code, code.kernel, spread
        self.lanes = code.constant("subgroup size", 32)
        self.steps = code.constant("its logarithm", 5)
        self.registers, self.fits = code.constant("registers", 1), code.constant("the row fits", 0)
        self.writer = Writer(code)
        self.lane = code.built_in(BuiltIn.SubgroupLocalInvocationId)
        self.held: dict[Any, tuple[Instruction, Loop]] = {}
        """The registers that hold a row, and the first loop that loads it."""
        in_memory = [step for step in self.kernel.pinned if step.op in ACCESSES]
        counts = Counter(filter(None, map(accesses.binding_of, in_memory)))
        self.is_ordered = any(count > 1 for count in counts.values())
        for variable in code.unit.module.variables():
            if counts[memory.binding_of(variable)] > 1:  # type: ignore[index]
                code.edit.decorate(variable, Decoration.Coherent)
        for step in in_memory:
            if (
                step.op != Op.Load
                and accesses.binding_of(step)
                and self.kernel.place[step][0] not in spread
            ):
                self.writer.own_steps[step] = self._once
        self.writer.own_loops.update(dict.fromkeys(spread, self._write_loop))

    def _wait(self) -> None:
        """One lane may read or write what another did, where a buffer has several accesses."""
        if self.is_ordered:
            self.code.barrier(Scope.Subgroup, MemorySemantics.UniformMemory)

    def _once(self, step: Instruction) -> Instruction | None:
        code = self.code
        result = code.local(self.writer.type_of(step)) if step.users else None
        self._wait()
        with code.when(self.lane.equals(0)):
            made = self.writer.perform(step)
            if result and made:
                code.store(made, result)
        self._wait()
        return result and from_lane(code, code.load(result), code.index(0))

    def _write_loop(self, loop: Loop) -> None:
        code, writer, spread = self.code, self.writer, self.spread[loop]
        has_effects = bool(self.kernel.pinned.intersection(loop.steps()))
        writer.start(loop)
        for phi, operator in spread.reductions.items():
            writer.variable(phi).store(identity(code, operator, writer.type_of(phi)))
        if has_effects:
            self._wait()
        (self._write_in_order if spread.ordered else self._write_freely)(loop)
        if has_effects:
            self._wait()
        for phi, first, _ in loop.carried:
            if phi in spread.reductions:
                writer.variable(phi).store(self._reduced(phi, writer.value(first), spread))
        writer.finish(loop)

    def _reduced(self, phi: Instruction, first: Instruction, spread: Spread) -> Instruction:
        code, operator, mine = self.code, spread.reductions[phi], self.writer.variable(phi).load()
        if phi not in spread.compensated:
            return combine(code, operator, first, combine_lanes(code, operator, mine, self.steps))
        mark = spread.compensated[phi]
        own = code.add(Op.CompositeExtract, scalar_of(mine.type), mine, 0)
        total = combine_lanes(code, operator, own, self.steps)
        return code.add(
            Op.ExtInst, mine.type, code.copies[mark.operands[0]], ACCUMULATE, first, total
        )

    def _write_freely(self, loop: Loop) -> None:
        code, writer, trips = self.code, self.writer, self.writer.index(loop.trips)
        assert loop.counter is not None
        is_streamed = code.index(self.fits).equals(0)
        end = code.index(code.select(is_streamed, trips.value, code.index(1).value))
        rows = {load: self._registers_for(load, loop) for load in self.spread[loop].early}
        writer.supplied.update(rows)
        with code.count(0, end, self.lanes * self.registers) as first:
            for is_held in (False, True):
                loads = [load for load, (_, by) in rows.items() if (by is not loop) == is_held]
                with code.when(is_streamed if is_held and loads else None):
                    self._load(loop, first, {load: rows[load][0] for load in loads})
            with code.unrolled(self.registers) as at:
                number = first + at * self.lanes + self.lane
                with code.when(number < trips) as frame:
                    frame.values.update(
                        {load: code.load(row, at) for load, (row, _) in rows.items()}
                    )
                    writer.iterate(loop, number)

    def _load(self, loop: Loop, first: Index, rows: dict[Instruction, Instruction]) -> None:
        code, writer = self.code, self.writer
        if rows and loop.counter:
            with code.unrolled(self.registers) as at:
                number = first + at * self.lanes + self.lane
                with (
                    code.when(number < writer.index(loop.trips)),
                    writer.supposing({loop.counter: number}),
                ):
                    for load, row in rows.items():
                        _, run = self.kernel.place[load]
                        code.store(writer.compute(load, not (run and run.mask)), row, at)

    def _registers_for(self, load: Instruction, loop: Loop) -> tuple[Instruction, Loop]:
        """An earlier loop's registers, if it is sure to have loaded the same values."""
        kernel, key = self.kernel, _row_key(self.kernel, load, loop)
        row, first = self.held.get(key, (None, None))
        if row and first and loop.mask[: len(first.mask)] == first.mask:
            return row, first
        found = self.code.local(self.writer.type_of(load), self.registers), loop
        self.held[key if loop.parent is kernel.top and key not in self.held else load] = found
        return found

    def _write_in_order(self, loop: Loop) -> None:
        code, writer, kernel, spread = self.code, self.writer, self.kernel, self.spread[loop]
        assert loop.counter is not None
        trips = writer.index(loop.trips)
        before = {phi: code.local(writer.type_of(phi)) for phi in spread.ordered}
        with code.count(0, trips, self.lanes) as first:
            number = first + self.lane
            # A lane past the end repeats the last iteration, until there is anything to store.
            code.frames[-1].values[loop.counter] = number.at_most(trips - 1).value
            for run in loop.runs():
                writer.write_run(run, loop, only=spread.ahead.__contains__)
            inputs = {value: writer.value(value) for value in spread.inputs}
            if kernel.pinned.intersection(spread.ahead):
                self._wait()
            with code.count(0, (trips - first).at_most(self.lanes)) as lane:
                for phi, variable in before.items():
                    mine = code.select(
                        self.lane.equals(lane), writer.variable(phi).load(), code.load(variable)
                    )
                    code.store(mine, variable)
                known = {value: from_lane(code, mine, lane) for value, mine in inputs.items()}
                states = {phi: writer.variable(phi).load() for phi in spread.ordered}
                with writer.supposing({**known, **states, loop.counter: first + lane}):
                    writer.carry(loop, only=states.__contains__)
            with code.when(number < trips) as frame:
                frame.values.update({phi: code.load(variable) for phi, variable in before.items()})
                for run in loop.runs():
                    writer.write_run(run, loop, only=lambda step: step not in spread.ahead)
                writer.carry(loop, only=spread.reductions.__contains__)


def write_rows(code: ScheduledModule, spread: dict[Loop, Spread], is_along_rows: bool) -> Size:
    kernel, rows = code.kernel, _Rows(code, spread)
    code.use_subgroups()
    axis, subgroups = kernel.axes[0], code.constant("subgroups", WORKGROUP // 32)
    (origin,) = code.lay_out({axis: subgroups})
    id = origin + code.built_in(BuiltIn.SubgroupId)
    with code.when(id < code.word(axis.extent)) as frame:
        frame.values[axis.id] = id.value
        rows.writer.write_kernel()
    code.repeats = Size(4)
    for each in spread.values():
        code.conditions += each.conditions
    common = {rows.lanes: SUBGROUP_SIZE, rows.steps: SUBGROUP_SIZE.logarithm()}
    # Mesa's CPU driver stops a subgroup at its barrier once the workgroup's last one has ended.
    is_alone = Size(IS_MESA) if rows.is_ordered else Size(0)
    common[subgroups] = (WORKGROUP // SUBGROUP_SIZE * (is_alone <= 0)).at_least(1)
    length = _row_length(kernel, spread)
    is_preferred = (length >= MIN_LENGTH) & (
        (total_items(kernel) <= _FEW_ITEMS) | int(is_along_rows)
    )
    order = "rows" * any(each.changes_rounding for each in spread.values())
    free = [loop for loop, each in spread.items() if not each.ordered]
    counts = [accesses.launch_size(kernel, loop.trips) for loop in free]
    if free and all(counts):
        size = max(code_size(loop.steps()) for loop in free)
        held = {_row_key(kernel, load, loop): load for loop in free for load in spread[loop].early}
        words = accesses.registers_of(held.values())
        most = min(2 * _MAX_REGISTERS // max(words, 2), _MAX_UNROLLED // size)
        needed = Size(1)
        is_exact = Size(1)
        for count, holds in filter(None, counts):
            needed, is_exact = needed.at_least(count.ceil_div(SUBGROUP_SIZE)), is_exact & holds
        needed = needed.rounded_up()
        constants = {**common, rows.registers: needed, rows.fits: Size(1)}
        code.offer(
            "rows-in-registers", constants, is_exact & (needed <= most), is_preferred, order=order
        )
    code.offer("rows", {**common, rows.registers: _IN_FLIGHT}, preferred=is_preferred, order=order)
    return subgroups * rows.lanes


def _row_length(kernel: Kernel, spread: dict[Loop, Spread]) -> Size:
    """About how many iterations the lanes share out, in the most deeply nested loops."""
    depths = {loop: len(list(loop.outwards())) for loop in spread}
    longest = Size(0)
    for loop in (loop for loop in spread if depths[loop] == max(depths.values())):
        if loop.trips and (trips := kernel.typical.of(loop.trips)) is not None:
            longest = longest.at_least(Size(tree_of(trips)))
            continue
        # Where data gives the counts, as in a sparse matrix, the items share out an array.
        for access in accesses.buffer_accesses(loop.steps()):
            root, path = memory.path_of(access.operands[0])
            is_walked = accesses.is_contiguous(kernel, access, loop.counter)
            if is_walked and (length := accesses.array_length(root, path)):
                longest = longest.at_least(length // total_items(kernel))
    return longest


def is_along_rows(kernel: Kernel, spread: dict[Loop, Spread]) -> bool:
    """Whether each item walks memory of its own, which an invocation for each cannot coalesce."""
    across = accesses.axes_by_contiguity(kernel)[0]
    return any(
        accesses.is_contiguous(kernel, access, loop.counter)
        and kernel.bits_of(access) & across.bit
        and not accesses.is_contiguous(kernel, access, across.id)
        and not accesses.sliding_sign(kernel, access, across, loop)
        for loop in spread
        for access in accesses.buffer_accesses(loop.steps())
    )


def _row_key(kernel: Kernel, load: Instruction, loop: Loop) -> Any:
    """Equal for loads that read the same values, iteration by iteration."""
    terms = kernel.forms.of_address(load.operands[0]).terms
    count = kernel.launch.of(loop.trips) if loop.trips else None
    renamed = frozenset(
        (
            frozenset(Counter(None if atom is loop.counter else atom for atom in monomial).items()),
            factor,
        )
        for monomial, factor in terms.items()
    )
    return memory.root_of(load.operands[0]), load.type, loop if count is None else count, renamed
