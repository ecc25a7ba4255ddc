"""Prepares memory accesses for bounds checking."""

from __future__ import annotations

from spvbuild.analysis.memory import access_chains_of, constant_path
from spvbuild.analysis.structure import Structure
from spvbuild.ir import Editor, Function, Instruction, Op
from spvbuild.ir.model import ACCESS_CHAINS
from spvbuild.ir.types import bits_of, width_of
from spvbuild.plugin import Unit


def pin_accesses(function: Function, unit: Unit) -> None:
    """Protect the accesses that `bounds` must check from dead code elimination.

    Python checks every index. In a shader, a bad index may be all that ends a loop.
    """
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
        return any(constant_path(chain) is None for chain in access_chains_of(found.operands[0]))
    return found.op in (Op.ImageRead, Op.ImageFetch, Op.VectorExtractDynamic)


def widen_narrow_indices(function: Function, edit: Editor) -> None:
    """Widen unsigned 8- and 16-bit indices, as an access chain would read 200 as -56."""
    for chain in function.instructions():
        for index in dict.fromkeys(chain.operands[1:]) if chain.op in ACCESS_CHAINS else ():
            if width_of(index.type) < 32 and not index.type.operands[1]:
                bits, wide = bits_of(index), edit.int_type()
                if bits is None:
                    edit.substitute(chain, index, edit.insert(chain, Op.UConvert, wide, index))
                else:
                    edit.substitute(chain, index, edit.constant(wide, bits))
