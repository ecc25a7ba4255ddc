"""Mesa 22.3 aborts the process when it compiles a broadcast of the first lane's computed float.

A bitcast does not help, since the driver drops it. A shuffle from that lane is right.
"""

from __future__ import annotations

from spvbuild.ir import Capability, Op
from spvbuild.unit import Unit
from spvbuild_plugins.workarounds.emitter import Emitter, find_all


def run(unit: Unit) -> None:
    """Replaces each `OpGroupNonUniformBroadcastFirst` by a shuffle from the first active lane."""
    edit = unit.edit
    for broadcast in find_all(unit.module, Op.GroupNonUniformBroadcastFirst):
        emit, (scope, value), u32 = Emitter(broadcast, edit), broadcast.operands, edit.int_type()
        true = edit.constant(edit.bool_type(), 1)
        active = emit(Op.GroupNonUniformBallot, edit.vector_type(u32, 4), scope, true)
        first = emit(Op.GroupNonUniformBallotFindLSB, u32, scope, active)
        edit.set_capability(Capability.GroupNonUniformShuffle)
        edit.rewrite(broadcast, Op.GroupNonUniformShuffle, scope, value, first)
