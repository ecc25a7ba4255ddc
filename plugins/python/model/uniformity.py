"""Refuses a barrier that only some invocations can reach, which would hang a device."""

from __future__ import annotations

from typing import NamedTuple

from spvbuild.analysis.memory import root_of
from spvbuild.ir import Block, Flow, Function, Instruction, Op, StorageClass
from spvbuild.ir.types import storage_of
from spvbuild_plugins.python.errors import Place, Refusal
from spvbuild_plugins.python.model.values import Number


class Meeting(NamedTuple):
    instruction: Instruction
    what: str
    of_subgroup: bool
    places: list[Place]


class Uniformity:
    def __init__(self) -> None:
        self._varying: dict[Instruction, bool] = {}
        self._meetings: list[Meeting] = []
        self.has_company = False
        """Whether any invocation counts on others being there, so that none may stop early."""

    def varies(self, value: Number, within_subgroup: bool = True) -> None:
        self._varying[value.ir] = within_subgroup

    def require(self, meeting: Meeting) -> None:
        self._meetings.append(meeting)
        self.has_company = True

    def check(self, function: Function) -> None:
        for of_subgroup in dict.fromkeys(meeting.of_subgroup for meeting in self._meetings):
            sources = [
                value for value, within in self._varying.items() if within or not of_subgroup
            ]
            parted_by = _partial_blocks(function, [value for value in sources if not value.erased])
            for instruction, what, its_scope, places in self._meetings:
                branch = None if instruction.erased else parted_by.get(instruction.block)
                if branch and its_scope == of_subgroup:
                    group = "subgroup" if of_subgroup else "workgroup"
                    raise Refusal(
                        f"the whole {group} must reach {what}, but the test at {branch.line} may"
                        " send only some of its invocations here; move it out of that `if` or"
                        " loop, and make an early `return` an `if` around the work",
                        *places,
                    )


def _partial_blocks(function: Function, pending: list[Instruction]) -> dict[Block, Instruction]:
    """Each block that only some invocations may reach, with a branch that parts them."""
    flow = Flow(function)
    after = _postdominators(flow)
    parted_by: dict[Block, Instruction] = {}
    seen = set(pending)
    while pending:
        value = pending.pop()
        affected = list(value.users)
        if value.op == Op.Store and storage_of(value.operands[0]) == StorageClass.Function:
            affected.append(root_of(value.operands[0]))
        elif value.op == Op.BranchConditional and value.block in flow:
            blocks, certain = value.block.successors(), after[value.block] - {value.block}
            for block in blocks:
                if block in certain:
                    affected += block.phis()
                    continue
                if block not in parted_by:
                    parted_by[block] = value
                    affected += block.instructions()[:-1]
                blocks += [following for following in block.successors() if following not in blocks]
        pending += [each for each in affected if each not in seen]
        seen.update(affected)
    return parted_by


def _postdominators(flow: Flow) -> dict[Block, set[Block]]:
    """The blocks that are sure to run once each has."""
    after: dict[Block, set[Block]] = {}
    has_changed = True
    while has_changed:
        has_changed = False
        for block in reversed(flow.order):
            known = [after[following] for following in block.successors() if following in after]
            if known or not block.successors():
                found = {block} | (set.intersection(*known) if known else set())
                has_changed |= found != after.get(block)
                after[block] = found
    return {block: after.get(block, {block}) for block in flow.order}
