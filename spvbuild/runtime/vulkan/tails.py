"""Submits launches that found the device busy, if their thread goes on to other things."""

from __future__ import annotations

import _thread
import threading
import time
from contextlib import suppress

from spvbuild.errors import DeviceError
from spvbuild.runtime.vulkan.queue import PATIENCE, Queue


class Tails:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._asleep, self._working = threading.Lock(), threading.Lock()
        self._is_running = True  # Before the thread starts, as the thread reads it.
        try:
            # Not a `Thread`, whose start waits for it, and can be left half done by a Ctrl-C.
            _thread.start_new_thread(self._run, ())
        except RuntimeError:  # The process is ending, or may have no more threads.
            self._is_running = False

    def wake(self) -> bool:
        """With the queue's lock. Gives whether the open batch will be seen to."""
        if self._asleep.locked():
            self._asleep.release()
        return self._is_running

    def stop(self) -> None:
        with self._working:
            self._is_running = False

    def _run(self) -> None:
        queue = self._queue
        while self._asleep.acquire():
            tail = queue.open_batch
            time.sleep(PATIENCE)  # A thread that launches on, or waits, submits it by then.
            with self._working, suppress(DeviceError):  # The queue tells its next user.
                if not self._is_running:
                    return
                queue.flush(tail)
