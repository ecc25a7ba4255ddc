"""Mesa unrolls a loop by a count of turns that it gets from multiplying the counter's step.

Ten additions of 0.1 stay below 1, although ten times 0.1 does not; and 22.3 overlooks that an
integer may end its loop by wrapping.
"""

from __future__ import annotations

from spvbuild.analysis.effects import is_pure
from spvbuild.ir import Block, Decoration, Editor, Flow, Function, Instruction, Op
from spvbuild.ir.model import incoming
from spvbuild.ir.names import LoopControl
from spvbuild.ir.operations import MIRRORED
from spvbuild.ir.types import bits_of, to_signed, width_of

_GREATER, _LESS = set(MIRRORED), set(MIRRORED.values())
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
    latch = flow.predecessors[phi.block][-1]
    following = next(value for value, source in incoming(phi) if source is latch)
    if following.op not in (Op.FAdd, Op.FSub, Op.IAdd, Op.ISub) or phi not in following.operands:
        return False
    step = following.operands[following.operands[0] is phi]
    if following.op in (Op.IAdd, Op.ISub):
        if not (bits := bits_of(step)):
            return False
        rises = (to_signed(bits, width_of(step.type)) > 0) == (following.op == Op.IAdd)
        return _ends_by_wrapping((phi, following), rises, merge=phi.block.end.operands[0])
    tests = {user.op for user in (*phi.users, *following.users)}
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


def _ends_by_wrapping(counter: tuple[Instruction, ...], rises: bool, merge: Block) -> bool:
    """Whether the loop goes on while the counter is past a limit that it moves away from."""
    for test in {user for value in counter for user in value.users}:
        if test.op in _GREATER or test.op in _LESS:
            means_above = (test.op in _GREATER) == (test.operands[0] in counter)
            if _stays_when(test, merge) == (means_above == rises):
                return True
    return False


def _stays_when(test: Instruction, merge: Block) -> bool | None:
    """None if the test does not plainly end the loop."""
    pending, seen = [(test, True)], {test}
    for value, truth in pending:
        for user in value.users:
            if user.op == Op.BranchConditional:
                for target, stays in zip(user.operands[1:3], (not truth, truth), strict=True):
                    if target is merge or target.successors() == [merge]:
                        return stays
            elif user.op in (Op.LogicalNot, Op.LogicalAnd, Op.LogicalOr) and user not in seen:
                seen.add(user)
                pending.append((user, truth != (user.op == Op.LogicalNot)))
    return None
