"""A subgroup for each item: the iterations of the item's loops are distributed over its lanes.

A reduction whose order is free is combined across the lanes. Any other carried value goes through
the iterations in order, while the lanes still load and compute everything else in parallel.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

from spvbuild.analysis import memory
from spvbuild.analysis.launch.inputs import IS_MESA
from spvbuild.analysis.launch.polynomials import to_expression
from spvbuild.ir import BuiltIn, Decoration, Instruction, Op
from spvbuild.ir.intrinsics import ACCUMULATE
from spvbuild.ir.names import MemorySemantics, Scope
from spvbuild.ir.types import scalar_of
from spvbuild_plugins.tiling.emit.builder import Index
from spvbuild_plugins.tiling.emit.module import ScheduledModule
from spvbuild_plugins.tiling.emit.reductions import combine, identity, shuffle, subgroup_reduce
from spvbuild_plugins.tiling.emit.sizes import SUBGROUP_SIZE, Size
from spvbuild_plugins.tiling.emit.writer import Writer
from spvbuild_plugins.tiling.form.kernel import Kernel, Loop, code_size
from spvbuild_plugins.tiling.form.legality import ACCESSES
from spvbuild_plugins.tiling.form.scratch import binding_of
from spvbuild_plugins.tiling.schedules import accesses
from spvbuild_plugins.tiling.schedules.recurrences import MIN_LENGTH, ParallelLoop
from spvbuild_plugins.tiling.schedules.streams import WORKGROUP, total_items

_MAX_REGISTERS, _MAX_UNROLLED = 32, 3000
_IN_FLIGHT = 4
"""The loads that a lane makes together, where a row does not fit in registers."""
_FEW_ITEMS = 2048
"""With fewer, an invocation for each would leave most of a GPU idle."""


class _Rows:
    """Writes the kernel for one subgroup. Outside the parallel loops, all lanes do the same."""

    def __init__(self, code: ScheduledModule, parallel: dict[Loop, ParallelLoop]) -> None:
        self.code, self.kernel, self.parallel = code, code.kernel, parallel
        self.lanes = code.constant("subgroup size", 32)
        self.steps = code.constant("its logarithm", 5)
        self.registers, self.fits = code.constant("registers", 1), code.constant("the row fits", 0)
        self.writer = Writer(code)
        self.lane = code.built_in(BuiltIn.SubgroupLocalInvocationId)
        self.held: dict[Any, tuple[Instruction, Loop]] = {}
        """The registers that hold a row, and the first loop that loads it."""
        in_memory = [inst for inst in self.kernel.pinned if inst.op in ACCESSES]
        counts = Counter(filter(None, map(binding_of, in_memory)))
        self.is_ordered = any(count > 1 for count in counts.values())
        for variable in code.unit.module.variables():
            if counts[memory.binding_of(variable)] > 1:  # type: ignore[index]
                code.edit.decorate(variable, Decoration.Coherent)
        for inst in in_memory:
            is_buffer_write = inst.op != Op.Load and binding_of(inst)
            if is_buffer_write and self.kernel.location[inst][0] not in parallel:
                self.writer.custom_insts[inst] = self._on_first_lane
        self.writer.custom_loops.update(dict.fromkeys(parallel, self._write_loop))

    def _barrier(self) -> None:
        """One lane may read or write what another did, where a buffer has several accesses."""
        if self.is_ordered:
            self.code.barrier(Scope.Subgroup, MemorySemantics.UniformMemory)

    def _on_first_lane(self, inst: Instruction) -> Instruction | None:
        code = self.code
        result = code.local(self.writer.type_of(inst)) if inst.users else None
        self._barrier()
        with code.if_then(self.lane.equals(0)):
            made = self.writer.perform(inst)
            if result and made:
                code.store(made, result)
        self._barrier()
        return result and shuffle(code, code.load(result), code.index(0))

    def _write_loop(self, loop: Loop) -> None:
        code, writer, parallel = self.code, self.writer, self.parallel[loop]
        has_effects = bool(self.kernel.pinned.intersection(loop.insts()))
        writer.start(loop)
        for phi, operator in parallel.reductions.items():
            writer.variable(phi).store(identity(code, operator, writer.type_of(phi)))
        if has_effects:
            self._barrier()
        (self._write_in_order if parallel.ordered else self._write_unordered)(loop)
        if has_effects:
            self._barrier()
        for phi, first, _ in loop.carried:
            if phi in parallel.reductions:
                writer.variable(phi).store(self._reduced(phi, writer.value(first), parallel))
        writer.finish(loop)

    def _reduced(self, phi: Instruction, first: Instruction, parallel: ParallelLoop) -> Instruction:
        code, operator, mine = self.code, parallel.reductions[phi], self.writer.variable(phi).load()
        if phi not in parallel.compensated:
            return combine(code, operator, first, subgroup_reduce(code, operator, mine, self.steps))
        own = code.add(Op.CompositeExtract, scalar_of(mine.type), mine, 0)
        total = subgroup_reduce(code, operator, own, self.steps)
        intrinsics = code.copies[parallel.compensated[phi].operands[0]]
        return code.add(Op.ExtInst, mine.type, intrinsics, ACCUMULATE, first, total)

    def _write_unordered(self, loop: Loop) -> None:
        code, writer, trips = self.code, self.writer, self.writer.index(loop.trips)
        assert loop.counter is not None
        is_streamed = code.index(self.fits).equals(0)
        end = code.index(code.select(is_streamed, trips.value, code.u32_of(1)))
        rows = {load: self._registers_for(load, loop) for load in self.parallel[loop].early}
        writer.handled.update(rows)
        with code.for_range(0, end, self.lanes * self.registers) as first:
            for is_held in (False, True):
                loads = [load for load, (_, by) in rows.items() if (by is not loop) == is_held]
                with code.if_then(is_streamed if is_held and loads else None):
                    self._load(loop, first, {load: rows[load][0] for load in loads})
            with code.unrolled(self.registers) as at:
                number = first + at * self.lanes + self.lane
                with code.if_then(number < trips) as frame:
                    frame.values |= {load: code.load(row, at) for load, (row, _) in rows.items()}
                    writer.iterate(loop, number)

    def _load(self, loop: Loop, first: Index, rows: dict[Instruction, Instruction]) -> None:
        code, writer = self.code, self.writer
        if rows and loop.counter:
            with code.unrolled(self.registers) as at:
                number = first + at * self.lanes + self.lane
                is_inside = number < writer.index(loop.trips)
                with code.if_then(is_inside), writer.substituting({loop.counter: number}):
                    for load, row in rows.items():
                        _, block = self.kernel.location[load]
                        code.store(writer.compute(load, not (block and block.mask)), row, at)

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
        code, writer, kernel, parallel = self.code, self.writer, self.kernel, self.parallel[loop]
        assert loop.counter is not None
        trips = writer.index(loop.trips)
        before = {phi: code.local(writer.type_of(phi)) for phi in parallel.ordered}
        with code.for_range(0, trips, self.lanes) as first:
            number = first + self.lane
            # A lane past the end repeats the last iteration, until there is anything to store.
            code.frames[-1].values[loop.counter] = number.min(trips - 1).value
            for block in loop.blocks():
                writer.write_block(block, loop, only=parallel.ahead.__contains__)
            inputs = {value: writer.value(value) for value in parallel.inputs}
            if kernel.pinned.intersection(parallel.ahead):
                self._barrier()
            with code.for_range(0, (trips - first).min(self.lanes)) as lane:
                for phi, variable in before.items():
                    is_mine, state = self.lane.equals(lane), writer.variable(phi).load()
                    code.store(code.select(is_mine, state, code.load(variable)), variable)
                known = {value: shuffle(code, mine, lane) for value, mine in inputs.items()}
                states = {phi: writer.variable(phi).load() for phi in parallel.ordered}
                with writer.substituting({**known, **states, loop.counter: first + lane}):
                    writer.carry(loop, only=states.__contains__)
            with code.if_then(number < trips) as frame:
                frame.values.update({phi: code.load(variable) for phi, variable in before.items()})
                for block in loop.blocks():
                    writer.write_block(block, loop, only=lambda inst: inst not in parallel.ahead)
                writer.carry(loop, only=parallel.reductions.__contains__)


def write_rows(
    code: ScheduledModule, parallel: dict[Loop, ParallelLoop], is_along_rows: bool
) -> Size:
    """Writes the `rows` and `rows-in-registers` schedules, and returns their workgroup size."""
    kernel, rows = code.kernel, _Rows(code, parallel)
    code.use_subgroups()
    axis, subgroups = kernel.axes[0], code.constant("subgroups", WORKGROUP // 32)
    (origin,) = code.map_grid({axis: subgroups})
    id = origin + code.built_in(BuiltIn.SubgroupId)
    with code.if_then(id < code.launch_value(axis.extent)) as frame:
        frame.values[axis.id] = id.value
        rows.writer.write_kernel()
    code.iteration_factor = Size(4)
    for each in parallel.values():
        code.conditions += each.conditions
    common = {rows.lanes: SUBGROUP_SIZE, rows.steps: SUBGROUP_SIZE.ceil_log2()}
    # Mesa's CPU driver stops a subgroup at its barrier once the workgroup's last one has ended.
    is_alone = Size(IS_MESA) if rows.is_ordered else Size(0)
    common[subgroups] = (WORKGROUP // SUBGROUP_SIZE * (is_alone <= 0)).max(1)
    length = _row_length(kernel, parallel)
    has_few_items = total_items(kernel) <= _FEW_ITEMS
    is_preferred = (length >= MIN_LENGTH) & (has_few_items | int(is_along_rows))
    order = "rows" * any(each.changes_rounding for each in parallel.values())
    free = [loop for loop, each in parallel.items() if not each.ordered]
    counts = [accesses.launch_size(kernel, loop.trips) for loop in free]
    if free and all(counts):
        size = max(code_size(loop.insts()) for loop in free)
        held = {
            _row_key(kernel, load, loop): load for loop in free for load in parallel[loop].early
        }
        words = accesses.registers_of(held.values())
        max_registers = min(2 * _MAX_REGISTERS // max(words, 2), _MAX_UNROLLED // size)
        needed = is_exact = Size(1)
        for count, holds in filter(None, counts):
            needed, is_exact = needed.max(count.ceil_div(SUBGROUP_SIZE)), is_exact & holds
        needed = needed.next_power_of_two()
        constants = {**common, rows.registers: needed, rows.fits: Size(1)}
        fits = is_exact & (needed <= max_registers)
        code.add_schedule("rows-in-registers", constants, fits, is_preferred, order=order)
    code.add_schedule(
        "rows", {**common, rows.registers: _IN_FLIGHT}, preferred=is_preferred, order=order
    )
    return subgroups * rows.lanes


def _row_length(kernel: Kernel, parallel: dict[Loop, ParallelLoop]) -> Size:
    """An estimate of the trip count of the most deeply nested parallel loops."""
    depths = {loop: len(list(loop.with_parents())) for loop in parallel}
    longest = Size(0)
    for loop in (loop for loop in parallel if depths[loop] == max(depths.values())):
        if loop.trips and (trips := kernel.typical.of(loop.trips)) is not None:
            longest = longest.max(Size(to_expression(trips)))
            continue
        # Where data gives the counts, as in a sparse matrix, the items divide an array.
        for access in accesses.buffer_accesses(loop.insts()):
            root, path = memory.path_of(access.operands[0])
            is_walked = accesses.is_contiguous(kernel, access, loop.counter)
            if is_walked and (length := accesses.array_length(root, path)):
                longest = longest.max(length // total_items(kernel))
    return longest


def is_along_rows(kernel: Kernel, parallel: dict[Loop, ParallelLoop]) -> bool:
    """Whether each item walks memory of its own, which an invocation for each cannot coalesce."""
    across = accesses.axes_by_contiguity(kernel)[0]
    return any(
        accesses.is_contiguous(kernel, access, loop.counter)
        and kernel.deps(access) & across.bit
        and not accesses.is_contiguous(kernel, access, across.id)
        and not accesses.sliding_sign(kernel, access, across, loop)
        for loop in parallel
        for access in accesses.buffer_accesses(loop.insts())
    )


def _row_key(kernel: Kernel, load: Instruction, loop: Loop) -> Any:
    """A key that is equal for loads that read the same values, iteration by iteration."""
    terms = kernel.forms.of_address(load.operands[0]).terms
    count = kernel.launch.of(loop.trips) if loop.trips else None
    monomials = (Counter(None if atom is loop.counter else atom for atom in m) for m in terms)
    renamed = frozenset(zip((frozenset(m.items()) for m in monomials), terms.values(), strict=True))
    return memory.root_of(load.operands[0]), load.type, loop if count is None else count, renamed
