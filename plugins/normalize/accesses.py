"""Keeps the accesses that `bounds` must see, even if their results turn out to be dead."""

from __future__ import annotations

from spvbuild.analysis.memory import chains_of, constant_path
from spvbuild.analysis.structure import Structure
from spvbuild.ir import Function, Instruction, Op
from spvbuild.plugin import Unit


def pin_accesses(function: Function, unit: Unit) -> None:
    """Python checks every index. In a shader, a bad index may be all that ends a loop."""
    if unit.bounds != "raise" or not (unit.is_python or function.has_loop):
        return
    blocks = list(function.blocks)
    if not unit.is_python:
        structure = Structure(function)
        blocks = [b for b in blocks if b.is_loop_header or structure.innermost(b, "loop")]
    for block in blocks:
        unit.edit.pinned.update(filter(_may_be_out_of_bounds, block.instructions()))


def _may_be_out_of_bounds(found: Instruction) -> bool:
    if found.op in (Op.Load, Op.Store):
        return any(constant_path(chain) is None for chain in chains_of(found.operands[0]))
    return found.op in (Op.ImageRead, Op.ImageFetch, Op.VectorExtractDynamic)
