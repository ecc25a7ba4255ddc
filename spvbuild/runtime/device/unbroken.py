"""Steps that a Ctrl-C can neither cut short nor get lost in.

Python raises `KeyboardInterrupt` only between bytecodes, and drops one that it raises in a
`__del__`. So such steps are made of functions written in C, with `partial` for their arguments.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import repeat
from operator import methodcaller
from typing import Any

Unbroken = Callable[[], Any]
"""A call that runs no bytecode."""
_call = methodcaller("__call__")
_NEVER = repeat(object())


class Finalized:
    """Each instance is given its own `__del__`, once it has something to clean up."""

    __slots__ = ("__del__",)
    __del__: Unbroken


def once(*steps: Unbroken) -> Unbroken:
    """A call that takes all the steps the first time, and none later."""
    return partial(list, map(_call, steps))


def until_failure(steps: Iterable[Unbroken]) -> Any:
    """Take the steps up to the first that returns an error code, and give that code."""
    # The calls are made ready first: an allocation between two could run the garbage collector.
    calls = list(map(iter, steps, _NEVER))
    return next(filter(None, map(next, calls)), 0)
