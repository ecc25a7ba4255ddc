"""Works out how long each register lives, and so how many lanes fit in one batch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from spvbuild.runtime.simulator.machine import INDEX, Node, Register, Step


def schedule(nodes: Sequence[Node]) -> int:
    """Readies nodes whose anchors are their nearest dominators. Gives the bytes for one lane."""
    last_node = {register: node.rank for node in nodes for register in _reads(node)}
    _carry_out_of_loops(nodes, last_node)
    readers: dict[Register, set[Node]] = defaultdict(set)
    for node in nodes:
        for register in _reads(node):
            readers[register].add(node)
    kept, most_passing = 0, 0
    for node in nodes:
        passing = {r for r in _writes(node) if readers[r] <= {node}} - {*_read_by_branch(node)}
        kept += sum(r.dtype.itemsize for r in _writes(node) if r not in passing)
        # Its frame may gather its own copy of what it reads, through an index for each lane.
        gathered = {r for r in _reads(node) if r.known is None}.difference(_writes(node))
        kept += INDEX.itemsize + sum(r.dtype.itemsize for r in gathered)
        most_passing = max(most_passing, _drop_after_last_use(node, passing))
    return kept + most_passing


def loops_of(nodes: Sequence[Node]) -> list[Sequence[Node]]:
    """The nodes of each loop, an outer one before those in it."""
    ends = {e.target.rank: n.rank for n in nodes for e in n.edges if e.target.rank <= n.rank}
    return [nodes[first : last + 1] for first, last in sorted(ends.items())]


def _carry_out_of_loops(nodes: Sequence[Node], last_node: dict[Register, int]) -> None:
    """Lanes leave a loop at different turns, so each takes its own last values along."""
    loop_end = {node: loop[-1].rank for loop in loops_of(nodes) for node in loop}
    entering = defaultdict(list)
    for node in nodes:
        for edge in node.edges:
            entering[edge.target].append(edge)
    for node in nodes:
        while node.anchor is not None and loop_end.get(node.anchor, node.rank) < node.rank:
            carried = [r for r in _writes(node.anchor) if last_node.get(r, 0) >= node.rank]
            node.parameters += carried
            for edge in entering[node]:
                edge.values.extend(carried)
            node.anchor = node.anchor.anchor


def _drop_after_last_use(node: Node, passing: set[Register]) -> int:
    """Gives the most bytes that these registers hold at once."""
    last: dict[Register, Step] = {
        r: step for step in node.steps for r in (*step.inputs, *step.outputs) if r in passing
    }
    for register, step in last.items():
        step.last_uses.append(register)
    most = held = sum(r.dtype.itemsize for r in node.parameters if r in passing)
    for step in node.steps:
        held += sum(r.dtype.itemsize for r in step.outputs if r in passing)
        most = max(most, held)
        held -= sum(r.dtype.itemsize for r in step.last_uses)
    return most


def _writes(node: Node) -> list[Register]:
    return [*node.parameters, *(register for step in node.steps for register in step.outputs)]


def _reads(node: Node) -> list[Register]:
    return [*(register for step in node.steps for register in step.inputs), *_read_by_branch(node)]


def _read_by_branch(node: Node) -> list[Register]:
    carried = [register for edge in node.edges for register in edge.values]
    return carried if node.selector is None else [node.selector, *carried]
