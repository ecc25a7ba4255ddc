"""Finds loops that other workgroups' writes can keep going, such as a lock or a retry.

In lockstep such a loop would hold up the very workgroup that it waits for, or take a turn for each
lane that contends. So its kernel's workgroups run one after another instead.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from spvbuild.analysis.memory import resource_type
from spvbuild.ir import Decoration
from spvbuild.runtime.simulator.machine import Node, Register, Step
from spvbuild.runtime.simulator.memory import Access


def may_wait(loop: Sequence[Node]) -> bool:
    ways_in = Counter(edge.target for node in loop for edge in node.edges)
    heard: set[Register | Node | None] = set()
    """The registers that depend on what others wrote, and the nodes that only then run."""
    count = -1
    while count < len(heard):
        count = len(heard)
        for node in loop:
            if node.anchor in heard:
                heard.add(node)
            for step in node.steps:
                if _listens(step) or not heard.isdisjoint(step.inputs):
                    heard.update(step.outputs)
            is_steered = node in heard or node.selector in heard
            if is_steered and not node.edges:  # It returns.
                return True
            for target, values, _ in node.edges:
                if is_steered and target.rank > loop[-1].rank:
                    return True
                if is_steered and ways_in[target] == 1:
                    heard.add(target)
                pairs = zip(target.parameters, values, strict=True)
                heard.update(taker for taker, value in pairs if is_steered or value in heard)
    return False


def _listens(step: Step) -> bool:
    if not isinstance(step, Access) or step.place.region.kind != "bound":
        return False
    variable = step.place.variable
    decorations = variable.decorations + resource_type(variable).decorations
    return step.is_atomic or any(found.kind == Decoration.Coherent for found in decorations)
