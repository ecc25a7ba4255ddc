"""The state of a walk through a kernel: its options, its findings, and its call frames."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NamedTuple

from spvbuild.artifact.conditions import Expression
from spvbuild.ir import Block, Instruction
from spvbuild_plugins.python.errors import Location
from spvbuild_plugins.python.model.merging import RETURNED, Edge, Variables
from spvbuild_plugins.python.model.objects import HEAP
from spvbuild_plugins.python.model.types import F32, I32, Type
from spvbuild_plugins.python.model.values import Number
from spvbuild_plugins.python.syntax.sources import Code

_OURS = ("spvbuild.lang.", "spvbuild_plugins.python.library.")


class Options(NamedTuple):
    """The choices that differ among the modules of one kernel."""

    types: Mapping[Any, Any]
    """The value of each type variable."""
    kept_as_bits: Collection[Hashable] = ()
    has_breakpoints: bool = False
    python_int: Type = I32
    python_float: Type = F32
    """The types of Python's own numbers."""
    absent: frozenset[str] = frozenset()
    """The parameters that are None."""
    unread: frozenset[str] = frozenset()
    """The fields of struct parameters that the module leaves out."""
    marks_derivatives: bool = False
    """Whether a function that has a derivative of its own is given it, for `gradients`."""


@dataclass
class Findings:
    """What a walk finds out, from which the options of further walks follow."""

    need_bits: set[Hashable] = field(default_factory=set)
    """The arrays with a float atomic that no device has."""
    float_adds: dict[tuple[str, Hashable], None] = field(default_factory=dict)
    """The feature that each float atomic add needs, with the key of its array."""
    has_breakpoints: bool = False
    sizes: dict[tuple[str, Expression, int], None] = field(default_factory=dict)
    fields_read: set[tuple[type, str]] = field(default_factory=set)
    """Each class and field that was read, as a launch passes no other field of a struct."""
    matrices: dict[str, None] = field(default_factory=dict)


@dataclass
class Loop:
    """A loop that is being walked: its merge block, its continue target, and the edges to them."""

    after: Block
    continue_target: Block
    breaks: list[Edge] = field(default_factory=list)
    continues: list[Edge] = field(default_factory=list)
    has_end: bool = False
    """Whether its test can fail. That edge is then the first of `breaks`."""


class Frame:
    """One inlined call: the function, its variables, and the node that is being walked."""

    def __init__(self, function: FunctionType, code: Code, caller: Frame | None) -> None:
        self.function, self.code, self.caller = function, code, caller
        self.is_library = str(function.__module__).startswith(_OURS)
        """Whether the function is the library's, whose lines and errors count as its caller's."""
        self.variables: Variables = {
            RETURNED: False,
            HEAP: caller.variables[HEAP] if caller else {},
        }
        self.declared: dict[str, Number] = {}
        """A stand-in for each variable that an annotation gave a type."""
        self.narrowed: set[str] = set()
        """The variables whose literal went into 8- or 16-bit arithmetic, in this statement."""
        self.ever_narrowed: set[str] = set()
        """The same, for all statements so far."""
        self.narrowed_arguments: list[Any] = []
        """The literals that went into such arithmetic in the latest call."""
        self.made_from: dict[Instruction, set[str]] = {}
        """For each narrow value that was assigned, its statement's `narrowed`."""
        self.loops: list[Loop] = []
        self.enclosing: Frame | None = None
        """For an inner function, the frame that defined it."""
        self.cells: dict[str, Any] = {}
        """For each variable that an inner function assigns, the object in the heap that has it."""
        self.has_returned = False
        self.depth: int = caller.depth + 1 if caller else 0
        self.types_around: Mapping[str, Any] = {}
        self.node: Any = code.tree

    def location(self) -> Location:
        """The location of the node that is being walked."""
        return Location(self.code.file, self.code.lines, self.code.tree.name, self.node)
