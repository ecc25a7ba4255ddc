"""Checks SPIR-V that no compiler of ours has just made, since some drivers crash on a bad module.

`ir.verify` holds what the passes rely on. This adds the other rules that spirv-val has for compute
shaders, a module to a topic. Rules that only other stages or vendors' extensions have are left out.
"""

from __future__ import annotations

from spvbuild import ir
from spvbuild.analysis.validity import (
    buffers,
    built_ins,
    composites,
    decorations,
    entry_points,
    images,
    narrow,
    operations,
    ordering,
    pointers,
    requirements,
    structure,
    types,
    variables,
)
from spvbuild.analysis.validity.subject import Faults, Subject
from spvbuild.ir.collector import collector_paused
from spvbuild.ir.model import Places
from spvbuild.ir.verifier import Fault, blamed_on

_DECLARATIONS = (requirements, types, decorations, variables, built_ins, buffers)
_CODE = (operations, pointers, composites, narrow, images, ordering, entry_points)


@collector_paused()
def validate(module: ir.Module, name: str, places: Places | None = None) -> None:
    """Raise `InvalidModule`, starting with `name`, at the first rule that the module breaks."""
    with blamed_on(name, places):
        # First, as `ir.verify` finds dominators, which takes quadratic time in tangled code.
        _raise_first(structure.faults(module))
    ir.verify(module, name, places)
    subject = Subject(module)
    with blamed_on(name, places):
        for topic in (*_DECLARATIONS, *_CODE):
            _raise_first(topic.faults(subject))


def _raise_first(faults: Faults) -> None:
    for instruction, problem in faults:
        raise Fault(instruction, problem)
