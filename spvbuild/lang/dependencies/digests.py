"""Tells whether a value in this process is what a build saw in another."""

from __future__ import annotations

import sys
import zlib
from enum import Enum
from functools import partial
from types import BuiltinFunctionType, FunctionType, ModuleType, UnionType
from typing import Annotated, Any, ForwardRef, TypeVar, Union, get_args, get_origin

import numpy as np

from spvbuild.lang.dependencies.functions import unchecked

_LIBRARIES = ("spvbuild.", "numpy.")
_PLAIN = (int, float, str, bytes, type(None), range)


def digest(value: Any, home: str) -> str | None:
    """A checksum of a value that is stable across processes; None if the value has none.

    The name of the module `home` does not count, as a script is built under another than it runs.
    """
    try:
        text = _described(value).replace(f"<{home}>", "<>")
    except (ValueError, RecursionError):
        return None
    return f"{zlib.crc32(text.encode()):08x}"


def _described(value: Any) -> str:
    """Text that is equal only for values that compile alike, whatever Python's version."""
    value = unchecked(value)
    if isinstance(value, tuple | list):
        return f"({','.join(map(_described, value))})"
    if isinstance(value, FunctionType) and module_of(value).startswith(_LIBRARIES):
        return value.__name__  # A wheel outlives their versions, and so their files and lines.
    if isinstance(value, FunctionType):
        place = (f"<{module_of(value)}>", value.__qualname__, value.__code__.co_firstlineno)
        return _described((place, closed_over(value)))
    if isinstance(value, np.ndarray | np.generic):
        return _described((value.dtype, value.shape, zlib.crc32(value.tobytes())))
    if isinstance(value, np.dtype):
        return str(value.descr)
    if isinstance(value, TypeVar):
        return _described((value.__name__, value.__constraints__))
    if origin := get_origin(value):
        is_nameless = origin in (Annotated, Union, UnionType)  # Python 3.14 merged the two unions.
        return _described((None if is_nameless else origin, get_args(value)))
    if isinstance(value, ForwardRef):
        return value.__forward_arg__
    if isinstance(value, ModuleType | BuiltinFunctionType | np.ufunc):
        home = value.__module__ if isinstance(value, BuiltinFunctionType) else ""
        return f"{home}.{value.__name__}"
    if isinstance(value, type) and str(value.__module__).startswith(
        ("builtins", "numpy", "spvbuild.")
    ):
        scalar_type = _described(getattr(value, "scalar_type", None))
        return f"{value.__module__.partition('.')[0]}.{value.__name__.rstrip('_')}{scalar_type}"
    if isinstance(value, type) and "<locals>" not in value.__qualname__:
        return f"<{module_of(value)}>.{value.__qualname__}"
    if isinstance(value, Enum):
        return _described((type(value), value.value))
    if isinstance(value, _PLAIN):
        return repr(value)
    if isinstance(value, dict | set | frozenset):
        items = value.items() if isinstance(value, dict) else value
        return f"{{{','.join(sorted(map(_described, items)))}}}"
    if isinstance(value, partial):
        return _described((value.func, value.args, value.keywords))
    if hasattr(type(value), "__dataclass_fields__"):
        from dataclasses import fields  # Slow to import.

        return _described((type(value), [getattr(value, each.name) for each in fields(value)]))
    raise ValueError(value)


def module_of(defined: FunctionType | type) -> str:
    """The real name of a function's or a class's module, also under `python -m`."""
    if isinstance(defined, type):
        name = defined.__module__
        spec = getattr(sys.modules.get(name), "__spec__", None)
    else:
        name, spec = defined.__globals__.get("__name__", ""), defined.__globals__.get("__spec__")
    return str(getattr(spec, "name", None) or name)


def closed_over(function: FunctionType) -> tuple[Any, ...]:
    """An inner function's cells and defaults, which may differ each time that it is made."""
    if "<locals>" not in function.__qualname__ or module_of(function).startswith(_LIBRARIES):
        return ()
    cells = (cell.cell_contents for cell in function.__closure__ or ())
    return (*cells, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
