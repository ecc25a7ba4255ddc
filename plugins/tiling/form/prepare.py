"""Takes a kernel's module through the rewrites that give its form, and finds what varies in it."""

from __future__ import annotations

from collections.abc import Iterator

from spvbuild import transform
from spvbuild.analysis import memory
from spvbuild.analysis.loops import Loops
from spvbuild.analysis.uniformity import Uniformity
from spvbuild.ir import Capability, Decoration, Instruction, Op
from spvbuild.ir.operations import FLOAT_CONVERSIONS
from spvbuild.ir.types import CONSTANTS, scalar_of
from spvbuild.plugin import Unit
from spvbuild.transform.returns import unify_returns
from spvbuild_plugins.tiling.form import ids, loads
from spvbuild_plugins.tiling.form.if_conversion import IfConversion
from spvbuild_plugins.tiling.form.kernel import Axis, Exit, Kernel, Loop, Run
from spvbuild_plugins.tiling.form.legality import ACCESSES, Unschedulable
from spvbuild_plugins.tiling.form.loops import close_loops, count_loops, promote_outputs
from spvbuild_plugins.tiling.form.scratch import DIVISIONS, MAY_TRAP, Scratch
from spvbuild_plugins.tiling.form.simplify import assume_assertions_hold, simplify
from spvbuild_plugins.tiling.form.unflatten import may_unflatten, unflatten
from spvbuild_plugins.tiling.form.updates import collapse_updates

_MAX_RECOMPUTED = 16
"""Index arithmetic of up to this many instructions is computed again at each use."""
_MAX_MASK = 24
"""Each run tests its whole mask, so the code grows with the square of a mask's length."""
_MAX_DEPTH = 40
"""A longer chain of operands is cut by a kept value, so that nothing recurses deeply."""


def forms_of(unit: Unit) -> tuple[Kernel, Kernel | None]:
    """The kernel on its own grid; and on more axes, if it takes an id apart."""
    scratch = _with_ids(unit)
    other = _with_ids(unit) if may_unflatten(scratch) else None
    return _finished(scratch), _finished(other) if other and unflatten(other) else None


def _with_ids(unit: Unit) -> Scratch:
    scratch = Scratch(unit)
    _make_tables_constant(scratch)
    ids.replace_built_ins(scratch)
    loads.split_aggregates(scratch)
    assume_assertions_hold(scratch)
    simplify(scratch)
    ids.recognise_global_ids(scratch)
    ids.drop_unused_axes(scratch)
    if ids.absorb_guards(scratch):
        simplify(scratch)
    return scratch


def _make_tables_constant(scratch: Scratch) -> None:
    """glslang indexes a constant table by storing it in a variable before each use."""
    for variable in scratch.function.variables():
        stores = [user for user, _ in memory.final_uses(variable) if user.op != Op.Load]
        values = {*variable.operands[1:], *(store.operands[-1] for store in stores)}
        are_whole = all(store.op == Op.Store and store.operands[0] is variable for store in stores)
        if are_whole and len(values) == 1 and (value := values.pop()).op in CONSTANTS:
            scratch.edit.set_operands(variable, [variable.operands[0], value])
            for store in stores:
                scratch.edit.erase(store)
        elif variable.operands[1:]:  # Each item needs a store of its own.
            scratch.edit.insert(
                scratch.function.start, Op.Store, None, variable, variable.operands[1]
            )
            scratch.edit.set_operands(variable, variable.operands[:1])


def _finished(scratch: Scratch) -> Kernel:
    function, edit, module = scratch.function, scratch.edit, scratch.module
    loads.forward_stores(scratch)
    emulated = collapse_updates(scratch)
    loops = Loops(function)
    if any(map(loops.has_return, loops)):
        unify_returns(function, edit)
        transform.promote_memory_to_registers(function, edit)
        scratch.tidy()
        loops = Loops(function)
    loads.merge_repeated(scratch, loops)
    if counted := count_loops(scratch, loops):
        promote_outputs(scratch, loops, counted)
        transform.remove_dead_code(function, edit)
    close_loops(scratch, loops)
    converted = IfConversion(scratch, loops, counted)
    nest = [converted.top, *converted.top.inner()]
    if any(len(loop.whole_mask + part.mask) > _MAX_MASK for loop in nest for part in loop.body):
        raise Unschedulable(f"some of its code runs under more than {_MAX_MASK} conditions")
    kernel = Kernel(
        module,
        converted.top,
        [Axis(id, extent, 1 << at) for at, (id, extent) in enumerate(scratch.extents.items())],
        scratch.words,
        scratch.conditions,
        scratch.launch,
        scratch.typical(counter for counter, _ in counted.values()),
        is_strict=Capability.SignedZeroInfNanPreserve in module.capabilities
        or any(
            each.is_decorated(Decoration.NoContraction) and each.op not in FLOAT_CONVERSIONS
            for each in function.instructions()
        ),
        invariant=set(scratch.invariants()),
        emulated=emulated,
    )
    loads.sink_past_loops(kernel.top)
    _classify(kernel, scratch)
    _find_axes(kernel, scratch, loops)
    _find_iterations(kernel, kernel.top, _unused_bits(kernel))
    _choose_kept(kernel)
    loads.hoist_invariants(kernel)
    return kernel


