"""Orders launches that write an output through a copy with other writes to that output.

Such a launch copies the whole output in and back, which would undo any write in between.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from spvbuild.errors import Error
from spvbuild.runtime.device.interface import Device
from spvbuild.runtime.devices import chosen_device

_HOST_CLAIMS: dict[_Claim, None] = {}
"""Those of the launches in progress, oldest first."""
_COPIED_BACK: dict[object, tuple[Device, Collection[Any]]] = {}
"""The device memory of each launch or recording that is between its copies."""


class _Claim:
    def __init__(self, outputs: list[Any]) -> None:
        self.outputs, self.thread, self.lock = outputs, threading.get_ident(), threading.Lock()

    def overlaps(self, other: _Claim) -> bool:
        return any(share_host_memory(a, b) for a in self.outputs for b in other.outputs)


def share_host_memory(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return bool(np.shares_memory(a, b))
    return a is b


def writing_host(outputs: list[Any], launch: Callable[[], None]) -> None:
    """Calls `launch` once each earlier launch that writes those arrays or dicts has returned."""
    claim = _Claim(outputs)
    with claim.lock:
        try:
            _HOST_CLAIMS[claim] = None
            claims = list(_HOST_CLAIMS)
            # A Ctrl-C can leave the claim of a launch that is over.
            earlier = [each for each in claims[: claims.index(claim)] if each.lock.locked()]
            for other in filter(claim.overlaps, earlier):
                # The call that this one interrupts may hold what the other launch waits for.
                is_nested = any(each.thread == claim.thread for each in earlier)
                if is_nested or chosen_device().is_held():
                    raise _interrupted()
                with other.lock:
                    pass
            launch()
        finally:
            _HOST_CLAIMS.pop(claim, None)


def copying_back(device: Device, memories: Collection[Any], calls: Callable[[], None]) -> None:
    """Makes the calls with no other thread's work between them."""

    def marked() -> None:
        try:
            _COPIED_BACK[marked] = device, memories
            calls()
        finally:
            _COPIED_BACK.pop(marked, None)

    device.exclusively(marked)


def require_unclaimed(memories: Iterable[Any]) -> None:
    """Before a write to device memory, which cannot wait for a launch that it has interrupted."""
    if _COPIED_BACK:
        claimed = [m for device, ms in list(_COPIED_BACK.values()) if device.is_held() for m in ms]
        if any(memory in claimed for memory in memories):
            raise _interrupted()


def _interrupted() -> Error:
    return Error(
        "a finalizer or a signal handler cannot write an array that an unfinished launch is"
        " writing; give it an array of its own"
    )
