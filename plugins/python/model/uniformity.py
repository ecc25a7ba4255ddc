"""Rejects a barrier under divergent control flow, which would hang a device."""

from __future__ import annotations

from typing import NamedTuple

from spvbuild.analysis import uniformity
from spvbuild.ir import Function, Instruction
from spvbuild_plugins.python.errors import CompileError, Location
from spvbuild_plugins.python.model.values import Number


class ConvergentOperation(NamedTuple):
    """An instruction that a whole workgroup or subgroup must reach together."""

    instruction: Instruction
    what: str
    of_subgroup: bool
    locations: list[Location]


class Uniformity:
    """Collects the sources of divergence, and the operations that need convergence."""

    def __init__(self) -> None:
        self._varying: dict[Instruction, bool] = {}
        self._operations: list[ConvergentOperation] = []
        self._scalars: list[tuple[Instruction, list[Location]]] = []
        self.needs_all_invocations = False
        """Whether any invocation counts on others being there, so that none may stop early."""

    def varies(self, value: Number, within_subgroup: bool = True) -> None:
        """Notes a value that may differ between invocations."""
        self._varying[value.ir] = within_subgroup

    def require(self, operation: ConvergentOperation) -> None:
        """Notes an operation that must be in uniform control flow."""
        self._operations.append(operation)
        self.needs_all_invocations = True

    def require_same(self, value: Number, locations: list[Location]) -> None:
        """Notes a matrix operation's scalar, on which the lanes of a subgroup must agree."""
        self._scalars.append((value.ir, locations))

    def check(self, function: Function) -> None:
        """Raises if a divergent branch controls one of those operations."""
        for of_subgroup in dict.fromkeys(operation.of_subgroup for operation in self._operations):
            sources = [
                value for value, within in self._varying.items() if within or not of_subgroup
            ]
            live = {value: 1 for value in sources if not value.erased}
            analysis = uniformity.Uniformity(function, live)
            divergent = analysis.divergent_branches()
            for value, locations in self._scalars if of_subgroup else ():
                if analysis.of(value):
                    raise CompileError(
                        "this scalar may differ between the lanes that hold the matrix;"
                        " make it the same in all, as spv.subgroup_first does",
                        *locations,
                    )
            for instruction, what, its_scope, locations in self._operations:
                branch = None if instruction.erased else divergent.get(instruction.block)
                if branch and its_scope == of_subgroup:
                    group = "subgroup" if of_subgroup else "workgroup"
                    raise CompileError(
                        f"the whole {group} must reach {what}, but the branch at {branch.line} may"
                        " send only some of its invocations here; move it out of that `if` or"
                        " loop, and make an early `return` an `if` around the work",
                        *locations,
                    )
