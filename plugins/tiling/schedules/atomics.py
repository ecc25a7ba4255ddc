"""Privatizes atomic updates: combines them in registers, the subgroup and shared memory."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from spvbuild.analysis import memory
from spvbuild.ir import BuiltIn, Decoration, Instruction, Op
from spvbuild.ir.names import Scope
from spvbuild.ir.types import pointee_of, width_of
from spvbuild_plugins.tiling.emit.builder import Index
from spvbuild_plugins.tiling.emit.module import ScheduledModule
from spvbuild_plugins.tiling.emit.reductions import cas_loop, combine, identity, subgroup_reduce
from spvbuild_plugins.tiling.emit.sizes import SUBGROUP_SIZE, Size, product
from spvbuild_plugins.tiling.emit.tiles import place_tiles
from spvbuild_plugins.tiling.emit.writer import Writer
from spvbuild_plugins.tiling.form.kernel import Axis, Kernel
from spvbuild_plugins.tiling.form.operators import ATOMIC_OPERATORS, Operator
from spvbuild_plugins.tiling.form.scratch import accesses_by_binding
from spvbuild_plugins.tiling.schedules import accesses
from spvbuild_plugins.tiling.schedules.streams import WORKGROUP, Shape, items_that_fit, total_items

MAX_TABLE_BYTES = 16 << 10
_MAX_SCALARS = 16
_MIN_WORKGROUPS = 128


class Table(NamedTuple):
    """An array whose elements are updated by one operator, at any index."""

    updates: list[Instruction]
    length: Size


class Updates(NamedTuple):
    """The atomic updates that a schedule can combine, and the axes that it tiles."""

    axes: list[Axis]
    scalars: list[Instruction]
    """The updates whose address is the same for a whole workgroup."""
    tables: list[Table]


def find_updates(kernel: Kernel, implicit: set[tuple[int, int]]) -> Updates | None:
    """The updates of each of the kernel's own buffers whose old values it never uses."""
    axes = accesses.axes_by_contiguity(kernel)[:2]
    found = Updates(axes, [], [])
    for binding, updates in accesses_by_binding(kernel.top.insts()).items():
        operators = [_operator(kernel, each) for each in updates]
        is_read = any(each.users for each in updates)
        if binding is None or binding in implicit or None in operators or is_read:
            continue
        forms = [kernel.forms.of_address(each.operands[0]) for each in updates]
        kinds = {(each.op, operator) for each, operator in zip(updates, operators, strict=True)}
        offsets = {form.plus(forms[0], -1).constant for form in forms}
        are_apart = None not in offsets and len(offsets) == len(updates)
        are_uniform = all(_has_uniform_address(kernel, each, axes[0]) for each in updates)
        if are_uniform and (len(kinds) == 1 or are_apart):
            found.scalars.extend(updates * (len(found.scalars) + len(updates) <= _MAX_SCALARS))
        elif len(kinds) == 1 and (length := _table_length(updates)):
            found.tables.append(Table(updates, length))
    varying = kernel.deps(*(each.operands[0] for each in found.scalars))
    same = [axis for axis in axes if not varying & axis.bit]
    return found._replace(axes=same) if found.scalars or found.tables else None


def _operator(kernel: Kernel, update: Instruction) -> Operator | None:
    return kernel.emulated.get(update) or ATOMIC_OPERATORS.get(update.op)


def _has_uniform_address(kernel: Kernel, update: Instruction, across: Axis) -> bool:
    pointer = update.operands[0]
    return not kernel.deps(pointer) & across.bit and kernel.can_speculate(pointer, kernel.top, 0)


def _table_length(updates: list[Instruction]) -> Size | None:
    """The length of the one array in a buffer whose elements are updated, if there is one."""
    paths = [memory.path_of(each.operands[0]) for each in updates]
    variable, (member, *indices) = paths[0]
    if len(indices) != 1 or any((root, path[:-1]) != (variable, [member]) for root, path in paths):
        return None
    is_narrow = all(width_of(path[-1].type) == 32 for _, path in paths)
    length = accesses.array_length(variable, paths[0][1]) if is_narrow else None
    # A view of narrow elements as words may end in a part of one, which its length leaves out.
    return length + 1 if length and variable.is_decorated(Decoration.Aliased) else length


