"""Compiles the library's deferred functions to SPIR-V, for the `maths` pass to link."""

from __future__ import annotations

from functools import cache
from types import FunctionType

from spvbuild import transform
from spvbuild.ir import Function, Instruction, Op
from spvbuild_plugins.python.library.primitives import DEFERRED
from spvbuild_plugins.python.model.convert import as_type
from spvbuild_plugins.python.model.types import F32
from spvbuild_plugins.python.model.values import Number
from spvbuild_plugins.python.syntax import calls, loops  # noqa: F401  They register their nodes.
from spvbuild_plugins.python.syntax.environment import Environment
from spvbuild_plugins.python.syntax.sources import Sources
from spvbuild_plugins.python.syntax.state import Frame, Options
from spvbuild_plugins.python.syntax.walker import Walker

_SOURCES = Sources(lambda path: path.name)


@cache
def routine(name: str, width: int, is_fast: bool) -> Function:
    """Compiles one library function, into a shared module that callers must not change.

    `name` is an intrinsic's operand: the function's name, and then its literal arguments.
    """
    function, *literals = name.split()
    source, type = DEFERRED[function], F32.like("f", width)
    # Of these, Vulkan has only the root in f64. The series must not be regrouped.
    is_fast &= width == 32 or name == "sqrt"
    w = Walker(_SOURCES, Environment(), Options({}, python_float=type), is_fast)
    w.frame = Frame(source, _SOURCES.code_of(source), None)
    emit, made, declared = w.emit, w.emit.function, w.emit.type(type)
    count = source.__code__.co_argcount - len(literals)
    made.parameters = [Instruction(Op.FunctionParameter, declared) for _ in range(count)]
    # MoltenVK keeps names, and Metal has functions of its own under the bare ones.
    made.type, made.name = declared, f"spvbuild_{function.lstrip('_')}"
    signature = emit.edit.declare(Op.TypeFunction, None, declared, *[declared] * count)
    emit.edit.set_operands(made, [0, signature])
    emit.edit.append(emit.entry, Op.Branch, None, emit.body)
    position_and_limits = FunctionType(source.__code__, source.__globals__)
    arguments = [Number(parameter, type) for parameter in made.parameters]
    result = w.call(position_and_limits, *arguments, *map(float, literals))
    emit.end_block(Op.ReturnValue, as_type(w, result, type))
    transform.tidy(made, emit.edit)
    emit.edit.finalize()
    return made
