"""Assignment to a name, which an annotation may have given a type."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.model import accumulators
from spvbuild_plugins.python.model.convert import as_operand, as_stored
from spvbuild_plugins.python.model.promotion import python_type, result_type
from spvbuild_plugins.python.model.types import Type, element_of
from spvbuild_plugins.python.model.values import Number, as_python, describe, kind_of, stand_in

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker


def declare(w: Walker, name: str, annotation: Any, value: Any) -> Any:
    """Gives the first value, if there is one, as `bind` should get it."""
    type = element_of(annotation, w.choices.types)
    w.frame.declared.pop(name, None)
    if not isinstance(type, Type):
        return value
    is_python = annotation is int or annotation is float
    type = python_type(w, annotation) if is_python else Type(type.dtype, type.lanes)
    w.frame.declared[name] = stand_in(type, is_python)
    is_left_to_bind = value is None or _narrows(value, type)
    return value if is_left_to_bind else as_stored(w, value, type, name)


def bind(w: Walker, name: str, value: Any) -> None:
    if declared := w.frame.declared.get(name):
        type = declared.type
        if kind_of(value) is None or result_type(w, [value, stand_in(type)]) != type:
            raise CompileError(
                f"{name} is declared {type}, and this is {describe(value)};"
                f" write {type.lane}(...) if that is meant"
            )
        value = as_operand(w, value, type)
        value = as_python(value) if declared.is_python else value
    accumulators.check_assignment(w, name, value)
    w.name(value, name)
    w.frame.variables[name] = value


def _narrows(value: Any, type: Type) -> bool:
    has = value.type if isinstance(value, Number) else type
    return has.bits > type.bits and (has.kind == "f") == (type.kind == "f")
