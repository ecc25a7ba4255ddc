"""A function's loops, each as a graph with no cycle, in which an inner loop is one node."""

from __future__ import annotations

from spvbuild.analysis.structure import Structure
from spvbuild.ir import Block, Flow, Function
from spvbuild_plugins.tiling.obstacles import Obstacle


class Nest:
    """A loop goes by its header, and the function's own level by None."""

    def __init__(self, function: Function) -> None:
        self.flow = flow = Flow(function)
        structure = Structure(function)
        self.latch = {
            header: source
            for header in flow.order
            for source in flow.predecessors[header]
            if flow.dominates(header, source)
        }
        """Only of the loops that can repeat."""
        self.around: dict[Block, Block | None] = {}
        """For a header, the loop outside its own."""
        for block in flow.order:
            inner = structure.around[block]
            headers = (c.header for c in (inner.outwards() if inner else ()))
            self.around[block] = next((h for h in headers if h in self.latch), None)

    def nodes(self, loop: Block | None) -> list[Block]:
        """Each after those that lead to it."""
        return [block for block in self.flow.order if block is loop or self.around[block] is loop]

    def node_of(self, block: Block, loop: Block | None) -> Block | None:
        """What stands for it in that loop; None if it is outside."""
        node: Block | None = block
        while node is not None and node is not loop and self.around[node] is not loop:
            node = self.around[node]
        return node

    def targets(self, node: Block, loop: Block | None) -> list[Block]:
        """Where it leads in the same turn."""
        is_inner_loop = node in self.latch and node is not loop
        found: list[Block] = [node.end.operands[0]] if is_inner_loop else node.successors()
        if loop is not None and not found:
            raise Obstacle("it returns from inside a loop", node.terminator)
        if any(target not in self.flow for target in found):
            raise Obstacle("a loop has no end", node.terminator)
        found = [t for t in found if loop is None or t not in (loop, loop.end.operands[0])]
        if any(self.around[target] is not loop for target in found):
            raise Obstacle("a branch leaves its construct", node.terminator)
        return found

    def companions(self, loop: Block | None) -> dict[Block, Block]:
        """For each node that has one, an earlier node that just the same items reach.

        The ways out of the loop do not count, as all items take those together.
        """
        nodes = self.nodes(loop)
        always_after: dict[Block, set[Block]] = {}
        for node in reversed(nodes):
            ways = [always_after[target] for target in self.targets(node, loop)]
            always_after[node] = {node}.union(set.intersection(*ways) if ways else ())
        above = {node: self.node_of(self.flow.dominator[node], loop) for node in nodes[1:]}
        return {node: top for node, top in above.items() if top and node in always_after[top]}
