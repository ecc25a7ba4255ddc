"""Lets the compiler recurse deeply without raising the recursion limit of the user's process.

Each `elif`, each term of a sum and each helper takes several Python frames. The limit is for each
thread, so a call that finds its stack half full continues on a new thread, and waits for it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import wraps
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])
_MAX_FRAMES = 8000
_waiting_frames: ContextVar[int] = ContextVar("waiting_frames", default=0)


def grows_stack(function: _Function) -> _Function:
    """Decorates a recursive function, so that `RecursionError` comes only past `_MAX_FRAMES`."""

    @wraps(function)
    def call(*args: Any) -> Any:
        try:
            sys._getframe(depth := sys.getrecursionlimit() // 2)
        except ValueError:  # The stack is not that deep.
            depth = 0
        return _on_new_thread(function, args, depth) if depth else function(*args)

    return cast(_Function, call)


def _on_new_thread(function: Callable[..., Any], args: tuple[Any, ...], depth: int) -> Any:
    from concurrent.futures import ThreadPoolExecutor  # Few kernels come here.

    if (frames := _waiting_frames.get() + depth) > _MAX_FRAMES:
        raise RecursionError
    context = copy_context()
    context.run(_waiting_frames.set, frames)
    with ThreadPoolExecutor(1, "spvbuild-compiler") as thread:
        return thread.submit(context.run, function, *args).result()
