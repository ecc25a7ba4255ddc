"""Mesa's CPU driver keeps masks for 80 levels of branches, and runs deeper code for every lane.

It counts after its own lowering, in which a jump nests what it skips (see `analysis.nesting`), and
an unrolled loop that may end early nests each iteration in the one before. It also has room for
only 80 levels of loops, and runs a deeper loop once.
"""

from __future__ import annotations

from spvbuild.analysis.loops import Loop, Loops
from spvbuild.analysis.nesting import Nesting
from spvbuild.errors import DeviceError
from spvbuild.ir import OUTSIDE, Block, Function, Instruction
from spvbuild.ir.names import LoopControl
from spvbuild.plugin import Unit
from spvbuild.transform.flatten import flatten

MAX_LEVEL = 72
"""The driver's own code for an operation, such as an atomic, takes a few of its 80 levels."""
_MAX_UNROLLED = 32
"""The most iterations that the driver unrolls without being asked."""


def run(unit: Unit) -> None:
    for function in unit.module.bodies():
        nesting = Nesting(function)
        if nesting.lowered_depth > MAX_LEVEL:
            unit.remark("flattened, as Mesa loses the masks of deep branches", _deepest(nesting))
            flatten(function, unit.edit)
            nesting = Nesting(function)
        if nesting.lowered_depth > MAX_LEVEL:
            line = _deepest(nesting).line
            raise DeviceError(
                f"{unit.name} cannot run on Mesa's CPU driver: its loops nest more than"
                f" {MAX_LEVEL - 1} deep{f' at {line}' if line else ''}; merge some of them"
            )
        for header in _too_deep_if_unrolled(function, nesting):
            unit.remark("not to be unrolled, as Mesa would nest its iterations", header.end)
            unit.edit.set_operands(header.end, [*header.end.operands[:2], LoopControl.DontUnroll])


def _deepest(nesting: Nesting) -> Instruction:
    return max(nesting.level, key=nesting.level.__getitem__).terminator


def _too_deep_if_unrolled(function: Function, nesting: Nesting) -> list[Block]:
    """The headers of loops that must stay rolled. Inner loops gain most, so they come first."""
    if not function.has_loop:
        return []
    loops, found = Loops(function), []
    peaks: dict[Loop | None, int] = {}
    for block, loop in loops.innermost.items():
        peaks[loop] = max(peaks.get(loop, 0), nesting.level[block])
    for loop in reversed(list(loops)):
        unrolled = peaks[loop] + _levels_if_unrolled(loop, loops)
        if unrolled > MAX_LEVEL:
            found.append(loop.header)
        else:
            peaks[loop] = unrolled
        peaks[loop.parent] = max(peaks[loop.parent], peaks[loop])
    return found


def _levels_if_unrolled(loop: Loop, loops: Loops) -> int:
    control, counter = loop.header.end.operands[2], loops.counter(loop)
    ends = (counter.limit, counter.induction.first) if counter and not counter.others else ()
    is_exact = bool(ends) and all(end.block is OUTSIDE for end in ends)
    if is_exact or control & LoopControl.DontUnroll:
        return 0
    return MAX_LEVEL if control & LoopControl.Unroll else _MAX_UNROLLED
