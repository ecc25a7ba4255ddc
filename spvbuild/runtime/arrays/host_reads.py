"""What device arrays and images share: how the host reads them, and NumPy sees them."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from spvbuild.errors import ArgumentTypeError, ArgumentValueError
from spvbuild.runtime.arrays.elements import ARITHMETIC
from spvbuild.runtime.device.finalizers import interrupting_frame, signal_handlers
from spvbuild.runtime.device.streams import current_recording

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray


class HostReadable:
    """Values on a device. A write that would reach only a copy on the host raises."""

    __slots__ = ()

    def numpy(self) -> NDArray[Any]:
        """A copy on the host, once the work queued so far has given it its values."""
        if recording := current_recording():
            recording.note_read(self)
        return self._download()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """Read-only where NumPy would not have copied one of its own arrays."""
        if copy is False:
            raise ArgumentValueError(f"{self} cannot reach the host without a copy")
        values = self.numpy()
        values.flags.writeable = bool(copy)
        return np.asarray(values, dtype)

    def _download(self) -> NDArray[Any]:
        raise NotImplementedError

    def _assign(self, values: NDArray[Any]) -> None:
        raise NotImplementedError


def refuse_as_constant() -> None:
    """Before a read by the host, whose result must not be compiled into a kernel."""
    language = sys.modules.get("spvbuild.lang.definition")  # Shaders do without its import.
    is_compiling = (recorder := getattr(language, "RECORDER", None)) and recorder.get() is not None
    if is_compiling and not interrupting_frame(signal_handlers(), within=("spvbuild",)):
        raise ArgumentTypeError(
            "a device array cannot be a constant of a kernel; pass it as an argument"
        )


def _in_place(operate: Callable[[Any, Any], Any]) -> Callable[[HostReadable, Any], HostReadable]:
    """Without one, `a += b` would bind the name to a host array, and leave the device's alone."""

    def method(self: HostReadable, other: Any) -> HostReadable:
        self._assign(operate(self.numpy(), other))
        return self

    return method


for _name in ARITHMETIC:
    setattr(HostReadable, f"__i{_name}__", _in_place(getattr(operator, f"i{_name}")))
