"""What each instruction's result and operands must be, beyond what `ir.verify` holds."""

from __future__ import annotations

from spvbuild.analysis.validity.signatures import (
    arithmetic,
    cooperative,
    extended,
    images,
    memory,
    subgroups,
)
from spvbuild.analysis.validity.signatures.wants import Signatures
from spvbuild.ir.grammar import OPCODES


def _by_name(*tables: Signatures) -> Signatures:
    return {name: wants for t in tables for names, wants in t.items() for name in names.split()}


_TOPICS = (arithmetic, cooperative, images, memory, subgroups)
BY_OPCODE = {OPCODES[n]: s for n, s in _by_name(*(t.SIGNATURES for t in _TOPICS)).items()}
ON_COOPERATIVE_MATRICES = {OPCODES[n]: s for n, s in _by_name(cooperative.ELEMENTWISE).items()}
BY_FUNCTION_NAME = _by_name(extended.SIGNATURES)
