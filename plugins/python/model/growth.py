"""Integers that a loop makes from literals alone, as in `power *= 10`, and that meet 64 bits.

Python's never wrap, so one that grows faster than a count is kept in 64 bits from the start.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping

from spvbuild.ir import Instruction, Op
from spvbuild.ir.types import width_of

_MULTIPLIES = (Op.IMul, Op.ShiftLeftLogical)
_CARRIES = (*_MULTIPLIES, Op.Phi, Op.Select, Op.IAdd, Op.ISub, Op.SNegate, Op.BitwiseOr)


def needing_64_bits(phis: Mapping[Instruction, Hashable]) -> set[Hashable]:
    """Of such variables, each given by its phi."""
    alive = [phi for phi in phis if not phi.erased]
    return {phis[phi] for phi in alive if _grows(phi) and _is_widened(phi)}


def _grows(phi: Instruction) -> bool:
    made_from = _reached(phi, Instruction.references)
    return any(
        each.op in _MULTIPLIES or (each.op == Op.IAdd and made_from.issuperset(each.operands))
        for each in made_from
    )


def _is_widened(phi: Instruction) -> bool:
    users = (user for each in _reached(phi, lambda value: value.users) for user in each.users)
    return any(user.op == Op.SConvert and width_of(user.type) == 64 for user in users)


def _reached(
    start: Instruction, neighbours: Callable[[Instruction], Iterable[Instruction]]
) -> set[Instruction]:
    found, pending = {start}, [start]
    while pending:
        more = {each for each in neighbours(pending.pop()) if each.op in _CARRIES} - found
        found |= more
        pending += more
    return found
