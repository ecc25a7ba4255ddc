"""mem2reg: promotes local variables to SSA values, with phis on the iterated dominance frontier."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from spvbuild.analysis.effects import is_volatile
from spvbuild.analysis.memory import constant_path
from spvbuild.ir import (
    OUTSIDE,
    Block,
    ControlFlowGraph,
    Decoration,
    Editor,
    Function,
    Instruction,
    Op,
)
from spvbuild.ir.model import ACCESS_CHAINS
from spvbuild.ir.types import SCALARS, length_of, pointee_of

_MAX_SCALARS = 64
"""Drivers copy a whole value to change one part of it, so a larger one stays in memory."""


class _Access(NamedTuple):
    variable: Instruction
    path: tuple[int, ...]


def promote_memory_to_registers(function: Function, edit: Editor) -> bool:
    """Promote each small variable that is only loaded and stored, at constant indices in bounds.

    Return whether any was promoted. No unreachable block may have code in it.
    """
    accesses: dict[Instruction, _Access] = {}
    phis: dict[Block, dict[Instruction, Instruction]] = defaultdict(dict)
    variables, chains = [], []
    for variable in function.variables():
        if _is_small_value(pointee_of(variable)) and (found := _accesses_of(variable)):
            variables.append(variable)
            accesses.update(found[0])
            chains += found[1]
    if not variables:
        return False
    cfg = ControlFlowGraph(function)
    for variable, blocks in _phi_blocks(accesses, cfg).items():
        for block in blocks:
            phi = edit.insert(block.next, Op.Phi, pointee_of(variable))
            edit.set_name(phi, variable.name)
            phis[block][variable] = phi
    _rename(variables, accesses, phis, cfg, edit)
    for unused in chains + variables:
        edit.erase(unused)
    return True


def _is_small_value(type: Instruction) -> bool:
    pending, scalars = [(type, 1)], 0
    while pending and scalars <= _MAX_SCALARS:
        type, count = pending.pop()
        if type.op in SCALARS or (type.op == Op.TypeStruct and not type.operands):
            scalars += count
        elif type.op == Op.TypeStruct:
            pending += [(member, count) for member in type.operands]
        elif length := length_of(type):
            pending.append((type.operands[0], count * length))
        else:
            return False
    return scalars <= _MAX_SCALARS


def _accesses_of(
    variable: Instruction,
) -> tuple[dict[Instruction, _Access], list[Instruction]] | None:
    """A variable's loads and stores and their access chains, or None if it has other uses."""
    accesses, chains = {}, []
    pending = [(variable, _Access(variable, ()))]
    while pending:
        pointer, access = pending.pop()
        for user in pointer.users:
            if user.op in (Op.Load, Op.Store):
                if user.operands[0] is not pointer or is_volatile(user):
                    return None
                accesses[user] = access
            elif user.op in ACCESS_CHAINS and (path := constant_path(user)) is not None:
                chains.append(user)
                pending.append((user, _Access(variable, access.path + path)))
            else:
                return None
    return accesses, chains


def _phi_blocks(
    accesses: dict[Instruction, _Access], cfg: ControlFlowGraph
) -> dict[Instruction, list[Block]]:
    """The blocks where each variable needs a phi. One that is never live-in needs none."""
    stored_in: dict[Instruction, dict[Block, None]] = defaultdict(dict)
    read_first_in: dict[Instruction, list[Block]] = defaultdict(list)
    for block in cfg.order:
        for instruction in block.instructions():
            if access := accesses.get(instruction):
                variable, path = access
                if (instruction.op == Op.Load or path) and block not in stored_in[variable]:
                    read_first_in[variable].append(block)
                if instruction.op == Op.Store:
                    stored_in[variable][block] = None
    return {
        variable: _iterated_frontier(list(stored_in[variable]), reads, cfg)
        for variable, reads in read_first_in.items()
    }


def _iterated_frontier(
    stores: list[Block], reads: list[Block], cfg: ControlFlowGraph
) -> list[Block]:
    def is_below_first_store(block: Block) -> bool:
        return block is not stores[0] and cfg.dominates(stores[0], block)

    # If it is set above all its reads, as a declaration does, it needs no phi outside that scope.
    has_scope = bool(stores) and all(map(is_below_first_store, reads))
    pending, found = stores[:], dict[Block, None]()
    while pending:
        for join in cfg.frontiers[pending.pop()]:
            if join not in found and (not has_scope or is_below_first_store(join)):
                found[join] = None
                pending.append(join)
    return list(found)


def _rename(
    variables: list[Instruction],
    accesses: dict[Instruction, _Access],
    phis: dict[Block, dict[Instruction, Instruction]],
    cfg: ControlFlowGraph,
    edit: Editor,
) -> None:
    current = {
        v: v.operands[1] if v.operands[1:] else edit.undefined(pointee_of(v)) for v in variables
    }
    shadowed: list[dict[Instruction, Instruction]] = []
    arriving: dict[Instruction, dict[Block, Instruction]] = defaultdict(dict)
    for block, entering in cfg.walk():
        if not entering:
            current.update(shadowed.pop())
            continue
        before = {variable: current[variable] for variable in phis[block]}
        shadowed.append(before)
        current.update(phis[block])
        for instruction in block.instructions():
            if access := accesses.get(instruction):
                variable, path = access
                if instruction.op == Op.Load:
                    _load(instruction, current[variable], path, edit)
                else:
                    before.setdefault(variable, current[variable])
                    current[variable] = _store(instruction, current[variable], access, edit)
        for successor in block.successors():
            for variable, phi in phis[successor].items():
                arriving[phi][block] = current[variable]
    for phi, values in arriving.items():
        operands = []
        for source in phi.block.predecessors():
            operands += [values.get(source) or edit.undefined(phi.type), source]
        edit.set_operands(phi, operands)


def _load(load: Instruction, value: Instruction, path: tuple[int, ...], edit: Editor) -> None:
    if path:
        edit.rewrite(load, Op.CompositeExtract, value, *path)
    elif load.is_decorated(Decoration.NonUniform):
        edit.rewrite(load, Op.CopyObject, value)
    else:
        edit.replace(load, value)


def _store(store: Instruction, old: Instruction, access: _Access, edit: Editor) -> Instruction:
    value: Instruction = store.operands[1]
    if access.path:
        value = edit.insert(store, Op.CompositeInsert, old.type, value, old, *access.path)
    if value.name is None and value.block is not OUTSIDE:
        edit.set_name(value, access.variable.name)
    edit.erase(store)
    return value
