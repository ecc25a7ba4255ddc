"""Mesa 22.3 aborts the process when it compiles a broadcast of the first lane's computed float.

A bitcast does not help, since the driver drops it. A shuffle from that lane is right.
"""

from __future__ import annotations

from spvbuild.ir import Capability, Editor, Instruction, Op
from spvbuild.unit import Unit


def run(unit: Unit) -> None:
    for function in unit.module.bodies():
        for found in function.instructions():
            if found.op == Op.GroupNonUniformBroadcastFirst:
                _shuffle_from_first(found, unit.edit)


def _shuffle_from_first(broadcast: Instruction, edit: Editor) -> None:
    scope, value = broadcast.operands
    word, true = edit.int_type(), edit.constant(edit.bool_type(), 1)
    active = edit.insert(
        broadcast, Op.GroupNonUniformBallot, edit.vector_type(word, 4), scope, true
    )
    first = edit.insert(broadcast, Op.GroupNonUniformBallotFindLSB, word, scope, active)
    edit.set_capability(Capability.GroupNonUniformShuffle)
    edit.rewrite(broadcast, Op.GroupNonUniformShuffle, scope, value, first)
