"""An element of a device array that is taken inside a recording."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any


class Element:
    """Assigned to a device array, it stands for the element at each run of the recording.

    Any other use reads it on the host, where it is a NumPy scalar.
    """

    __slots__ = ("_note_read", "_value", "on_device", "recording")

    def __init__(
        self, value: Any, note_read: Callable[[], None], on_device: Any, recording: object
    ) -> None:
        """`on_device` is an array of no axes, to which the recording copies the element."""
        self._value, self._note_read = value, note_read
        self.on_device, self.recording = on_device, recording

    def read(self) -> Any:
        self._note_read()
        return self._value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance`."""
        return type(self._value)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.read(), name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.read().__reduce_ex__(protocol)


def _forward(name: str, function: Callable[..., Any]) -> None:
    setattr(Element, f"__{name}__", lambda self, *others: function(self.read(), *others))


def _forward_both_ways(name: str, function: Callable[[Any, Any], Any]) -> None:
    _forward(name, function)
    _forward(f"r{name}", lambda mine, other: function(other, mine))


ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
ARITHMETIC += ["lshift", "rshift", "and", "or", "xor"]
for _name in ARITHMETIC:
    _forward_both_ways(_name, getattr(operator, f"__{_name}__"))
_forward_both_ways("divmod", divmod)
for _name in ("lt", "le", "eq", "ne", "gt", "ge", "neg", "pos", "invert", "index", "getitem"):
    _forward(_name, getattr(operator, _name))
for _function in (abs, bool, int, float, complex, round, hash, repr, str, format, math.trunc):
    _forward(_function.__name__, _function)
