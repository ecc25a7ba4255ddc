"""Calls to a device from a thread that holds its queue's lock.

Python runs finalizers and signal handlers in the middle of any code, so the call that holds the
lock may have recorded half of a command, and cannot finish before the new call does. The new call
saves the queue's state, runs to its end on the device, and restores that state, as an interrupt
handler does. It takes memory and descriptor sets from pools of its own `Queue.depth`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

from spvbuild.runtime.device.interface import Step
from spvbuild.runtime.vulkan.queue import Queue

_Method = TypeVar("_Method", bound=Callable[..., Any])


def reentrant(method: _Method) -> _Method:
    """For each method by which the runtime reaches the `queue` of its object."""

    @wraps(method)
    def enter(self: Any, *args: Any, **kwargs: Any) -> Any:
        queue = self.queue
        if not queue.is_held():
            return method(self, *args, **kwargs)
        if not queue.is_at_rest:
            return _interrupt(queue, partial(method, self, *args, **kwargs))
        try:
            queue.is_at_rest = False
            return method(self, *args, **kwargs)
        finally:
            queue.is_at_rest = True

    return cast(_Method, enter)


def at_rest(queue: Queue, calls: Step) -> None:
    """With the lock, between two commands: makes calls to the device that interrupt nothing."""
    try:
        queue.is_at_rest = True
        calls()
    finally:
        queue.is_at_rest = False


def _interrupt(queue: Queue, call: Callable[[], Any]) -> Any:
    with queue.lock:
        own = queue.batch.as_open | {"costs": [], "depth": queue.depth + 1}
        own |= {"segment": None, "order": partial(Queue.order, queue)}  # A `Segment` diverts these.
        saved = {name: getattr(queue, name) for name in (*own, "stretch")}
        try:
            vars(queue).update(own)
            return call()
        finally:
            try:
                if queue.count:
                    queue.submit()
            finally:
                vars(queue).update(saved)
                if queue.binding:
                    queue.binding.bind_again(queue.batch.commands, queue.push)
