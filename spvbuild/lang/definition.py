"""A function with what `@kernel` was told about it: all that the compiler needs."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from types import FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeVar, get_origin

import numpy as np

from spvbuild.errors import ArgumentTypeError, ArgumentValueError, suggestion
from spvbuild.lang.digests import digest, module_of

_BOUNDS = ("raise", "zero", "off")

RECORDER: ContextVar[Any] = ContextVar("recorder", default=None)
"""While a kernel is compiled, the `Recorder` of what it reads from the Python around it."""


class Definition(NamedTuple):
    function: Any
    workgroup: tuple[int, ...] | None
    fastmath: bool
    bounds: str | None
    types_around: Mapping[str, Any]
    """Those of an enclosing function or class, for annotations that are only text."""

    @property
    def module(self) -> str:
        return module_of(self.function)

    @property
    def origin(self) -> str | None:
        """Tells apart a module's kernels of one name, such as a factory makes, in any process.

        None where it holds a value that another process could not recognise.
        """
        function = self.function
        options = (self.workgroup, self.fastmath, self.bounds, *self.types_around.values())
        with suppress(NameError):  # Python 3.14 works out annotations only now.
            return digest((function, options, *function.__annotations__.values()), self.module)
        return None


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