def _classify(kernel: Kernel, scratch: Scratch) -> None:
    for loop in (kernel.top, *kernel.top.inner()):
        phis = [each.phi for each in loop.carried] + [loop.counter] * bool(loop.counter)
        kernel.place.update(dict.fromkeys(filter(None, phis), (loop, None)))
        kernel.place.update(dict.fromkeys(loop.results, (loop.parent or loop, None)))
        for run in loop.runs():
            run.steps = [step for step in run.steps if step not in kernel.invariant]
            for step in run.steps:
                kernel.place[step] = loop, run
                if step.op == Op.Load and scratch.never_changes(step):
                    kernel.loads.add(step)
                elif step.op in ACCESSES or step.op in MAY_TRAP:
                    kernel.pinned.add(step)


def _find_axes(kernel: Kernel, scratch: Scratch, loops: Loops) -> None:
    every_axis = sum(axis.bit for axis in kernel.axes)
    sources = {axis.id: axis.bit for axis in kernel.axes} | dict.fromkeys(kernel.pinned, every_axis)
    sources |= {v: every_axis for v in scratch.function.variables() if memory.is_written(v)}
    for loop in kernel.top.inner():
        # A result is defined by the masks of the exits, which may say more than their branches.
        tests = [test for each in loop.body if isinstance(each, Exit) for test, _ in each.mask]
        for result in loop.results:
            for test in tests:
                test.users[result] = None
    kernel.bits = Uniformity(scratch.function, sources, loops).bits


def _unused_bits(kernel: Kernel) -> Iterator[int]:
    bit = 1 << len(kernel.axes)
    while True:
        yield bit
        bit <<= 1


def _find_iterations(kernel: Kernel, loop: Loop, fresh: Iterator[int], outer: int = 0) -> None:
    """Adds the bits of loops and carried phis. `outer` has those of the loops around this one."""
    bits, own = kernel.bits, 0
    if loop.parent:
        loop.bit = own = next(fresh)
        # An item that is past its trip count keeps its values while its neighbours go on.
        outer |= kernel.bits_of(loop.trips) & sum(axis.bit for axis in kernel.axes)
        for phi in [each.phi for each in loop.carried]:
            loop.phi_bits[phi] = next(fresh)
            bits[phi] = kernel.bits_of(phi) | outer | loop.phi_bits[phi]
            own |= loop.phi_bits[phi]
        if loop.counter:
            bits[loop.counter] = loop.bit
    for part in loop.body:
        if isinstance(part, Loop):
            _find_iterations(kernel, part, fresh, outer | own)
            bits.update({each: kernel.bits_of(each) | outer | own for each in part.results})
        elif isinstance(part, Exit):
            loop.exit_bits |= kernel.bits_of_mask(part.mask)
        else:
            counters = sum(each.bit for each in loop.outwards())
            when_pinned = counters | kernel.bits_of_mask(loop.whole_mask + part.mask)
            for step in part.steps:
                bits[step] = kernel.bits_of(step, *step.operands)
                bits[step] |= when_pinned if step in kernel.pinned else 0
    loop.exit_bits |= kernel.bits_of(loop.trips)


def _choose_kept(kernel: Kernel) -> None:
    """Keeps what is costly and has several consumers, or a consumer under another mask."""
    cost: dict[object, int] = {}
    depth: dict[object, int] = {}
    in_memory = kernel.loads | kernel.pinned
    steps = [step for step in kernel.top.steps() if step not in in_memory]
    for step in steps:
        is_index = scalar_of(step.type).op in (Op.TypeInt, Op.TypeBool, Op.TypePointer)
        own = 1 if is_index and step.op not in DIVISIONS else _MAX_RECOMPUTED + 1
        cost[step] = min(own + sum(cost.get(each, 0) for each in step.operands), 1 << 16)
        depth[step] = 1 + max((depth.get(each, 0) for each in step.operands), default=0)
        if depth[step] > _MAX_DEPTH and _can_be_kept(step):
            kernel.kept.add(step)
            cost[step] = depth[step] = 0
    consumer: dict[Instruction, object] = {}
    for step in reversed(steps):
        found = {consumer.get(user) or _consumer(user, kernel) for user in step.users}
        run = kernel.place[step][1]
        is_shared = len(found) > 1 or not any(each[0] is run for each in found)  # type: ignore[index]
        if is_shared and found and cost[step] > _MAX_RECOMPUTED and _can_be_kept(step):
            kernel.kept.add(step)
        consumer[step] = found.pop() if len(found) == 1 and step not in kernel.kept else (run, step)


def _can_be_kept(step: Instruction) -> bool:
    return step.type.op != Op.TypePointer and step.op != Op.Undef


def _consumer(user: Instruction, kernel: Kernel) -> tuple[Run | None, object]:
    """The run that the user is in, and what stands for it: all of a loop's phis count as one."""
    loop, run = kernel.place.get(user, (None, None))
    if loop and user in loop.phi_bits and isinstance(last := loop.body[-1], Run):
        return last, loop
    return run, user
