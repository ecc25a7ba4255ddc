"""Makes short loops' trip counts specialization constants, so that the driver unrolls them."""

from __future__ import annotations

from functools import partial

from spvbuild.ir import Op
from spvbuild.ir.types import scalar_of
from spvbuild_plugins.tiling.emit.builder import Index
from spvbuild_plugins.tiling.emit.sizes import Size, product
from spvbuild_plugins.tiling.emit.writer import Writer
from spvbuild_plugins.tiling.form.kernel import Kernel, Loop, code_size
from spvbuild_plugins.tiling.schedules.accesses import launch_size

_INEXACT = (Op.FDiv, Op.FRem, Op.FMod, Op.ExtInst)
_MAX_LOOPS, _MAX_TRIPS = 4, 32
_MAX_UNROLLED = 24_000
"""The most instructions that unrolling may make, for all of an invocation's items."""


class TripCounts:
    """The trip counts of short loops as constants, each 0 where the count is not specialized.

    Creating one tells the writer to use the constants.
    """

    def __init__(self, writer: Writer, loops: list[Loop]) -> None:
        kernel, code = writer.kernel, writer.code
        known = {loop: size for loop in loops if (size := launch_size(kernel, loop.trips))}
        # Only whole nests unroll.
        short = [loop for loop in known if all(inner in known for inner in loop.inner())]
        short = short if len(short) <= _MAX_LOOPS and not _may_round_otherwise(kernel) else []
        self.fixed: dict[Size, Size] = {}
        """The constants, for a schedule that unrolls."""
        self._is_exact, self._instructions = Size(bool(short) * 1), Size(0)
        self._has_masks = any(map(kernel.masks_in, short))
        for loop in short:
            (count, is_exact), constant = known[loop], code.constant("trip count", 0)
            self.fixed[constant] = count
            writer.trips[loop] = partial(_fixed_or, code.index(constant))
            self._is_exact &= is_exact & (count >= 1) & (count <= _MAX_TRIPS)
            times = product(known[outer][0] for outer in loop.with_parents() if outer in short)
            self._instructions += times * code_size(loop.direct_insts())

    def can_unroll(self, items: int) -> Size:
        """The condition for unrolling the loops, with that many items an invocation."""
        # The driver would keep every mask that unrolled items share, and run out of registers.
        fits = self._instructions <= _MAX_UNROLLED // items
        return self._is_exact & fits & int(items == 1 or not self._has_masks)


def _fixed_or(constant: Index, count: Index) -> Index:
    code = constant.code
    return code.index(code.select(constant.equals(0), count.value, constant.value))


def _may_round_otherwise(kernel: Kernel) -> bool:
    """A driver evaluates maths on constants in its own way, and unrolling makes constants."""
    return kernel.is_strict and any(
        inst.op in _INEXACT
        and scalar_of(inst.type).op == Op.TypeFloat
        and any(
            kernel.defined_in(loop, operand) and not kernel.deps(operand) & kernel.axis_bits
            for operand in inst.references()
            if operand not in kernel.loads
        )
        for loop in kernel.top.inner()
        for inst in loop.insts()
    )
