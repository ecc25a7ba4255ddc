"""The simulator behind the runtime's interface. A launch is over when `dispatch` returns."""

from __future__ import annotations

import math
import os
import threading
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from spvbuild.errors import ArgumentValueError, DeviceError, suggestion
from spvbuild.runtime.device.float_controls import with_float_controls
from spvbuild.runtime.device.interface import Device, Limits, Pipeline, Shader, Span, Step
from spvbuild.runtime.device.unbroken import Unbroken
from spvbuild.runtime.simulator.garbage import garbage_bytes

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from spvbuild.runtime.device.texels import Texels
    from spvbuild.runtime.device.views import View
    from spvbuild.runtime.simulator.traffic import Traffic

_SUBGROUP_SIZES = (4, 8, 16, 32, 64, 128)
_MAY_BE_EXACT = [f"f{bits} {name}" for bits in (16, 32, 64) for name in ("division", "sqrt", "fma")]
_MOST = (1 << 32) - 1
_OTHER_FLOAT_RULES = {"RoundingModeRTZ", "DenormFlushToZero"}
_MOST_INVOCATIONS, _MOST_SHARED_BYTES = 1024, 1 << 18
"""No GPU has more."""
_SPARE_BYTES, _SPARE_BUFFERS = 64 << 20, 16


