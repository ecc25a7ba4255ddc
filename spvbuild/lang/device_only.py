"""Marks the functions that mean something only inside a kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

from spvbuild.errors import Error

_Function = TypeVar("_Function", bound=Callable[..., Any])


def device_only(declaration: _Function) -> _Function:
    @functools.wraps(declaration)
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise Error(f"spv.{declaration.__name__} works only inside a @spv.kernel function")

    return cast(_Function, refuse)
