"""A function with what `@kernel` was told about it: all that the compiler needs."""

from __future__ import annotations

import operator
import zlib
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import partial
from types import BuiltinFunctionType, FrameType, FunctionType, ModuleType
from typing import Annotated, Any, ForwardRef, NamedTuple, TypeVar, get_args, get_origin

import numpy as np

from spvbuild.errors import ArgumentTypeError, ArgumentValueError, suggestion

_BOUNDS = ("raise", "zero", "off")
_PLAIN = (int, float, str, bytes, type(None), range)


class Definition(NamedTuple):
    function: Any
    workgroup: tuple[int, ...] | None
    fastmath: bool
    bounds: str | None
    types_around: Mapping[str, Any]
    """Those of an enclosing function or class, for annotations that are only text."""

    @property
    def module(self) -> str:
        return _module_of(self.function)

    @property
    def origin(self) -> str | None:
        """Tells apart a module's kernels of one name, such as a factory makes, in any process.

        None where it holds a value that another process could not recognise.
        """
        function = self.function
        options = (self.workgroup, self.fastmath, self.bounds, *self.types_around.values())
        try:
            text = _described((function, options, *function.__annotations__.values()))
        except (ValueError, NameError, RecursionError):
            return None
        return f"{zlib.crc32(text.encode()):08x}"


def define(
    function: Callable[..., Any],
    frame: FrameType,
    workgroup: Any = None,
    fastmath: bool = False,
    bounds: str | None = None,
    **unknown: Any,
) -> Definition:
    """`frame` is where the decorator stands."""
    if not isinstance(function, FunctionType):
        raise ArgumentTypeError(
            f"@spv.kernel takes a plain function, not {function!r}; give its options by name,"
            " as in @spv.kernel(workgroup=64)"
        )
    where = f"@spv.kernel on {function.__name__}"
    for name in unknown:
        hint = suggestion(name, ["workgroup", "fastmath", "bounds"])
        raise ArgumentTypeError(f"{where}: there is no option {name!r}{hint}")
    if bounds is not None and bounds not in _BOUNDS:
        raise ArgumentValueError(f"{where}: bounds is one of {', '.join(_BOUNDS)}, not {bounds!r}")
    around = {} if frame.f_locals is frame.f_globals else frame.f_locals
    types = {name: value for name, value in around.items() if _may_be_in_annotation(value)}
    sizes = None if workgroup is None else _sizes(workgroup, where)
    return Definition(function, sizes, bool(fastmath), bounds, types)


def _sizes(workgroup: Any, where: str) -> tuple[int, ...]:
    given = workgroup if isinstance(workgroup, tuple | list) else [workgroup]
    problem = f"{where}: workgroup is one, two or three positive integers, not {workgroup!r}"
    try:
        sizes = tuple(map(operator.index, given))
    except TypeError:
        raise ArgumentTypeError(problem) from None
    if not 1 <= len(sizes) <= 3 or not all(0 < size < 1 << 16 for size in sizes):
        raise ArgumentValueError(problem)
    return (*sizes, 1, 1)[:3]


def _may_be_in_annotation(value: Any) -> bool:
    return isinstance(value, type | np.dtype | ModuleType | TypeVar) or bool(get_origin(value))


def _described(value: Any) -> str:
    """Text that is equal only for values that compile alike, whatever Python's version."""
    if isinstance(value, tuple | list):
        return f"({','.join(map(_described, value))})"
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        place = (_module_of(value), value.__qualname__, value.__code__.co_firstlineno)
        return _described((place, cells, _kept(value)))
    if isinstance(value, np.ndarray | np.generic):
        return _described((value.dtype, value.shape, value.tobytes()))
    if isinstance(value, np.dtype):
        return str(value.descr)
    if isinstance(value, TypeVar):
        return _described((value.__name__, value.__constraints__))
    if origin := get_origin(value):
        return _described((None if origin is Annotated else origin, get_args(value)))
    if isinstance(value, ForwardRef):
        return value.__forward_arg__
    if isinstance(value, ModuleType | BuiltinFunctionType | np.ufunc):
        home = value.__module__ if isinstance(value, BuiltinFunctionType) else ""
        return f"{home}.{value.__name__}"
    if isinstance(value, type) and value.__module__.startswith(("builtins", "numpy", "spvbuild.")):
        lane_type = _described(getattr(value, "lane_type", None))
        return f"{value.__module__.partition('.')[0]}.{value.__name__.rstrip('_')}{lane_type}"
    if isinstance(value, type) and "<locals>" not in value.__qualname__:
        return f"{value.__module__}.{value.__qualname__}"
    if isinstance(value, Enum):
        return _described((type(value), value.name))
    if isinstance(value, _PLAIN):
        return repr(value)
    if isinstance(value, dict | set | frozenset):
        items = value.items() if isinstance(value, dict) else value
        return f"{{{','.join(sorted(map(_described, items)))}}}"
    if isinstance(value, partial):
        return _described((value.func, value.args, value.keywords))
    if is_dataclass(value) and not isinstance(value, type):
        return _described((type(value), [getattr(value, each.name) for each in fields(value)]))
    raise ValueError(value)


def _module_of(function: FunctionType) -> str:
    """Its real name, also under `python -m`."""
    names = function.__globals__
    return str(getattr(names.get("__spec__"), "name", None) or names.get("__name__"))


def _kept(function: FunctionType) -> tuple[Any, ...]:
    """A closure's defaults, which may differ each time that it is made."""
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    return defaults if "<locals>" in function.__qualname__ else ()
