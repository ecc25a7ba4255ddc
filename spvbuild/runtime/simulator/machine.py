"""A graph of steps, each of which works for many invocations at once.

Each invocation is a lane. A register holds one scalar for each lane in a frame, or a single one if
they all agree. Where lanes part, each way gets a frame of only its own lanes, so no step needs a
mask and no work is done for an idle lane.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spvbuild.ir import Instruction
from spvbuild.ir.semantics import Components

if TYPE_CHECKING:
    from spvbuild.runtime.simulator.batch import Batch
    from spvbuild.runtime.simulator.stalls import Stall

DType = np.dtype[Any]
BOOL, INDEX, U32, F32 = map(np.dtype, ("?", "intp", "u4", "f4"))
MAX_LANES = 1 << 18
"""Enough to hide Python's cost for a step. More gain nothing."""
_NUMBERS = np.arange(MAX_LANES)


def numbers(count: int) -> Components:
    return _NUMBERS[:count]


@dataclass(eq=False, slots=True)
class Register:
    dtype: DType
    """Integers are unsigned: signedness comes from each operation."""
    source: Callable[[Batch], Components] | None = None
    """Gives it when it is first read, if no step does."""
    known: Components | None = None
    """A constant's one value."""


def constant(dtype: DType, value: Any) -> Register:
    known = np.array(value, dtype).reshape(1)
    return Register(dtype, lambda _: known, known)


class Frame(dict[Register, Components]):
    """Some lanes, and their registers. What it lacks, it gathers from its parent."""

    __slots__ = ("_last_run", "batch", "count", "parent", "positions")

    def __init__(
        self, batch: Batch, parent: Frame | None = None, positions: Components | None = None
    ) -> None:
        self.batch, self.parent, self.positions = batch, parent, positions
        self.count = batch.lanes if positions is None else len(positions)
        self._last_run: Components | None = None

    def __missing__(self, register: Register) -> Components:
        path = [self]
        while register not in path[-1] and path[-1].parent is not None:
            path.append(path[-1].parent)
        holder = path.pop()
        if (value := holder.get(register)) is None:
            assert register.source is not None
            value = holder[register] = register.source(self.batch)
        for frame in reversed(path):
            value = frame[register] = frame.narrow(value)
        return value

    def narrow(self, value: Components) -> Components:
        """These lanes' part of a value of the parent's."""
        assert self.positions is not None
        if len(value) == 1 or self.positions.item(-1) == self.count - 1:
            return value[: self.count]
        return value.take(self.positions)

    def each(self, value: Components) -> Components:
        """One element for each lane, even if they agree."""
        return value if len(value) == self.count else value.repeat(self.count)

    def is_run(self, values: Components) -> bool:
        """Whether each is one more than the last. One index often serves several arrays."""
        if values is not self._last_run:
            if values.item(-1) - values.item(0) != len(values) - 1:
                return False
            if np.count_nonzero(values[1:] <= values[:-1]):
                return False
            self._last_run = values
        return True

    def only(self, mask: Components) -> Frame | None:
        """The lanes where `mask` holds."""
        taken = int(np.count_nonzero(mask))
        if taken == len(mask):
            return self
        if not taken:
            return None
        is_prefix = mask[taken - 1] and mask[:taken].all()  # As at the end of a grid.
        return Frame(self.batch, self, numbers(taken) if is_prefix else mask.nonzero()[0])

    def positions_in(self, ancestor: Frame) -> Components | None:
        """None for all of its lanes."""
        frame, positions = self, None
        while frame is not ancestor:
            assert frame.parent is not None and frame.positions is not None
            positions = frame.positions if positions is None else frame.positions.take(positions)
            frame = frame.parent
        return positions


@dataclass(eq=False)
class Step:
    origin: Instruction
    inputs: Sequence[Register]
    outputs: Sequence[Register]
    last_uses: list[Register] = field(default_factory=list, init=False)
    """Dropped after it, so that the next result reuses memory that is in the cache."""

    def run(self, frame: Frame) -> None:
        raise NotImplementedError


@dataclass(eq=False)
class Compute(Step):
    """A function of its inputs alone."""

    function: Callable[..., Any]
    """Gives a tuple if there are several outputs."""
    is_defined: Callable[..., Any] | None = None
    """From the inputs, the lanes in which Vulkan gives the outputs a value."""

    def run(self, frame: Frame) -> None:
        results = self.function(*map(frame.__getitem__, self.inputs))
        if len(self.outputs) == 1:
            frame[self.outputs[0]] = results
        else:
            frame.update(zip(self.outputs, results, strict=True))


@dataclass(eq=False)
class Action(Step):
    """Anything else, given the frame."""

    action: Callable[[Frame], None]

    def run(self, frame: Frame) -> None:
        self.action(frame)


class Edge(NamedTuple):
    target: Node
    values: list[Register]
    """One for each of the target's parameters."""
    cases: Any = ()
    """The selector's values that take it. The last edge takes all others."""


@dataclass(eq=False)
class Node:
    """Steps that the same lanes take. Without edges, those lanes are done."""

    rank: int = 0
    """Its place in reading order."""
    anchor: Node | None = None
    """A dominator. Its frame has every register that is read here, except the parameters."""
    parameters: list[Register] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    selector: Register | None = None
    edges: list[Edge] = field(default_factory=list)
    branch: Instruction | None = None
    stall: Stall | None = None
    """If it starts a loop."""

    def ways(self, frame: Frame) -> Iterator[tuple[Edge, Frame]]:
        if self.selector is None:
            yield from ((edge, frame) for edge in self.edges)
            return
        selector = frame[self.selector]
        if self.selector.dtype.kind == "b":
            if len(selector) == 1:
                yield self.edges[not selector.item()], frame
                return
            masks = [selector]
        else:
            masks = [np.isin(selector, edge.cases) for edge in self.edges[:-1]]
        for edge, mask in zip(self.edges, masks, strict=False):
            if (taken := frame.only(mask)) is not None:
                yield edge, taken
                if taken is frame:
                    return
        if (rest := frame.only(~(np.any(masks, 0) if masks[1:] else masks[0]))) is not None:
            yield self.edges[-1], rest
