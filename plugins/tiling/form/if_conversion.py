"""Turns a function's branches into masks, and the phis at their merges into selects."""

from __future__ import annotations

from functools import partial, reduce

from spvbuild.analysis import loops as cfg
from spvbuild.analysis.predicates import literals_of
from spvbuild.ir import Block, Instruction, Op
from spvbuild.ir.model import incoming
from spvbuild.ir.names import LoopControl
from spvbuild_plugins.tiling.form.counted_loops import Counted
from spvbuild_plugins.tiling.form.kernel import Carried, Exit, Loop, Mask, MaskedBlock
from spvbuild_plugins.tiling.form.legality import CONTROL, Unschedulable
from spvbuild_plugins.tiling.form.scratch import Scratch


class IfConversion:
    """Builds the loop nest. Each loop's body is an acyclic graph, with an inner loop as a node."""

    def __init__(self, scratch: Scratch, loops: cfg.Loops, counted: Counted) -> None:
        self._scratch, self._edit = scratch, scratch.edit
        self._loops, self._cfg, self._counted = loops, loops.cfg, counted
        self._merges = {loop.merge for loop in loops}
        self.top = Loop(None, ())
        self._placed: set[Instruction] = set()
        self._block, self._made = scratch.function.entry, list[Instruction]()
        """The current block, and the instructions made for it that are not in the nest yet."""
        self._fill(self.top, None)

    def _fill(self, loop: Loop, source: cfg.Loop | None) -> None:
        nodes = [block for block in self._cfg.order if self._node_of(block, source) is block]
        targets = {node: self._targets(node, source) for node in nodes}
        post_dominators: dict[Block, set[Block]] = {}
        for node in reversed(nodes):
            edges = [post_dominators[target] for target in targets[node]]
            post_dominators[node] = {node}.union(set.intersection(*edges) if edges else ())
        masks: dict[Block, Mask] = {}
        arrivals: dict[Block, dict[Block, Mask]] = {nodes[0]: {}}
        for node in filter(arrivals.__contains__, nodes):
            above = self._node_of(self._cfg.dominator[node], source) if arrivals[node] else None
            shared = masks[above] if above else ()
            edges_in = {edge: mask[len(shared) :] for edge, mask in arrivals[node].items()}
            self._block, self._made = node, []
            is_unconditional = above is None or node in post_dominators[above]
            mask = masks[node] = shared if is_unconditional else shared + self._either(edges_in)
            inner = self._loops.by_header.get(node) if above else None
            if inner is None and above and node not in self._merges:
                for phi in node.phis():
                    self._select(phi, edges_in)
            self._add(loop, self._made, shared)
            if inner:
                self._inner_loop(inner, Loop(loop, mask))
                arrivals.setdefault(inner.merge, {})[node] = mask
                continue
            insts = [i for i in node.instructions() if i.op not in CONTROL and i.op != Op.Phi]
            self._made = []
            tests = {target: self._test(node, target) for target in node.successors()}
            self._add(loop, [i for i in insts if i not in self._placed] + self._made, mask)
            for target, test in tests.items():
                if target in targets[node]:
                    arrivals.setdefault(target, {})[node] = mask + test * (len(targets[node]) > 1)
                elif source and target is not source.header:
                    self._exit(loop, source, node, target, mask + test)

    def _node_of(self, block: Block, loop: cfg.Loop | None) -> Block | None:
        """The node that stands for a block in that loop's body; None if it is outside the loop."""
        node, inner = block, self._loops.innermost[block]
        while inner is not loop:
            if inner is None:
                return None
            node, inner = inner.header, inner.parent
        return node

    def _targets(self, node: Block, loop: cfg.Loop | None) -> list[Block]:
        """The successors of a node within the same iteration."""
        inner = self._loops.by_header.get(node)
        found = [inner.merge] if inner and inner is not loop else node.successors()
        if loop is not None and not found:
            raise Unschedulable("it returns from inside a loop", node.terminator)
        if loop is not None and (inner is None or inner is loop):
            staying = (t for t in found if cfg.skip_empty_blocks(t, loop.merge) is not loop.merge)
            found = [target for target in staying if target is not loop.header]
        if any(self._node_of(target, loop) is not target for target in found):
            raise Unschedulable("a branch leaves its construct", node.terminator)
        return found

    def _inner_loop(self, source: cfg.Loop, loop: Loop) -> None:
        assert loop.parent is not None
        if len(self._cfg.predecessors[source.header]) != 2:
            raise Unschedulable("a loop is entered from several places", source.header.end)
        loop.counter, loop.trips = self._counted.get(source.header, (None, None))
        loop.control = source.header.end.operands[2] & (LoopControl.Unroll | LoopControl.DontUnroll)
        loop.results = source.merge.phis()
        loop.parent.body.append(loop)
        self._fill(loop, source)
        carried = (Carried(*each) for each in self._loops.carried(source))
        loop.carried = [each for each in carried if each.phi is not loop.counter]

    def _exit(self, loop: Loop, source: cfg.Loop, last: Block, target: Block, mask: Mask) -> None:
        while target is not source.merge:
            last, (target,) = target, target.successors()
        values = [next(v for v, edge in incoming(phi) if edge is last) for phi in loop.results]
        if loop.counter:
            loop.final_values = values
        else:
            loop.body.append(Exit(mask, values))

    def _add(self, loop: Loop, insts: list[Instruction], mask: Mask) -> None:
        self._placed.update(insts)
        last = loop.body[-1] if loop.body else None
        if isinstance(last, MaskedBlock) and last.mask == mask:
            last.insts += insts
        elif insts:
            loop.body.append(MaskedBlock([*insts], mask))

    def _test(self, block: Block, target: Block) -> Mask:
        """The mask under which the block branches to the target."""
        branch = block.terminator
        if not block.successors()[1:]:
            return ()
        if branch.op == Op.BranchConditional:
            return literals_of(branch.operands[0], branch.operands[1] is target)
        value, is_default = branch.operands[0], branch.operands[1] is target
        matches = [
            self._logic(Op.IEqual, value, self._edit.constant(value.type, bits))
            for bits, edge in zip(branch.operands[2::2], branch.operands[3::2], strict=True)
            if (edge is target) != is_default
        ]
        return ((reduce(partial(self._logic, Op.LogicalOr), matches), not is_default),)

    def _either(self, edges: dict[Block, Mask]) -> Mask:
        first, *others = edges.values()
        if not others:
            return first
        tests = map(self._value_of, edges.values())
        return ((reduce(partial(self._logic, Op.LogicalOr), tests), True),)

    def _value_of(self, mask: Mask) -> Instruction:
        """A mask as a bool, by selects: a literal may be undefined where an earlier one fails."""
        found, false = self._scratch.truth(True), self._scratch.truth(False)
        for at, (test, outcome) in enumerate(reversed(mask)):
            arms = (found, false) if outcome else (false, found)
            found = test if at == 0 and outcome else self._logic(Op.Select, test, *arms)
        return found

    def _select(self, phi: Instruction, edges: dict[Block, Mask]) -> None:
        values = {edge: value for value, edge in incoming(phi)}
        *others, last = sorted(edges, key=lambda edge: len(edges[edge]))
        chosen, op, operands = values[last], Op.CopyObject, [values[last]]
        for at, edge in enumerate(others):
            if at:
                chosen = self._new(op, phi.type, *operands)
            (test, outcome), *more = edges[edge] or [(self._scratch.truth(True), True)]
            if more:
                test, outcome = self._value_of(edges[edge]), True
            op, operands = Op.Select, [test, *(values[edge], chosen)[:: 1 if outcome else -1]]
        self._edit.rewrite(phi, op, *operands)
        self._made.append(phi)

    def _logic(self, op: int, *operands: Instruction) -> Instruction:
        return self._new(op, self._edit.bool_type(), *operands)

    def _new(self, op: int, type: Instruction, *operands: Instruction) -> Instruction:
        self._made.append(self._edit.insert(self._block.end, op, type, *operands))
        return self._made[-1]
