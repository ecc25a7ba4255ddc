"""Where each lane of a vector was taken from."""

from __future__ import annotations

from spvbuild.ir import Instruction, Op
from spvbuild.ir.operations import operation_of
from spvbuild.ir.types import lanes_of

_JOINS = (Op.CompositeConstruct, Op.ConstantComposite, Op.SpecConstantComposite)


def gathered_component(vector: Instruction, lane: int) -> tuple[Instruction, int] | None:
    """For a vector that is joined or shuffled from parts: the part, and which of its lanes."""
    operation, parts = operation_of(vector)
    if operation == Op.VectorShuffle:
        lane, parts = parts[2 + lane], parts[:2]
    elif operation not in _JOINS:
        return None
    for part in parts:
        if lane < lanes_of(part.type):
            return part, lane
        lane -= lanes_of(part.type)
    return None  # The shuffle leaves it undefined.
