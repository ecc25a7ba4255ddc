"""Tracing of a vector's components to the values that they were taken from."""

from __future__ import annotations

from spvbuild.ir import Instruction, Op
from spvbuild.ir.operations import operation_of
from spvbuild.ir.types import lanes_of

_JOINS = (Op.CompositeConstruct, Op.ConstantComposite, Op.SpecConstantComposite)


def gathered_component(vector: Instruction, component: int) -> tuple[Instruction, int] | None:
    """The (operand, component) behind a component of a constructed or shuffled vector, or None."""
    operation, parts = operation_of(vector)
    if operation == Op.VectorShuffle:
        component, parts = parts[2 + component], parts[:2]
    elif operation not in _JOINS:
        return None
    for part in parts:
        if component < lanes_of(part.type):
            return part, component
        component -= lanes_of(part.type)
    return None  # The shuffle leaves it undefined.
