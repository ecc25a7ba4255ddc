"""Control flow is structured: each branch stays in its construct, or leaves it by a known way."""

from __future__ import annotations

from collections.abc import Iterator

from spvbuild.analysis.structure import Construct, Structure
from spvbuild.ir import Block, Flow, Instruction, Module, Op

DEEPEST_CONSTRUCT = 1023
"""The specification's own limit."""


def faults(module: Module) -> Iterator[tuple[Instruction, str]]:
    for function in module.bodies():
        flow, structure = Flow(function), Structure(function)
        depths: dict[Construct | None, int] = {None: 0}
        for block in flow.order:
            inside = structure.opened_by.get(block) or structure.around[block]
            if inside and inside not in depths:
                depths[inside] = depths.get(inside.parent, 0) + 1
                if depths[inside] > DEEPEST_CONSTRUCT:
                    yield block.terminator, f"is nested more than {DEEPEST_CONSTRUCT} deep"
            exits = _exits(inside)
            onward = [target for target in block.successors() if target not in exits]
            if any(structure.around[target] is not inside for target in onward):
                yield block.terminator, "leaves its construct by no merge or continue"
            if (onward[1:] or block.terminator.op == Op.Switch) and not block.merge:
                yield block.terminator, "has no merge instruction before it"
            if (merge := block.merge) and not _is_sound(block, merge, flow):
                yield merge, "does not suit its branch or its merge block"


def _exits(inside: Construct | None) -> set[Block]:
    found = {inside.merge} if inside else set()
    for construct in inside.outwards() if inside else ():
        if construct.kind != "if":
            found.add(construct.merge)
        if construct.kind == "loop":
            return {*found, construct.header, construct.header.end.operands[1]}
    return found


def _is_sound(header: Block, merge: Instruction, flow: Flow) -> bool:
    is_loop, after = merge.op == Op.LoopMerge, merge.operands[0]
    if header.terminator.op == (Op.Switch if is_loop else Op.Branch) or after is header:
        return False
    return (not is_loop or after is not merge.operands[1]) and (
        after not in flow or flow.dominates(header, after)
    )