class Simulator(Device):
    """Runs kernels on NumPy, with no driver. Its settings hold from the next launch on."""

    name = kind = "simulator"
    limits = Limits(
        [_MOST] * 3, dict.fromkeys(("storage", "uniform"), _MOST), {"storage": 1, "uniform": 1}, 0
    )

    def __init__(self, counts_traffic: bool = False) -> None:
        self.traffic: Traffic | None = defaultdict(Counter) if counts_traffic else None
        """The counts that `launcher.profile` reports, of all launches so far."""
        self.sanitize = _is_set("SPVBUILD_SANITIZE") and not counts_traffic
        """Whether a race, a missed barrier or an undefined value raises `spvbuild.Error`."""
        self.pessimistic = _is_set("SPVBUILD_PESSIMISTIC") and not counts_traffic
        """Whether it is the worst device that Vulkan allows."""
        self.exact = frozenset()
        self.debugged: int | tuple[int, ...] | None = None
        """The global id that stops at `breakpoint()`; None for the first to reach one."""
        self.subgroup_size = 32
        self.lock = threading.RLock()
        self._recent: dict[_Buffer, NDArray[Any]] = {}
        """The latest buffers, oldest first, with bytes that outlive them."""

    @property
    def subgroup_size(self) -> int:
        return self._subgroup_size

    @subgroup_size.setter
    def subgroup_size(self, size: int) -> None:
        if size not in _SUBGROUP_SIZES:
            raise ArgumentValueError(f"subgroup_size is one of {_SUBGROUP_SIZES}, not {size!r}")
        self._subgroup_size = int(size)

    @property
    def exact(self) -> frozenset[str]:
        """The operations that are correctly rounded even while it is pessimistic."""
        return self._exact

    @exact.setter
    def exact(self, names: Iterable[str]) -> None:
        given = frozenset([names] if isinstance(names, str) else names)
        for name in given.difference(_MAY_BE_EXACT):
            hint = suggestion(str(name), _MAY_BE_EXACT)
            raise ArgumentValueError(f"exact cannot hold {name!r}{hint}")
        self._exact = given

    @property
    def driver(self) -> str:  # type: ignore[override]
        mode = "pessimistic simulator"
        mode += f" with exact {' and '.join(sorted(self.exact))}" if self.exact else ""
        return f"{mode if self.pessimistic else 'simulator'}, NumPy {np.__version__}"

    @property
    def settings(self) -> Hashable:  # type: ignore[override]
        return self.driver, self.subgroup_size

    def has(self, feature: str) -> bool:
        return True

    def lacks(self, shader: Shader) -> list[str]:
        entry, size = shader.entry, self.subgroup_size
        needs = sorted(_OTHER_FLOAT_RULES.intersection(shader.binary.capabilities))
        for name, need, most in [
            ("maxComputeWorkGroupInvocations", math.prod(entry.workgroup), _MOST_INVOCATIONS),
            ("maxComputeSharedMemorySize", entry.shared_bytes, _MOST_SHARED_BYTES),
        ]:
            needs += [f"{name} of {need}, not {most}"] * (need > most)
        if shader.launch.full_subgroups and entry.workgroup[0] % size:
            needs.append(f"a workgroup of whole subgroups of {size} along x")
        return needs

    def matrix_shape(self, a: str, b: str, accumulator: str) -> tuple[int, int, int]:
        """The usual shapes of GPUs. The simulator runs any other too."""
        return 16, 16, 32 // int(a[1:])

    def allocate(self, nbytes: int, near_host: bool = False) -> _Buffer:
        """A little memory is reused, as fresh pages cost a launch more than its arithmetic."""
        nbytes += -nbytes % 4  # An atomic on a narrow element takes its whole word.
        with self.lock:
            recent = self._recent
            fits = [b for b, held in recent.copy().items() if len(held) == nbytes and b.is_gone]
            spare = recent.pop(fits[-1], None) if fits else None  # A finalizer may have taken it.
            try:
                buffer = _Buffer(np.zeros(nbytes, np.uint8) if spare is None else spare)
                if self.pessimistic:
                    buffer.bytes[:] = garbage_bytes(nbytes)
            except (MemoryError, ValueError):
                raise DeviceError(f"the simulator is out of memory for {nbytes} bytes") from None
            recent[buffer] = buffer.bytes
            for oldest in list(recent):
                if len(recent) <= _SPARE_BUFFERS and sum(map(len, recent.values())) <= _SPARE_BYTES:
                    break
                recent.pop(oldest, None)
            return buffer

    def write(self, memory: Any, offset: int, array: NDArray[Any]) -> None:
        with self.lock:
            _typed(memory, offset, array)[...] = array

    def read(self, memory: Any, offset: int, out: NDArray[Any]) -> None:
        with self.lock:
            out[...] = _typed(memory, offset, out)

    def copier(self, source: Any, seen: View, target: Any, written: View) -> Step:
        def copy() -> None:
            with self.lock:
                _items(target, written)[...] = _items(source, seen)

        return copy

    def clear(self, memory: Any, nbytes: int) -> None:
        with self.lock:
            memory.bytes[:nbytes] = 0

    def compile(self, shader: Shader) -> Pipeline:
        from spvbuild.runtime.simulator.pipeline import SimulatedPipeline  # It loads all of `ir`.

        return SimulatedPipeline(self, with_float_controls(shader, self))

    def allocate_image(self, texels: Texels) -> Any:
        from spvbuild.runtime.simulator.resources import Picture

        picture = Picture(texels)
        if self.pessimistic:
            picture.copy(garbage_bytes(len(picture.bytes)), is_inwards=True)
        return picture

    def copy_texels(self, image: Any, span: Span, into_image: bool) -> None:
        with self.lock:
            image.copy(span.memory.bytes[span.offset :][: span.nbytes], into_image)

    def wait(self) -> None:
        with self.lock:  # For another thread's launch.
            pass


class _Buffer:
    def __init__(self, bytes: NDArray[Any]) -> None:
        self.bytes = bytes
        self.release: Unbroken = vars(self).clear  # The runtime may still have the buffer in a key.

    @property
    def is_gone(self) -> bool:
        return not vars(self)


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")


def _typed(memory: _Buffer, offset: int, like: NDArray[Any]) -> NDArray[Any]:
    return np.ndarray(like.shape, like.dtype.newbyteorder("="), memory.bytes[offset:])


def _items(memory: _Buffer, view: View) -> NDArray[Any]:
    return np.ndarray(view.shape, f"V{view.itemsize}", memory.bytes, view.offset, view.strides)
