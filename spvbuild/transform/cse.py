"""Common subexpression elimination (CSE), and removal of trivial phis."""

from __future__ import annotations

from typing import Any

from spvbuild.analysis.effects import is_pure
from spvbuild.ir import ControlFlowGraph, Decoration, Editor, Function, Instruction, Op
from spvbuild.ir.model import incoming
from spvbuild.ir.operations import COMMUTATIVE


def eliminate_common_subexpressions(function: Function, edit: Editor) -> None:
    """Replace each pure instruction by an equal one that dominates it."""
    cfg = ControlFlowGraph(function)
    _remove_trivial_phis([phi for block in cfg.order for phi in block.phis()], cfg, edit)
    available: dict[tuple[Any, ...], Instruction] = {}
    sizes: list[int] = []
    for block, entering in cfg.walk():
        if not entering:
            for _ in range(len(available) - sizes.pop()):
                available.popitem()
            continue
        sizes.append(len(available))
        for instruction in block.instructions():
            op, operands = instruction.op, instruction.operands
            if op == Op.CopyObject and not instruction.decorations:
                edit.replace(instruction, operands[0])
            elif op == Op.Phi and (only := _only_value(instruction, cfg, edit)):
                edit.replace(instruction, only)
            elif op == Op.Phi or is_pure(instruction):
                if op in COMMUTATIVE:
                    operands = sorted(operands, key=id)
                key = (op, instruction.type, instruction.decorations, *operands)
                if op == Op.Phi:
                    key += (block,)
                first = available.setdefault(key, instruction)
                if first is not instruction:
                    edit.replace(instruction, first)


def _remove_trivial_phis(phis: list[Instruction], cfg: ControlFlowGraph, edit: Editor) -> None:
    """Replace each phi that has only one possible value by that value. This empties `phis`."""
    while phis:
        phi = phis.pop()
        if not phi.erased and (only := _only_value(phi, cfg, edit)):
            phis += [user for user in phi.users if user.op == Op.Phi and user.block in cfg]
            edit.replace(phi, only)


def _only_value(phi: Instruction, cfg: ControlFlowGraph, edit: Editor) -> Instruction | None:
    values = {value for value, source in incoming(phi) if source in cfg and value is not phi}
    if len(values) > 1 or phi.is_decorated(Decoration.NonUniform):
        return None
    return values.pop() if values else edit.undefined(phi.type)
