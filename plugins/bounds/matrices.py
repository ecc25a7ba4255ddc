"""How far the load or store of a cooperative matrix reaches."""

from __future__ import annotations

from spvbuild.ir import Editor, Instruction, Op
from spvbuild.ir.operations import UMAX, UMIN
from spvbuild.ir.types import bits_of, lanes_of, pointee_of, width_of

TRANSFERS = frozenset({Op.CooperativeMatrixLoadKHR, Op.CooperativeMatrixStoreKHR})


def extents(transfer: Instruction, first: Instruction, edit: Editor) -> list[Instruction]:
    """Indices that must be in the array: the matrix's span, and then its last element.

    With the span and the first element both in it, their sum cannot wrap around.
    """
    pointer, *rest = transfer.operands
    matrix = transfer.type if transfer.op == Op.CooperativeMatrixLoadKHR else rest.pop(0).type
    component, _, rows, columns, _ = matrix.operands
    u32, element = edit.int_type(), pointee_of(pointer)

    def new(operation: int, *operands: Instruction | int, type: Instruction = u32) -> Instruction:
        values = (edit.constant(u32, o) if isinstance(o, int) else o for o in operands)
        return edit.operation(transfer, operation, type, *values)

    def word(value: Instruction) -> Instruction:
        op = Op.UConvert if width_of(value.type) != 32 else Op.Bitcast
        return value if value.type is u32 else new(op, value)

    lines, line = (word(rows), word(columns))[:: -1 if bits_of(rest[0]) else 1]
    if bits_of(rest[0]) is None:  # The layout is a specialization constant.
        by_rows = new(Op.IEqual, word(rest[0]), 0, type=edit.bool_type())
        lines, line = new(Op.Select, by_rows, lines, line), new(Op.Select, by_rows, line, lines)
    line_bits = new(Op.IMul, line, width_of(component))
    last_in_line = new(Op.UDiv, new(Op.ISub, line_bits, 1), lanes_of(element) * width_of(element))
    gaps = new(Op.ISub, lines, 1)
    # A larger stride would wrap; this one already reaches past any array.
    most = new(Op.IAdd, new(Op.UDiv, 1 << 31, new(UMAX, gaps, 1)), 1)
    stride = new(UMIN, word(rest[1]), most) if rest[1:] else new(Op.IAdd, last_in_line, 1)
    span = new(Op.IAdd, new(Op.IMul, gaps, stride), last_in_line)
    if width_of(first.type) != 32:
        span = new(Op.UConvert, span, type=edit.int_type(width_of(first.type)))
    return [span, new(Op.IAdd, first, span, type=span.type)]
