"""SPIR-V: one model for every front end, with its binary and text forms."""

from spvbuild.ir.assembler import assemble
from spvbuild.ir.cfg import ControlFlowGraph
from spvbuild.ir.disassembler import disassemble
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
