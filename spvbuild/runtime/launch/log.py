"""Reads the lines of output and the errors that a kernel has left in its log."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from spvbuild.artifact.launch import NO_FAULT, ImplicitBuffer
from spvbuild.artifact.log import ENTRY_HEADER, LOG_HEADER, Field, Message
from spvbuild.errors import AssertionFailed, Error
from spvbuild.runtime.device.error_buffers import ReportBuffer
from spvbuild.runtime.device.faults import source_location
from spvbuild.runtime.device.interface import Device

_CONVERSIONS: dict[str, Callable[[Any], Any]] = {"": lambda v: v, "s": str, "r": repr, "a": ascii}
_BLANK = np.array([0, NO_FAULT], np.uint32).tobytes()


class Log(ReportBuffer):
    """An implicit buffer with messages. Collecting it prints its lines, in invocation order."""

    max_unchecked = 4096

    def __init__(
        self,
        device: Device,
        kernel: str,
        buffer: ImplicitBuffer,
        source: Callable[[str], bytes | None],
    ) -> None:
        self._kernel, self._source = kernel, source
        self.launch = 0
        """The number of the first launch that uses the log."""
        self._messages, self._capacity = buffer.messages, buffer.log_words
        self.prints = not all(message.is_failure for message in self._messages)
        super().__init__(device, log_bytes(buffer), _BLANK)

    def _changed_parts(self) -> Iterator[tuple[int, bytes, bytes]]:
        if (header := self._read(0, len(_BLANK))) != _BLANK:
            yield 0, header, _BLANK

    def _error_in(self, offset: int, words: Any) -> tuple[int, Error | None]:
        used, failed = words.tolist()
        entries = sorted(self._entries(used), key=lambda entry: entry[0][::-1])
        sys.stdout.write("".join(_text(m, v) for _, m, v in entries if not m.is_failure))
        if used > self._capacity and self.prints:
            print(f"{self._kernel}: its log is full, and later lines may be lost", file=sys.stderr)
        if failed == NO_FAULT:
            return self.launch, None
        failures = (entry for entry in entries if entry[1].is_failure)
        invocation, message, values = next(failures, (None, self._messages[failed], None))
        who = f", in invocation {tuple(invocation)}" if invocation else ""
        place = source_location(self._kernel, self._source, message.file, message.line)
        error = AssertionFailed(f"{_text(message, values)}{who}\n  {place}")
        error.kernel, error.file, error.line = self._kernel, message.file, message.line
        return self.launch, error

    def _entries(self, used: int) -> Iterator[tuple[list[int], Message, Any]]:
        words = np.empty(min(used, self.nbytes // 4 - LOG_HEADER), np.uint32)
        self._device.read(self.memory, 4 * LOG_HEADER, words)
        at = 0
        while at < min(used, self._capacity):
            number, *invocation = words[at : at + ENTRY_HEADER].tolist()
            message = self._messages[number]
            end = at + message.words
            yield invocation, message, words[at + ENTRY_HEADER : end]
            at = end


def log_bytes(buffer: ImplicitBuffer) -> int:
    """The size of a log, with room for a last entry that reaches past its capacity."""
    return 4 * (LOG_HEADER + buffer.log_words + max(each.words for each in buffer.messages))


def _text(message: Message, words: Any) -> str:
    """Format a message. `words` is None if the log had no room for its values."""
    texts = []
    for part in message.parts:
        if not isinstance(part, Field):
            texts.append(part)
        elif words is None:
            texts.append("...")
        else:
            dtype, own, words = np.dtype(part.dtype), words[: part.words], words[part.words :]
            values = (own if dtype.itemsize >= 4 else own.astype(f"u{dtype.itemsize}")).view(dtype)
            values = values.reshape(-1, part.columns) if part.columns else values
            value = _CONVERSIONS[part.conversion](values if part.components > 1 else values[0])
            texts.append(format(value, part.format))
    return "".join(texts)
