"""Checks SPIR-V that no compiler of ours has just made, since some drivers crash on a bad module.

`ir.verify` holds what the passes rely on. This adds the commonest of the other rules; it is no
complete validator, as spirv-val is.
"""

from __future__ import annotations

from spvbuild import ir
from spvbuild.analysis.validity import (
    declarations,
    decorations,
    operations,
    requirements,
    structure,
)
from spvbuild.errors import InvalidModule
from spvbuild.ir.collector import collector_paused


@collector_paused()
def validate(module: ir.Module, name: str) -> None:
    ir.verify(module, name)
    for part in (requirements, declarations, decorations, operations, structure):
        for instruction, problem in part.faults(module):
            raise InvalidModule(f"{name}: {repr(instruction)[1:-1]} {problem}")
