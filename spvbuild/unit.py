"""What a pass is given. It is apart from the hooks, which a pipeline pass has no need to import."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from spvbuild.artifact.conditions import Expression, all_of
from spvbuild.artifact.function import Function
from spvbuild.artifact.launch import Launch
from spvbuild.ir import Editor, Instruction, Line, Module
from spvbuild.ir.cloning import clone

if TYPE_CHECKING:
    from spvbuild.rules import Rule
    from spvbuild.transform.push_constants import PushConstantWords


class Remark(NamedTuple):
    author: str
    """The pass that made it."""
    text: str
    line: Line | None = None
    is_warning: bool = False


@dataclass(eq=False)
class Unit:
    """One module on its way through the passes."""

    module: Module
    name: str = "module"
    """The source's path from the project's root."""
    target: str = "vulkan1.1"
    rules: Sequence[Rule] = ()
    """From every plugin in use."""
    bounds: str = "raise"
    function: Function | None = None
    """The parameters of a Python kernel."""
    launch: Launch = field(default_factory=Launch)
    """The module's grid, implicit arguments and schedules, which the loader evaluates."""
    iterations: Expression | None = None
    """At most how many loop iterations an invocation makes, unless a counter wraps around.
    `bounds` sets it, where it finds a limit."""
    is_special: bool = False
    """Whether the module is only for an unusual launch, and not worth making faster."""
    is_optional: bool = False
    """Whether it is an alternative that only adds speed, which a build may drop to save space."""
    reason: str = ""
    """What `launcher.plan` says when this module runs."""
    alternatives: list[tuple[Expression, Unit]] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    label: str = ""
    """What errors call it, where that is more than `name`: a file may have many kernels."""
    running: str = ""
    """The name of the pass at work."""
    edit: Editor = field(init=False)
    """Every change to the module goes through it."""

    def __post_init__(self) -> None:
        self.edit = Editor(self.module)

    @property
    def is_python(self) -> bool:
        """Then only our loader runs it, whatever `bounds` is."""
        return self.function is not None

    def add_alternative(self, condition: Expression) -> tuple[Unit, dict[Any, Any]]:
        """A copy of the module, which runs in its place at launches where `condition` holds.

        Gives its unit, for this pass to change, and the copy of each instruction.
        """
        self.edit.settle()
        module, copies = clone(self.module)
        alternative = replace(self, module=module, is_optional=False, alternatives=[], remarks=[])
        alternative.edit.pinned = {copies[each] for each in self.edit.pinned if not each.erased}
        self.alternatives.append((condition, alternative))
        return alternative, copies

    def push(self, *values: Expression) -> PushConstantWords | None:
        """Add a 32-bit push constant for each expression, which the loader evaluates at launch.

        Gives None, and changes nothing, if there is no room for them.
        """
        from spvbuild.transform.push_constants import (
            push_words,  # A cached build has no use for it.
        )

        if pushed := push_words(len(values), self.edit):
            words = ((pushed.offset + 4 * at, value) for at, value in enumerate(values))
            self.launch = self.launch._replace(pushed=(*self.launch.pushed, *words))
        return pushed

    def versions(self) -> list[tuple[Expression, Unit]]:
        """Each alternative, and theirs, in the order that a launch tries them; then this unit."""
        return [
            *(
                (all_of(condition, further), unit)
                for condition, alternative in self.alternatives
                for further, unit in alternative.versions()
            ),
            (1, self),
        ]

    def remark(self, text: str, at: Instruction | None = None) -> None:
        """Say what the pass did, or left alone and why."""
        self.remarks.append(Remark(self.running, text, at.line if at else None))

    def warn(self, text: str, at: Instruction | None = None) -> None:
        """A remark that every build shows."""
        self.remarks.append(Remark(self.running, text, at.line if at else None, is_warning=True))
