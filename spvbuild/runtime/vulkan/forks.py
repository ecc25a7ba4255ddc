"""Keeps the driver's exit handlers from running in a forked child.

The child shares the parent's connection to the GPU. NVIDIA's handlers close it, which crashes the
child and loses the parent's next launch.
"""

import ctypes
import os
from functools import cache


@cache
def skip_exit_handlers_in_children() -> None:
    """A child's `exit` then ends it, with its status, once Python has shut down as usual."""
    libc = ctypes.CDLL(None) if os.name == "posix" else None
    if libc and hasattr(libc, "on_exit"):  # Only glibc tells a handler the exit status.
        on_exit, end, at_exit, flush = libc.on_exit, libc._exit, libc.__cxa_atexit, libc.fflush

        def in_child() -> None:
            # Handlers run latest first, so these come before all that the parent registered.
            on_exit(end, None)
            at_exit(flush, None, None)

        os.register_at_fork(after_in_child=in_child)
