"""The fields of a dataclass or a named tuple, and the NumPy dtype that holds them."""

from __future__ import annotations

import inspect
import sys
from contextlib import suppress
from enum import IntEnum
from typing import Annotated, Any, ClassVar, ForwardRef, get_args, get_origin

import numpy as np

from spvbuild.errors import ArgumentTypeError
from spvbuild.lang.types import AnyMatrix, Vector, matrix_dtype

__all__ = ["dtype"]

_PYTHON_NUMBERS: dict[Any, str] = {bool: "b1", int: "i4", float: "f4", complex: "c8"}
_MAX_QUOTES = 4


def dtype(struct: type, /) -> np.dtype[Any]:
    """The dtype of an array of a dataclass or a `NamedTuple`, as `Array[struct]` takes it."""
    if not is_struct(struct):
        raise ArgumentTypeError(f"spv.dtype takes a dataclass or a NamedTuple, not {struct!r}")
    return struct_dtype(struct)


def is_struct(kind: Any) -> bool:
    """Whether a value is a dataclass or a class of named tuples."""
    return isinstance(kind, type) and (
        hasattr(kind, "__dataclass_fields__")
        or (issubclass(kind, tuple) and hasattr(kind, "_fields"))
    )


def field_names(kind: type) -> list[str]:
    """The names of a struct's fields, or of any other class's annotated attributes, in order."""
    if hasattr(kind, "__dataclass_fields__"):
        from dataclasses import fields  # Slow to import.

        return [each.name for each in fields(kind)]
    if issubclass(kind, tuple):
        return list(getattr(kind, "_fields", ()))
    types = annotations_of(kind).items()
    return [name for name, each in types if ClassVar not in (each, get_origin(each))]


def annotations_of(kind: type) -> dict[str, Any]:
    """A class's annotations and its bases', evaluated. One that cannot be stays a string."""
    return {
        name: _evaluated(annotation, base)
        for base in reversed(kind.__mro__)
        for name, annotation in written_annotations(base).items()
    }


def written_annotations(kind: type) -> dict[str, Any]:
    """A class's own annotations, where those in quotes are strings."""
    with suppress(Exception):  # Python 3.14 evaluates them only now.
        found = inspect.get_annotations(kind).items()
        return {n: a.__forward_arg__ if isinstance(a, ForwardRef) else a for n, a in found}
    return {}


def struct_dtype(struct: type, for_compiler: bool = False, outer: Any = ()) -> np.dtype[Any]:
    """A struct's aligned dtype. `for_compiler` adds metadata: classes, and what is a matrix."""
    types, fields = annotations_of(struct), []
    for name in field_names(struct):
        annotation = types.get(name, "untyped")
        if is_struct(annotation) and annotation not in (*outer, struct):
            fields.append((name, struct_dtype(annotation, for_compiler, (*outer, struct))))
        elif (found := _field_dtype(annotation)) is not None:
            fields.append((name, found if for_compiler else np.dtype((found.base, found.shape))))
        else:
            raise ArgumentTypeError(
                f"{struct.__name__}.{name} is {inspect.formatannotation(annotation)}, which an"
                " array's element cannot hold; use numbers, vectors, matrices and other structs"
            )
    if not fields:
        raise ArgumentTypeError(f"{struct.__name__} has no fields for an array to hold")
    aligned = np.dtype(fields, align=True)
    return np.dtype(aligned, metadata={"class": struct}) if for_compiler else aligned


def _field_dtype(annotation: Any) -> np.dtype[Any] | None:
    if get_origin(annotation) is Annotated:
        inner, *notes = get_args(annotation)
        return _field_dtype(next((each for each in notes if isinstance(each, np.dtype)), inner))
    if isinstance(annotation, np.dtype):
        return annotation
    if not isinstance(annotation, type) or get_origin(annotation):  # Python 3.10 has both.
        return None
    if issubclass(annotation, Vector | AnyMatrix):
        if (component := _field_dtype(annotation.scalar_type)) is None:
            return None
        if issubclass(annotation, AnyMatrix):
            return matrix_dtype(component, annotation.shape)
        return np.dtype((component, (annotation.components,)))
    if issubclass(annotation, IntEnum):
        return _field_dtype(int)
    if issubclass(annotation, np.number | np.bool_) and not annotation.__subclasses__():
        return np.dtype(annotation)
    return np.dtype(_PYTHON_NUMBERS[annotation]) if annotation in _PYTHON_NUMBERS else None


def _evaluated(annotation: Any, owner: type) -> Any:
    from spvbuild import lang

    # A module may import ours only under TYPE_CHECKING.
    module = getattr(sys.modules.get(owner.__module__), "__dict__", {})
    for _ in range(_MAX_QUOTES):
        if isinstance(annotation, str):
            with suppress(Exception):
                annotation = eval(annotation, {**vars(lang), "spv": lang, "np": np, **module})
    return annotation
