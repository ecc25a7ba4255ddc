"""An access chain reads its indices as signed, which turns a `uint8_t` of 200 into -56."""

from __future__ import annotations

from spvbuild.ir import Editor, Function, Op
from spvbuild.ir.model import ACCESS_CHAINS
from spvbuild.ir.types import bits_of, width_of


def widen_narrow_indices(function: Function, edit: Editor) -> None:
    """Give each its value as its type reads it. A negative index was out of bounds anyway."""
    for chain in function.instructions():
        for index in dict.fromkeys(chain.operands[1:]) if chain.op in ACCESS_CHAINS else ():
            if width_of(index.type) < 32 and not index.type.operands[1]:
                bits, wide = bits_of(index), edit.int_type()
                if bits is None:
                    edit.substitute(chain, index, edit.insert(chain, Op.UConvert, wide, index))
                else:
                    edit.substitute(chain, index, edit.constant(wide, bits))
