"""SPIR-V: one model for every front end, with its binary and text forms."""

import importlib
from typing import TYPE_CHECKING

from spvbuild.ir.cfg import ControlFlowGraph
from spvbuild.ir.editor import Editor
from spvbuild.ir.model import OUTSIDE, Block, Function, Instruction, Line, Module
from spvbuild.ir.names import (
    BuiltIn,
    Capability,
    Decoration,
    ExecutionMode,
    ExecutionModel,
    Glsl,
    Op,
    StorageClass,
)
from spvbuild.ir.reader import read
from spvbuild.ir.verifier import verify
from spvbuild.ir.writer import write

__all__ = [
    "OUTSIDE",
    "Block",
    "BuiltIn",
    "Capability",
    "ControlFlowGraph",
    "Decoration",
    "Editor",
    "ExecutionMode",
    "ExecutionModel",
    "Function",
    "Glsl",
    "Instruction",
    "Line",
    "Module",
    "Op",
    "StorageClass",
    "assemble",
    "disassemble",
    "read",
    "verify",
    "write",
]

if TYPE_CHECKING:
    from spvbuild.ir.assembler import assemble
    from spvbuild.ir.disassembler import disassemble
else:

    def __getattr__(name: str) -> object:
        """Import the text form on first use, as a compile has no need of it."""
        if name not in ("assemble", "disassemble"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{name}r"), name)
