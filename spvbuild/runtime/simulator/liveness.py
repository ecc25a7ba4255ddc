"""Liveness analysis of registers, which decides how many lanes fit in one batch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from spvbuild.runtime.simulator.loops import loops_of
from spvbuild.runtime.simulator.machine import INDEX, Node, Register, Step


def plan_registers(nodes: Sequence[Node]) -> int:
    """Marks last uses, passes values out of loops, and returns the bytes that one lane needs.

    On entry, each node's `dominator` must be its immediate dominator.
    """
    last_node = {register: node.rank for node in nodes for register in _reads(node)}
    _carry_out_of_loops(nodes, last_node)
    readers: dict[Register, set[Node]] = defaultdict(set)
    for node in nodes:
        for register in _reads(node):
            readers[register].add(node)
    persistent, peak = 0, 0
    for node in nodes:
        temporaries = {r for r in _writes(node) if readers[r] <= {node}} - {*_read_by_branch(node)}
        persistent += sum(r.dtype.itemsize for r in _writes(node) if r not in temporaries)
        # Its frame may gather its own copy of what it reads, through an index for each lane.
        gathered = {r for r in _reads(node) if r.known is None}.difference(_writes(node))
        persistent += INDEX.itemsize + sum(r.dtype.itemsize for r in gathered)
        peak = max(peak, _drop_after_last_use(node, temporaries))
    return persistent + peak


def _carry_out_of_loops(nodes: Sequence[Node], last_node: dict[Register, int]) -> None:
    """Lanes leave a loop in different iterations, so each carries its last values out."""
    loop_end = {node: loop[-1].rank for loop in loops_of(nodes) for node in loop}
    entering = defaultdict(list)
    for node in nodes:
        for edge in node.edges:
            entering[edge.target].append(edge)
    for node in nodes:
        while node.dominator is not None and loop_end.get(node.dominator, node.rank) < node.rank:
            carried = [r for r in _writes(node.dominator) if last_node.get(r, 0) >= node.rank]
            node.parameters += carried
            for edge in entering[node]:
                edge.values.extend(carried)
            node.dominator = node.dominator.dominator


def _drop_after_last_use(node: Node, temporaries: set[Register]) -> int:
    """Sets each step's `last_uses`, and returns the peak size of the live temporaries."""
    last: dict[Register, Step] = {
        r: step for step in node.steps for r in (*step.inputs, *step.outputs) if r in temporaries
    }
    for register, step in last.items():
        step.last_uses.append(register)
    peak = live = sum(r.dtype.itemsize for r in node.parameters if r in temporaries)
    for step in node.steps:
        live += sum(r.dtype.itemsize for r in step.outputs if r in temporaries)
        peak = max(peak, live)
        live -= sum(r.dtype.itemsize for r in step.last_uses)
    return peak


def _writes(node: Node) -> list[Register]:
    return [*node.parameters, *(register for step in node.steps for register in step.outputs)]


def _reads(node: Node) -> list[Register]:
    return [*(register for step in node.steps for register in step.inputs), *_read_by_branch(node)]


def _read_by_branch(node: Node) -> list[Register]:
    carried = [register for edge in node.edges for register in edge.values]
    return carried if node.selector is None else [node.selector, *carried]