class _Combiner:
    def __init__(self, writer: Writer) -> None:
        self._writer, self._code, self._kernel = writer, writer.code, writer.kernel
        self._scope = self._code.u32_of(Scope.Workgroup)

    def parts(self, update: Instruction) -> tuple[Operator, Instruction]:
        """The operator, and its identity in the type of the update's value."""
        operator = _operator(self._kernel, update)
        assert operator is not None
        return operator, identity(self._code, operator, self._writer.type_of(update.operands[-1]))

    def accumulate(self, total: Instruction, update: Instruction) -> None:
        """Adds an update's value to the invocation's partial result."""
        code, term = self._code, self._writer.value(update.operands[-1])
        code.store(combine(code, self.parts(update)[0], code.load(total), term), total)

    def update_table(self, shared: Instruction, is_used: Index, update: Instruction) -> None:
        """Applies an update to the table in shared memory, or to the buffer if that is too long."""
        code, writer = self._code, self._writer
        with code.if_then(is_used.equals(1)):
            pointer = code.element(shared, writer.index(memory.path_of(update.operands[0])[1][-1]))
            op = Op.AtomicIAdd if update.op == Op.AtomicISub else update.op
            self._apply(update, op, pointer, self._scope, writer.value(update.operands[-1]))
        with code.if_then(is_used.equals(0)):
            writer.perform(update)

    def flush(self, update: Instruction, total: Instruction, index: Index | None = None) -> None:
        """Applies a total to the buffer, but not the identity, whose address may be invalid."""
        code, writer, (_, neutral) = self._code, self._writer, self.parts(update)
        with code.if_then(self._differs(total, neutral)):
            root, path = memory.path_of(update.operands[0])
            if index is None:
                pointer = writer.pointer(update.operands[0], is_reached=True)
            else:
                chain = writer.value(root), writer.value(path[0]), index
                pointer = code.add(Op.AccessChain, writer.type_of(update.operands[0]), *chain)
            self._apply(update, update.op, pointer, writer.value(update.operands[1]), total)

    def _differs(self, a: Instruction, b: Instruction) -> Instruction:
        """Compares bits by words, as a module with `f64` need not have 64-bit integers."""
        code, words = self._code, max(width_of(a.type) // 32, 1)
        bits = code.edit.vector_type(code.edit.int_type(width_of(a.type) // words), words)
        tests = code.edit.vector_type(code.boolean, words)
        found = code.add(Op.INotEqual, tests, code.as_type(a, bits), code.as_type(b, bits))
        return code.add(Op.Any, code.boolean, found) if words > 1 else found

    def _apply(
        self, update: Instruction, op: int, to: Instruction, scope: Instruction, term: Instruction
    ) -> None:
        code = self._code
        code.line = update.line
        if operator := self._kernel.emulated.get(update):
            cas_loop(code, operator, to, scope, term)
        else:
            code.add(op, term.type, to, scope, code.index(0), term)


def write_atomics(code: ScheduledModule, updates: Updates) -> int:
    """Writes the `atomics-N` schedules, and returns their workgroup size."""
    kernel, shape = code.kernel, Shape(code, updates.axes)
    rounds, last = code.constant("rounds", 1), shape.spans[-1]
    tiles = place_tiles(code, *shape.spans[:-1], last._replace(items=rounds * last.items))
    writer = Writer(code, [*tiles[:-1], tiles[-1]._replace(span=last)])
    combiner = _Combiner(writer)
    totals = {each: code.local(writer.type_of(each.operands[-1])) for each in updates.scalars}
    for update, total in totals.items():
        code.store(combiner.parts(update)[1], total)
        writer.custom_insts[update] = partial(combiner.accumulate, total)
    tables, constants = [], dict[Size, Size | int]()
    for table in updates.tables:
        room, is_used = code.constant("entries", WORKGROUP), code.constant("has a table", 1)
        type = code.copies[pointee_of(table.updates[0].operands[0])]
        fits = table.length <= MAX_TABLE_BYTES // accesses.bytes_of(type) // len(updates.tables)
        constants |= {is_used: fits, room: (table.length * fits).max(WORKGROUP).next_power_of_two()}
        tables.append((table, shared := code.shared(type, room, "spvbuild_table"), room))
        with code.for_range(code.invocation, room, WORKGROUP) as entry:
            code.store(code.as_type(combiner.parts(table.updates[0])[1], type), shared, entry)
        update_table = partial(combiner.update_table, shared, code.index(is_used))
        writer.custom_insts |= dict.fromkeys(table.updates, update_table)
    if tables:
        code.barrier()
    with code.for_range(0, rounds) as round:
        writer.move_tile(last.axis, tiles[-1].origin + round * last.covered)
        writer.write_kernel()
    if totals:
        constants |= _flush_scalars(code, combiner, totals)
    elif tables:
        code.barrier()
    for table, shared, room in tables:
        type = writer.type_of(table.updates[0].operands[-1])
        with code.for_range(code.invocation, room, WORKGROUP) as entry:
            combiner.flush(table.updates[0], code.as_type(code.load(shared, entry), type), entry)
    code.iteration_factor = rounds * 2
    has_loop = any(kernel.top.inner())
    for items in (16, 1) if has_loop else (64, 16, 4, 1):
        at_once = min(items, items_that_fit(kernel))
        is_profitable = Size(int(bool(totals)))
        small = MAX_TABLE_BYTES // 4 if has_loop else WORKGROUP * items // 2
        for table in updates.tables:
            is_profitable |= (table.length <= small) & (table.length <= MAX_TABLE_BYTES // 4)
        # A few items gain at any size. More must first leave enough workgroups to fill the GPU.
        needed = WORKGROUP * items * _MIN_WORKGROUPS * (8 if has_loop else int(items > 4))
        has_enough = (
            shape.fills(items) & (total_items(kernel) >= needed)
            if items > 1
            else product(axis.extent for axis in updates.axes) >= WORKGROUP // 4
        )
        chosen = {**constants, **shape.constants(at_once), rounds: items // at_once}
        code.add_schedule(
            f"atomics-{items}",
            chosen,
            preferred=is_profitable & has_enough,
            candidate=is_profitable,
            is_portable=items > 4,
        )
    return WORKGROUP


def _flush_scalars(
    code: ScheduledModule, combiner: _Combiner, totals: dict[Instruction, Instruction]
) -> dict[Size, Size]:
    """Emits one atomic for each scalar and workgroup, and returns the constants that it needs."""
    code.use_subgroups()
    steps = code.constant("the logarithm of the subgroup size", 5)
    subgroups = code.constant("subgroups", 8)
    partials = {}
    for update, total in totals.items():
        value = subgroup_reduce(code, combiner.parts(update)[0], code.load(total), steps)
        partials[update] = code.shared(value.type, subgroups, "spvbuild_partials")
        with code.if_then(code.built_in(BuiltIn.SubgroupLocalInvocationId).equals(0)):
            code.store(value, partials[update], code.built_in(BuiltIn.SubgroupId))
    code.barrier()
    with code.if_then(code.invocation.equals(0)):
        for update, total in totals.items():
            operator, neutral = combiner.parts(update)
            code.store(neutral, total)
            with code.for_range(0, subgroups) as subgroup:
                so_far, term = code.load(total), code.load(partials[update], subgroup)
                code.store(combine(code, operator, so_far, term), total)
            combiner.flush(update, code.load(total))
    return {steps: SUBGROUP_SIZE.ceil_log2(), subgroups: WORKGROUP // SUBGROUP_SIZE}
