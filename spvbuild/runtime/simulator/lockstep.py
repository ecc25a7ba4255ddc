"""Runs a batch through its nodes.

The earliest waiting node always runs next. So lanes that parted meet again as soon as they can, and
a loop ends for all before any goes on.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from spvbuild.ir.semantics import Components
from spvbuild.runtime.simulator.batch import Batch
from spvbuild.runtime.simulator.machine import Frame, Node
from spvbuild.runtime.simulator.stalls import FIRST_LOOK


class _Arrival(NamedTuple):
    positions: Components | None
    """In the frame of the node's anchor."""
    values: list[Components]


def run(nodes: Sequence[Node], batch: Batch) -> None:
    node, frame = nodes[0], Frame(batch)
    ran_in: dict[Node | None, Frame] = {}
    waiting: dict[int, list[_Arrival]] = {}
    turns: dict[Node, int] = {}
    while True:
        ran_in[node] = frame
        for step in node.steps:
            step.run(frame)
            for register in step.last_uses:
                del frame[register]
        for (target, values, _), taken in node.ways(frame):
            positions = taken.positions_in(ran_in[target.anchor])
            arrival = _Arrival(positions, [taken[register] for register in values])
            waiting.setdefault(target.rank, []).append(arrival)
        if not waiting:
            return
        before, node = node, nodes[min(waiting)]
        frame = ran_in[node.anchor]
        positions, arrived = _join(waiting.pop(node.rank), frame.count)
        if positions is not None:
            last = ran_in.get(node)  # A loop's next turn keeps what its last one gathered.
            is_same = last is not None and last.positions is positions and last.parent is frame
            frame = ran_in[node] if is_same else Frame(batch, frame, positions)
        frame.update(zip(node.parameters, arrived, strict=True))
        if node.stall:
            turn = turns[node] = turns[node] + 1 if node.rank <= before.rank else 0
            if turn >= FIRST_LOOK and turn.bit_count() == 1:
                node.stall.look(frame, turn)


def _join(arrivals: list[_Arrival], count: int) -> _Arrival:
    if len(arrivals) == 1:
        return arrivals[0]
    places: list[Any] = [arrival.positions for arrival in arrivals]
    positions = None
    if sum(map(len, places)) < count:
        present = np.zeros(count, bool)
        present[np.concatenate(places)] = True
        positions = present.nonzero()[0]
    values = []
    for parts in zip(*(arrival.values for arrival in arrivals), strict=True):
        if all(len(part) == 1 and part.tobytes() == parts[0].tobytes() for part in parts):
            values.append(parts[0])
            continue
        whole = np.empty(count, parts[0].dtype)
        for place, part in zip(places, parts, strict=True):
            whole[place] = part
        values.append(whole if positions is None else whole.take(positions))
    return _Arrival(positions, values)
