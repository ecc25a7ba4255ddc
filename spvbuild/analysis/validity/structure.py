"""Control flow is structured: each branch stays in its construct, or leaves it by a known way."""

from __future__ import annotations

from collections import Counter
from functools import cache

from spvbuild.analysis.structure import Construct, Structure
from spvbuild.analysis.validity.subject import Faults
from spvbuild.ir import Block, ControlFlowGraph, Function, Instruction, Module, Op
from spvbuild.ir.cfg import structured_order
from spvbuild.ir.grammar import ENUM_VALUES
from spvbuild.ir.model import BRANCHES
from spvbuild.ir.verifier import verify_shape

DEEPEST_CONSTRUCT = 1023
MOST_CASES = 16_383
"""These are the specification's own limits."""
_LOOP = ENUM_VALUES["LoopControl"]
_ITERATION_MULTIPLE = _LOOP["IterationMultiple"]
_EARLIER_HINTS = _LOOP["DependencyLength"] | _LOOP["MinIterations"] | _LOOP["MaxIterations"]


def faults(module: Module) -> Faults:
    for function in module.functions:
        if not function.blocks:
            yield function, "has no body"
        for block in function.blocks:
            verify_shape(block)
            is_choice = block.terminator.op == Op.BranchConditional
            if is_choice and module.version >= (1, 6) and not block.successors()[1:]:
                yield block.terminator, "has the same block for true and for false"
        yield from _function_faults(function)


def _function_faults(function: Function) -> Faults:
    structure, exits_of, continuing = Structure(function), cache(_exits), cache(_continuing)
    depths: dict[Construct | None, int] = {None: 0}
    back_edges: Counter[Block] = Counter()
    order = {block: at for at, block in enumerate(structured_order(function))}
    merges = {construct.merge for construct in structure.opened_by.values()}
    for block in order:
        inside = structure.opened_by.get(block) or structure.around[block]
        if inside and inside not in depths:
            depths[inside] = depths.get(inside.parent, 0) + 1
            if depths[inside] > DEEPEST_CONSTRUCT:
                yield block.terminator, f"is nested more than {DEEPEST_CONSTRUCT} deep"
        if (merge := block.merge) and not _is_sound(block, merge, structure, order):
            yield merge, "does not suit its branch or its merge block"
        onward = [target for target in block.successors() if target not in exits_of(inside)]
        if any(target in merges or structure.around[target] is not inside for target in onward):
            yield block.terminator, "leaves its construct by no merge or continue"
        if (onward[1:] or block.terminator.op == Op.Switch) and not merge:
            yield block.terminator, "has no merge instruction before it"
        for target in block.successors():
            if order[target] <= order[block]:
                back_edges[target] += 1
                if not _ends_loop(block, target, structure):
                    yield block.terminator, "branches back from other than the end of its loop"
        if (loop := continuing(inside)) and not _goes_on(block, loop):
            yield block.terminator, "leaves a loop's continue part before its end"
    for block in function.blocks:
        if block in order and block.is_loop_header and back_edges[block] != 1:
            yield block.end, "needs exactly one branch back to it"
    switches = [block for block in order if block.terminator.op == Op.Switch]
    cfg = ControlFlowGraph(function) if switches else None
    for block in switches:
        if cfg and block in cfg:
            yield from _switch_faults(block.terminator, cfg, structure)


def _exits(inside: Construct | None) -> set[Block]:
    """Its own merge, the nearest switch's, and the nearest loop's ways out."""
    found, in_switch = {inside.merge} if inside else set(), False
    for construct in inside.outwards() if inside else ():
        if construct.kind == "loop":
            return {*found, construct.merge, construct.header.end.operands[1]}
        if construct.kind == "switch" and not in_switch:
            found.add(construct.merge)
            in_switch = True
    return found


def _is_sound(
    header: Block, merge: Instruction, structure: Structure, order: dict[Block, int]
) -> bool:
    after = merge.operands[0]
    if order[after] <= order[header] or structure.around[after] is not structure.around[header]:
        return False
    if merge.op == Op.SelectionMerge:
        return header.terminator.op != Op.Branch
    step, control, *hints = merge.operands[1:]
    if control & _ITERATION_MULTIPLE and not hints[(control & _EARLIER_HINTS).bit_count()]:
        return False
    part = structure.around[step]
    is_its_own = step is header or (part and part.kind == "continue" and part.header is header)
    return header.terminator.op != Op.Switch and bool(is_its_own)


def _ends_loop(block: Block, header: Block, structure: Structure) -> bool:
    if not header.is_loop_header:
        return False
    step = header.end.operands[1]
    return block is header if step is header else structure.around[block] is structure.around[step]


def _continuing(inside: Construct | None) -> Block | None:
    """The header of the nearest loop in whose continue part this is."""
    around = inside.outwards() if inside else ()
    return next((each.header for each in around if each.kind == "continue"), None)


def _goes_on(block: Block, loop: Block) -> bool:
    """Only the block that branches back may leave the loop as well."""
    targets = block.successors()
    is_leaving = loop.end.operands[0] in targets
    return block.terminator.op in BRANCHES and (loop in targets or not is_leaving)


def _switch_faults(switch: Instruction, cfg: ControlFlowGraph, structure: Structure) -> Faults:
    """A case may fall through only to the one that is listed after it."""
    header, (_, default, *pairs) = switch.block, switch.operands
    if len(pairs) > 2 * MOST_CASES:
        yield switch, f"has more than {MOST_CASES} cases"
    if len(set(pairs[::2])) < len(pairs[::2]):
        yield switch, "has two cases for one value"
    construct = structure.opened_by[header]
    cases = {case for case in header.successors() if structure.around[case] is construct}
    if any(case not in cases and case is not construct.merge for case in header.successors()):
        yield switch, "has a case outside it"
    falls_to: dict[Block, Block] = {}
    for case in header.successors():
        for source in cfg.predecessors[case] if case in cases else ():
            if source is not header and not cfg.dominates(case, source):
                while source not in cases and source is not header:
                    source = cfg.dominator[source]
                if falls_to.setdefault(source, case) is not case:
                    yield switch, "has a case that falls through to two others"
    if any(b not in cases and structure.around[b] is construct for b in cfg.children[header]):
        yield switch, "has a block that two of its cases share"
    if len(set(falls_to.values())) < len(falls_to):
        yield switch, "has two cases that fall through to one"
    listed = list(dict.fromkeys(pairs[1::2]))
    is_only_default = default not in listed
    for case, following in zip(listed, [*listed[1:], None], strict=False):
        target = falls_to.get(case)
        if target and target is default and is_only_default:
            target = falls_to.get(target)
        if target is not None and target is not following:
            yield switch, "has a case that falls through to other than the next"
