"""Decorators that say whether a function of the language also runs on the host."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar, cast

from spvbuild.errors import ArgumentTypeError, ArgumentValueError, Error

_Function = TypeVar("_Function", bound=Callable[..., Any])


def on_host(function: _Function) -> _Function:
    """Wraps a function that also runs on the host, so that bad arguments raise our errors."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with blaming_arguments(function.__name__):
            return function(*args, **kwargs)

    return cast(_Function, call)


@contextmanager
def blaming_arguments(name: str) -> Iterator[None]:
    """Converts errors of Python and NumPy to ours, named after the outermost call."""
    try:
        yield
    except (TypeError, AttributeError, ValueError, OverflowError) as error:
        cause = (isinstance(error, Error) and error.__cause__) or error
        is_of_kind = isinstance(cause, TypeError | AttributeError)
        kind = ArgumentTypeError if is_of_kind else ArgumentValueError
        raise kind(f"spv.{name}: {cause}") from cause


def device_only(declaration: _Function) -> _Function:
    """Turns a declaration into a function that raises when it is called on the host."""

    @functools.wraps(declaration)
    def fail(*args: Any, **kwargs: Any) -> NoReturn:
        raise Error(f"spv.{declaration.__name__} works only inside a @spv.kernel function")

    return cast(_Function, fail)
