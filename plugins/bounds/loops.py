"""Which loops could go on for ever after a fault, and where they can be left."""

from __future__ import annotations

from collections.abc import Iterable

from spvbuild.analysis.effects import is_pure
from spvbuild.analysis.loops import Loops
from spvbuild.analysis.memory import final_uses
from spvbuild.analysis.ranges import Integers, Ranges
from spvbuild.analysis.structure import Construct
from spvbuild.ir import Block, Function, Instruction, Module, Op, StorageClass
from spvbuild.ir.model import ACCESS_CHAINS, BRANCHES, NO_TYPE
from spvbuild.ir.names import Scope
from spvbuild.ir.types import bits_of, storage_of


class LoopSurvey:
    """Follows what a bad read could change, through values and through branches."""

    def __init__(self, function: Function) -> None:
        self._loops = Loops(function)
        self._structure, self.cfg = self._loops.structure, self._loops.cfg
        self.has_barrier = False
        self.barriers_in: dict[Construct, list[Instruction]] = {}
        self._pending: list[Instruction] = []
        for block in self.cfg.order:
            for instruction in block.instructions():
                if instruction.op == Op.ControlBarrier:
                    self._add_barrier(instruction)
                elif _may_be_garbage(instruction):
                    self._pending.append(instruction)

    def endless_loops(self, module: Module) -> dict[Construct, set[Block]]:
        """Those that may hold an access and are not known to end, with their blocks."""
        blocks_in: dict[Construct, set[Block]] = {}
        ranges = Ranges(self.cfg.order[0].function, module, Integers(decides_branches=False))
        for block in self.cfg.order:
            if (inside := self._inside(block)) and any(map(_may_fault, block.instructions())):
                for loop in inside.outwards():
                    if loop.kind == "loop" and loop.header not in ranges.induction.most_turns:
                        blocks_in.setdefault(loop, set()).add(block)
        return blocks_in

    def way_out(self, loop: Construct) -> Block | None:
        """A test that every turn makes anyway, as a second exit slows a loop; or else its end."""
        latch = self.latch(loop)
        for block in self.cfg.predecessors.get(loop.merge, ()):
            is_test = block.terminator.op == Op.BranchConditional and len(block.successors()) == 2
            if is_test and latch and self.cfg.dominates(block, latch):
                return block
        return latch

    def is_settled_on_entry(self, loop: Construct) -> bool:
        """Whether nothing that the loop itself reads has a say in when it ends."""
        if loop in self.barriers_in or self._has_side_exits(loop):
            return False
        pending = [block.terminator for block in self.cfg.predecessors.get(loop.merge, ())]
        seen = set(pending)
        while pending:
            value = pending.pop()
            if value.op == Op.Phi and value.block is not loop.header:
                return False
            if value.op not in BRANCHES and _may_be_garbage(value):
                return False
            inside = (o for o in value.references() if self.cfg.dominates(loop.header, o.block))
            fresh = {o for o in inside if not isinstance(o, Block)} - seen
            pending += fresh
            seen |= fresh
        return True

    def barriers_to_vote_at(self, loop: Construct) -> list[Instruction]:
        """One that every turn passes, or else all of them."""
        barriers, latch = self.barriers_in.get(loop, []), self.latch(loop)
        always_passed = [b for b in barriers if latch and self.cfg.dominates(b.block, latch)]
        return always_passed[-1:] or barriers

    def steering(self, loops: list[Construct]) -> set[Instruction]:
        """What the branches in these loops depend on, through values and local variables."""
        inside = set(loops)
        for block in self.cfg.order:  # Outer constructs come first.
            if (construct := self._inside(block)) and construct.parent in inside:
                inside.add(construct)
        pending = [block.terminator for block in self.cfg.order if self._inside(block) in inside]
        found = set(pending)
        while pending:
            value = pending.pop()
            sources = [o for o in value.references() if not isinstance(o, Block)]
            if value.op == Op.Phi:
                sources += [way.terminator for way in value.block.predecessors()]
                sources.append(self.cfg.dominator[value.block].terminator)
            elif value.op == Op.Variable and storage_of(value) == StorageClass.Function:
                sources += [user for user, _ in final_uses(value) if user.op == Op.Store]
            pending += [source for source in sources if source not in found]
            found.update(sources)
        return found

    def latch(self, loop: Construct) -> Block | None:
        repeating = self._loops.by_header.get(loop.header)
        return repeating.latch if repeating else None

    def loops_at_risk(self, left_early: Iterable[Construct]) -> list[Construct]:
        """Those whose end depends on a read, or on what a loop that is left early has computed."""
        pending = self._pending + [use for loop in left_early for use in self._uses_after(loop)]
        seen = set(pending)
        at_risk: dict[Construct, None] = {}
        steered: set[Construct] = set()
        while pending:
            found = pending.pop()
            affected = list(found.users)
            if found.op in BRANCHES and found.block in self.cfg:
                newly = self._mark_around(found.block, steered)
                loops = [c for c in newly if c.kind == "loop" and self._has_side_exits(c)]
                ended = (self._structure.innermost(found.block, "loop"), self._inside(found.block))
                loops += [c for c in ended if c and c.kind == "loop" and c.merge in found.operands]
                for loop in (loop for loop in loops if loop not in at_risk):
                    at_risk[loop] = None
                    affected += loop.header.phis()
                affected += [phi for c in newly if c.kind != "continue" for phi in _joins(c)]
            pending += [each for each in affected if each not in seen]
            seen.update(affected)
        return list(at_risk)

    def _uses_after(self, loop: Construct) -> list[Instruction]:
        """Where the values that a loop carries round first have an effect beyond it."""
        carried, uses = loop.header.phis(), loop.merge.phis()
        seen = set(carried)
        for value in carried:
            for user in value.users:
                if user not in seen and user.block in self.cfg:
                    seen.add(user)
                    inside = self._inside(user.block)
                    (carried if inside and loop in inside.outwards() else uses).append(user)
        return uses

    def _add_barrier(self, barrier: Instruction) -> None:
        if bits_of(barrier.operands[0]) == Scope.Subgroup:  # It waits only for those that come.
            return
        self.has_barrier, inside = True, self._inside(barrier.block)
        for construct in inside.outwards() if inside else ():
            if construct.kind == "loop":
                self.barriers_in.setdefault(construct, []).append(barrier)

    def _inside(self, block: Block) -> Construct | None:
        return self._structure.opened_by.get(block) or self._structure.around[block]

    def _mark_around(self, block: Block, marked: set[Construct]) -> list[Construct]:
        construct, newly = self._inside(block), []
        while construct and construct not in marked:
            marked.add(construct)
            newly.append(construct)
            construct = construct.parent
        return newly

    def _has_side_exits(self, loop: Construct) -> bool:
        """Whether it may end elsewhere than at tests that every turn makes."""
        if (repeating := self._loops.by_header.get(loop.header)) is None:
            return True
        leaving = self.cfg.predecessors.get(loop.merge, [])
        are_always_made = all(self.cfg.dominates(block, repeating.latch) for block in leaving)
        return self._loops.has_return(repeating) or not are_always_made


def _joins(construct: Construct) -> list[Instruction]:
    header = construct.header
    continues = header.end.operands[1] if construct.kind == "loop" else header
    return construct.merge.phis() + (continues.phis() if continues is not header else [])


def _may_fault(instruction: Instruction) -> bool:
    is_control = instruction is instruction.block.merge or instruction.op in BRANCHES
    is_effect = instruction.type is NO_TYPE and not is_control
    return is_effect or _may_be_garbage(instruction)


def _may_be_garbage(instruction: Instruction) -> bool:
    op = instruction.op
    if op in (Op.Phi, Op.Variable) or instruction.type is NO_TYPE:
        return False
    if op in ACCESS_CHAINS:
        return any(bits_of(index) is None for index in instruction.operands[1:])
    return op in (Op.VectorExtractDynamic, Op.VectorInsertDynamic) or not is_pure(instruction)
