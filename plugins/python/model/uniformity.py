"""Refuses a barrier that only some invocations can reach, which would hang a device."""

from __future__ import annotations

from typing import NamedTuple

from spvbuild.analysis import uniformity
from spvbuild.ir import Function, Instruction
from spvbuild_plugins.python.errors import CompileError, Place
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
            live = {value: 1 for value in sources if not value.erased}
            parted_by = uniformity.Uniformity(function, live).divergent_branches()
            for instruction, what, its_scope, places in self._meetings:
                branch = None if instruction.erased else parted_by.get(instruction.block)
                if branch and its_scope == of_subgroup:
                    group = "subgroup" if of_subgroup else "workgroup"
                    raise CompileError(
                        f"the whole {group} must reach {what}, but the test at {branch.line} may"
                        " send only some of its invocations here; move it out of that `if` or"
                        " loop, and make an early `return` an `if` around the work",
                        *places,
                    )
