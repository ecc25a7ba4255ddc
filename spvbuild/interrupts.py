"""Raises again a Ctrl-C that Python has dropped inside a call to spvbuild, or a kernel's fault.

Python cannot raise from a finalizer or a weak reference's callback, so it passes the exception to
`sys.unraisablehook` and goes on. Every import ends with such a callback, on the module's lock, and
the `vulkan` package has one for each structure.
"""

import sys
from _thread import get_ident
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

IF_DROPPED: WeakKeyDictionary[BaseException, Callable[[Any], None]] = WeakKeyDictionary()
"""For an exception that must not be lost, the function to give it to."""


class _Interrupt:
    """Interrupts its thread when it is dropped, which is after the hook has returned.

    The finalizer runs no bytecode, or the exception would be raised in it and dropped again.
    """

    __slots__ = ("__del__",)

    def __init__(self) -> None:
        import ctypes

        arguments = ctypes.c_ulong(get_ident()), ctypes.py_object(KeyboardInterrupt)
        self.__del__ = partial(ctypes.pythonapi.PyThreadState_SetAsyncExc, *arguments)


def keep_interrupts() -> None:
    """Installs the hook. Any other exception, and any outside spvbuild, goes to the one before."""
    sys.unraisablehook = partial(_hook, sys.unraisablehook)


def _hook(
    earlier: Callable[["sys.UnraisableHookArgs"], object], dropped: "sys.UnraisableHookArgs"
) -> object:
    if dropped.exc_type is KeyboardInterrupt and _is_in_spvbuild(sys._getframe().f_back):
        return _Interrupt()
    for error, give_back in list(IF_DROPPED.items()):
        if error is dropped.exc_value:
            give_back(error)
    return earlier(dropped)


def _is_in_spvbuild(frame: FrameType | None) -> bool:
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] != "spvbuild":
        frame = frame.f_back
    return frame is not None
