"""Mesa unrolls a loop by a count of turns that it gets from multiplying the counter's step.

Ten additions of 0.1 stay below 1, although ten times 0.1 does not; and 22.3 overlooks that an
integer may end its loop by wrapping.
"""

from __future__ import annotations

from spvbuild.analysis.effects import is_pure
from spvbuild.ir import Block, Decoration, Editor, Flow, Function, Instruction, Op
from spvbuild.ir.model import incoming
from spvbuild.ir.names import LoopControl
from spvbuild.ir.types import bits_of, to_signed, width_of

_MOST_UNROLLED = 32
_UNSIGNED = {Op.ULessThan, Op.ULessThanEqual, Op.UGreaterThan, Op.UGreaterThanEqual}
_SIGNED = {Op.SLessThan, Op.SLessThanEqual, Op.SGreaterThan, Op.SGreaterThanEqual}
_OF_FLOATS = range(Op.FOrdEqual, Op.FUnordGreaterThanEqual + 1)


def at_risk(function: Function) -> list[Block]:
    """The headers of the loops that may be miscounted."""
    if not function.has_loop:
        return []
    flow = Flow(function)
    headers = [block for block in flow.order if block.is_loop_header]
    return [header for header in headers if any(_misleads(phi, flow) for phi in header.phis())]


def rewrite(header: Block, edit: Editor) -> None:
    edit.set_operands(header.end, [*header.end.operands[:2], LoopControl.DontUnroll])


def _misleads(phi: Instruction, flow: Flow) -> bool:
    ways = {source: value for value, source in incoming(phi)}
    following = ways.pop(flow.predecessors[phi.block][-1])
    if following.op not in (Op.FAdd, Op.FSub, Op.IAdd, Op.ISub) or phi not in following.operands:
        return False
    step = following.operands[following.operands[0] is phi]
    tests = {user.op for user in (*phi.users, *following.users)}
    if following.op in (Op.IAdd, Op.ISub):
        sign = 1 if following.op == Op.IAdd else -1
        return any(_soon_wraps(start, step, sign, tests) for start in ways.values())
    is_exact = following.is_decorated(Decoration.NoContraction)
    return is_exact and not tests.isdisjoint(_OF_FLOATS) and _is_fixed(step, phi.block, flow)


def _is_fixed(step: Instruction, header: Block, flow: Flow) -> bool:
    """Whether it is the same at every turn."""
    pending, seen = [step], {step}
    for value in pending:
        if value.block in flow and flow.dominates(header, value.block):
            if not is_pure(value):
                return False
            pending += [part for part in value.references() if part not in seen]
            seen.update(value.references())
    return True


def _soon_wraps(start: Instruction, step: Instruction, sign: int, tests: set[int]) -> bool:
    first, stride = bits_of(start), bits_of(step)
    if first is None or stride is None:
        return False
    width = width_of(start.type)
    span = _MOST_UNROLLED * sign * to_signed(stride, width)
    if tests & _UNSIGNED and first + span >= 1 << width:  # It does not unroll one that goes down.
        return True
    last = to_signed(first, width) + span
    return bool(tests & _SIGNED) and not -(1 << width - 1) <= last < 1 << width - 1
