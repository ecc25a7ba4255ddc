"""Adds to a kernel an alternative for each kind of schedule that suits it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from spvbuild.ir.model import ATOMICS
from spvbuild.plugin import Schedule, Unit
from spvbuild_plugins.tiling import UNKNOWN_ITERATIONS
from spvbuild_plugins.tiling.emit.module import ScheduledModule
from spvbuild_plugins.tiling.emit.sizes import Size
from spvbuild_plugins.tiling.form.kernel import Kernel
from spvbuild_plugins.tiling.form.legality import (
    Unschedulable,
    require_independent_invocations,
)
from spvbuild_plugins.tiling.form.lowering import loop_nests_of
from spvbuild_plugins.tiling.schedules import (
    atomics,
    cpu,
    matrices,
    products,
    rows,
    shared_tiles,
    streams,
    vectors,
)
from spvbuild_plugins.tiling.schedules.recurrences import find_parallel_loops

Write = Callable[[ScheduledModule], Size | int]
"""A function that writes a module's body and schedules, and returns its workgroup size."""
_ATOMIC_WORK = 8
"""An iteration with an atomic update counts as this many."""
_MAX_PLAIN_WORK, _MAX_PLAIN_ATOMICS = 1 << 36, 1 << 24
"""Past these, the plain kernel may be too slow to try without risking the GPU's watchdog."""


def add_schedules(unit: Unit) -> None:
    """Adds an alternative for each kind of schedule that applies, or remarks why none does."""
    try:
        require_independent_invocations(unit.module)
        kernel, delinearized = loop_nests_of(unit)
    except Unschedulable as error:
        unit.remark(f"no schedules, because {error.reason}", error.at)
        return
    iterations = UNKNOWN_ITERATIONS if unit.iterations is None else unit.iterations
    work = streams.total_items(kernel) * (Size(iterations) + 1)
    implicit = {buffer[:2] for buffer in unit.launch.buffers}
    updates = _updates(kernel, delinearized, implicit)
    added, errors = [], []
    for form, write in _writers(kernel, delinearized or kernel, updates):
        try:
            code = ScheduledModule(form, unit)
            added.append(code.finish(write(code)))
        except Unschedulable as error:
            errors.append(error)
    if not added:
        unit.remark(f"no schedules, because {errors[0].reason}", errors[0].at)
        return
    unit.alternatives += added
    is_safe = work <= (_MAX_PLAIN_ATOMICS if updates else _MAX_PLAIN_WORK)
    plain = Schedule(candidate=is_safe.expression)
    work *= _ATOMIC_WORK if updates else 1
    unit.launch = unit.launch._replace(schedules=(plain,), work=work.expression)


def _updates(
    kernel: Kernel, delinearized: Kernel | None, implicit: set[tuple[int, int]]
) -> tuple[Kernel, atomics.Updates] | None:
    """The atomic updates, with the form in which more of them stay in registers."""
    pairs = (
        (form, atomics.find_updates(form, implicit)) for form in (kernel, delinearized) if form
    )
    found = [(form, updates) for form, updates in pairs if updates]
    return max(found, key=lambda pair: len(pair[1].scalars), default=None)


def _writers(
    kernel: Kernel, shaped: Kernel, updates: tuple[Kernel, atomics.Updates] | None
) -> Iterator[tuple[Kernel, Write]]:
    """The schedules that apply, the preferred first. `shaped` has all the axes that were found."""
    reuse, parallel = products.find_reuse(shaped), find_parallel_loops(kernel)
    is_tiled = reuse is not None and len(reuse.axes) == 2
    shaped_parallel = parallel if shaped is kernel else find_parallel_loops(shaped)
    is_along_rows = rows.is_along_rows(shaped, shaped_parallel)
    combined = [(updates[0], partial(atomics.write_atomics, updates=updates[1]))] if updates else []
    is_updated_in_loop = any(i.op in ATOMICS for loop in kernel.top.inner() for i in loop.insts())
    if reuse and (found := matrices.find_product(shaped, reuse)):
        is_aligned = matrices.alignment(shaped, found)
        for condition in [is_aligned] * (is_aligned.expression != 0) + [None]:
            yield shaped, partial(matrices.write_matrices, found=found, is_aligned=condition)
    yield from combined * is_updated_in_loop
    if reuse and is_tiled:
        yield shaped, partial(products.write_tiles, reuse=reuse)
    if windows := shared_tiles.find_windows(shaped):
        yield shaped, partial(shared_tiles.write_windows, staged=windows)
    if parallel and (is_along_rows or not (reuse or windows)):
        yield kernel, partial(rows.write_rows, parallel=parallel, is_along_rows=is_along_rows)
    yield from combined * (not is_updated_in_loop)
    if reuse and not (is_tiled or windows):
        yield shaped, partial(products.write_broadcasts, reuse=reuse)
    if transposes := shared_tiles.find_transposes(shaped):
        yield shaped, partial(shared_tiles.write_transposes, staged=transposes)
    if buffers := vectors.find_vectors(kernel):
        yield kernel, partial(vectors.write_vectors, buffers=buffers)
    yield kernel, streams.write_streams
    if axes := cpu.find_shared_axes(shaped):
        yield shaped, partial(cpu.write_cpu_tiles, axes=axes)
