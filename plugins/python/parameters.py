"""Reads the types of a kernel's parameters from its annotations."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin

from spvbuild.lang.types import CONSTANT, Array, Array2D, Array3D, Array4D
from spvbuild_plugins.python.errors import CompileError, evaluated
from spvbuild_plugins.python.model.types import (
    Element,
    Type,
    element_of,
)
from spvbuild_plugins.python.syntax.annotations import evaluate
from spvbuild_plugins.python.syntax.walker import Walker

_ARRAYS: list[Any] = [Array, Array2D, Array3D, Array4D]
_EXAMPLES = "int, float, u8, Vec3[f32], Array[f32], Array2D[i32] or Const[int]"


class Parameter(NamedTuple):
    node: ast.arg
    annotation: Any
    """Of an array's element, or of the value."""
    axes: int
    is_constant: bool

    @property
    def variable(self) -> Any:
        """The type variable in it, if there is one."""
        inner = getattr(self.annotation, "lane_type", self.annotation)
        return inner if isinstance(inner, TypeVar) else None


def read_parameters(w: Walker) -> list[Parameter]:
    tree = w.frame.code.tree
    if many := tree.args.vararg or tree.args.kwarg:
        w.on(many, _refuse, "a kernel has a fixed number of parameters; name each one")
    if tree.returns and ast.unparse(tree.returns).strip("'") != "None":
        w.on(
            tree.returns,
            _refuse,
            "a kernel returns nothing; write -> None, and store into an array",
        )
    nodes = (*tree.args.posonlyargs, *tree.args.args, *tree.args.kwonlyargs)
    return [w.on(node.annotation or node, _parameter, node) for node in nodes]


def variants_of(types: Sequence[Any]) -> dict[str, Any]:
    """A type variable's choices, by names that suit a file. A struct goes by its position."""
    named = {}
    for at, type in enumerate(types):
        element = element_of(type, {})
        named[str(element) if isinstance(element, Type) else f"struct{at}"] = type
    return named


def pick_of(element: Element | None) -> str:
    """The dtype of its numbers on the host. The parameter's layout says the rest."""
    return element.on_host.str[1:] if isinstance(element, Type) else "V"


def _refuse(w: Walker, problem: str) -> None:
    raise CompileError(problem)


def _parameter(w: Walker, node: ast.arg) -> Parameter:
    if node.annotation is None:
        raise CompileError(f"{node.arg} needs a type, such as {_EXAMPLES}")
    annotation = evaluate(w, evaluated(lambda: w.frame.function.__annotations__[node.arg]))
    is_constant, axes = False, 0
    if get_origin(annotation) is Annotated:
        is_constant, annotation = CONSTANT in get_args(annotation)[1:], get_args(annotation)[0]
    if (origin := get_origin(annotation)) in _ARRAYS:
        axes, (annotation,) = _ARRAYS.index(origin) + 1, get_args(annotation)
    found = Parameter(node, annotation, axes, is_constant)
    choices = found.variable.__constraints__ if found.variable else [None]
    elements = [element_of(annotation, {found.variable: evaluate(w, each)}) for each in choices]
    if found.variable and not elements:
        raise CompileError(f"{found.variable} needs its types listed, as in TypeVar('T', f16, f32)")
    for element in elements:
        if element is None:
            raise CompileError(
                f"{node.arg} cannot be {ast.unparse(node.annotation)}; use {_EXAMPLES}"
            )
        if not axes and (not isinstance(element, Type) or element.is_bf16):
            raise CompileError(
                f"{node.arg} is for arrays only; pass its values, or an Array of one element"
            )
        if is_constant and (axes or element.lanes > 1):  # type: ignore[union-attr]
            raise CompileError("Const is for scalars, as in Const[int]")
    return found
