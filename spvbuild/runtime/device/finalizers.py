"""Tells whether Python has called the running code in the middle of something else."""

import signal
import sys
import weakref
from collections.abc import Collection
from types import FrameType

_FINALIZE = weakref.finalize.__call__.__code__


def signal_handlers() -> set[object]:
    """The code of each signal's handler."""
    handlers = map(signal.getsignal, range(1, signal.NSIG))
    return {getattr(getattr(each, "func", each), "__code__", None) for each in handlers} - {None}


def interrupting_frame(
    handlers: Collection[object], within: tuple[str, ...] = ()
) -> FrameType | None:
    """This thread's innermost call of a finalizer or of one of the signal `handlers`.

    A finalizer is known by its name, or else by having been called from the runtime, where only
    `device_time` means to call a user's function. The search ends at a frame of a module whose
    name starts with one of `within`.
    """
    frame: FrameType | None = sys._getframe(1)
    foreign = None
    while frame:
        code = frame.f_code
        if code.co_name == "__del__" or code is _FINALIZE or (handlers and code in handlers):
            break
        if not (module := str(frame.f_globals.get("__name__"))).startswith("spvbuild.runtime."):
            if module.startswith(within):
                return None
            foreign = frame
        elif foreign and code.co_name != "device_time":
            return foreign
        else:
            foreign = None
        frame = frame.f_back
    return frame
