"""The simulator's implementation of the device interface. Dispatches are synchronous."""

from __future__ import annotations

import math
import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from spvbuild.errors import ArgumentValueError, DeviceError, suggestion
from spvbuild.runtime.device.finalizers import reentrant_lock, run_cleanups
from spvbuild.runtime.device.float_controls import with_float_controls
from spvbuild.runtime.device.interface import (
    Binding,
    Device,
    Groups,
    Limits,
    Pipeline,
    Shader,
    Span,
    Step,
)
from spvbuild.runtime.device.write_guards import guard_copy_back
from spvbuild.runtime.simulator.garbage import garbage_bytes

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from spvbuild.runtime.device.texels import ImageDescription
    from spvbuild.runtime.device.views import View
    from spvbuild.runtime.simulator.program import Program
    from spvbuild.runtime.simulator.traffic import Traffic

_SUBGROUP_SIZES = (4, 8, 16, 32, 64, 128)
_MAY_BE_EXACT = [f"f{bits} {name}" for bits in (16, 32, 64) for name in ("division", "sqrt", "fma")]
_UNLIMITED = (1 << 32) - 1
_UNSUPPORTED_FLOAT_CONTROLS = {"RoundingModeRTZ", "DenormFlushToZero"}
_MAX_INVOCATIONS, _MAX_SHARED_BYTES = 1024, 1 << 18
"""No GPU has higher limits than these."""
_MAX_POOL_BYTES, _MAX_POOL_BUFFERS = 64 << 20, 16
_FEATURES = frozenset(
    [f"shader{type}" for type in ("Int8", "Int16", "Int64", "Float16", "Float64")]
    + [
        f"{use}{n}BitAccess"
        for use in ("storageBuffer", "uniformAndStorageBuffer")
        for n in (8, 16)
    ]
    + [f"shader{memory}Int64Atomics" for memory in ("Buffer", "Shared")]
    + [
        f"shader{memory}Float{bits}Atomic{operations}"
        for memory in ("Buffer", "Shared")
        for bits in (16, 32, 64)
        for operations in ("s", "Add", "MinMax")
    ]
    + [f"shaderStorageImage{access}WithoutFormat" for access in ("Read", "Write")]
    + ["shaderSubgroupExtendedTypes", "subgroupSizeControl", "computeFullSubgroups"]
    + ["cooperativeMatrix", "vulkanMemoryModel", "scalarBlockLayout"]
)


class Simulator(Device):
    """Runs kernels on NumPy, with no driver. A changed setting applies from the next launch."""

    name = kind = "simulator"
    limits = Limits(
        [_UNLIMITED] * 3,
        dict.fromkeys(("storage", "uniform"), _UNLIMITED),
        {"storage": 1, "uniform": 1},
        max_loop_iterations=0,
        workgroup_size=[_MAX_INVOCATIONS] * 3,
        workgroup_invocations=_MAX_INVOCATIONS,
        shared_bytes=_MAX_SHARED_BYTES,
        push_bytes=_UNLIMITED,
        storage_buffers=_UNLIMITED,
    )

    def __init__(self, counts_traffic: bool = False) -> None:
        self.traffic: Traffic | None = defaultdict(Counter) if counts_traffic else None
        """The counts that `launcher.profile` reports, of all launches so far."""
        self.sanitize = _is_set("SPVBUILD_SANITIZE") and not counts_traffic
        """Whether a race, a missed barrier or an undefined value raises `spvbuild.Error`."""
        self.pessimistic = _is_set("SPVBUILD_PESSIMISTIC") and not counts_traffic
        """Whether the simulator is the worst device that Vulkan allows."""
        self.exact = frozenset()
        self.debugged: int | tuple[int, ...] | None = None
        """The global id that stops at `breakpoint()`; None for the first to reach one."""
        self.subgroup_size = 32
        self.lock = reentrant_lock()
        self._pool: dict[_Buffer, NDArray[Any]] = {}
        """The latest buffers, oldest first, with their bytes, which are reused after a release."""

    @property
    def subgroup_size(self) -> int:
        """The number of lanes in a subgroup: a power of two from 4 to 128."""
        return self._subgroup_size

    @subgroup_size.setter
    def subgroup_size(self, size: int) -> None:
        if size not in _SUBGROUP_SIZES:
            raise ArgumentValueError(
                f"subgroup_size must be one of {_SUBGROUP_SIZES}, not {size!r}"
            )
        self._subgroup_size = int(size)

    @property
    def exact(self) -> frozenset[str]:
        """The operations that are correctly rounded even on the pessimistic simulator."""
        return self._exact

    @exact.setter
    def exact(self, names: Iterable[str]) -> None:
        given = frozenset([names] if isinstance(names, str) else names)
        for name in given.difference(_MAY_BE_EXACT):
            hint = suggestion(str(name), _MAY_BE_EXACT)
            raise ArgumentValueError(f"exact takes names such as 'f32 fma', not {name!r}{hint}")
        self._exact = given

    @property
    def driver(self) -> str:  # type: ignore[override]
        mode = "pessimistic simulator"
        mode += f" with exact {' and '.join(sorted(self.exact))}" if self.exact else ""
        return f"{mode if self.pessimistic else 'simulator'}, NumPy {np.__version__}"

    @property
    def settings(self) -> Hashable:  # type: ignore[override]
        return self.driver, self.subgroup_size

    @property
    def features(self) -> frozenset[str]:
        return _FEATURES

    def has(self, feature: str) -> bool:
        return True

    def missing_requirements(self, shader: Shader) -> list[str]:
        entry, size = shader.entry, self.subgroup_size
        missing = sorted(_UNSUPPORTED_FLOAT_CONTROLS.intersection(shader.binary.capabilities))
        for name, need, limit in [
            ("maxComputeWorkGroupInvocations", math.prod(entry.workgroup), _MAX_INVOCATIONS),
            ("maxComputeSharedMemorySize", entry.shared_bytes, _MAX_SHARED_BYTES),
        ]:
            missing += [f"{name} of {need}, not {limit}"] * (need > limit)
        if shader.launch.full_subgroups and entry.workgroup[0] % size:
            missing.append(f"a workgroup of whole subgroups of {size} along x")
        return missing

    def is_accurate(self, operation: str) -> bool:
        return operation in self.exact if self.pessimistic else operation != "f64 fma"

    def matrix_shape(self, a: str, b: str, accumulator: str) -> tuple[int, int, int]:
        """The usual shapes of GPUs. The simulator runs any other too."""
        return 16, 16, 32 // int(a[1:])

    def allocate(self, nbytes: int, near_host: bool = False) -> _Buffer:
        """Reuses a released buffer, as fresh pages cost a launch more than its arithmetic."""
        nbytes += -nbytes % 4  # An atomic on a narrow element takes its whole word.
        run_cleanups()
        pool = self._pool
        fits = [b for b, held in pool.copy().items() if len(held) == nbytes and b.is_released]
        with self.lock:
            spare = pool.pop(fits[-1], None) if fits else None  # Another call may have taken it.
            try:
                buffer = _Buffer(np.zeros(nbytes, np.uint8) if spare is None else spare)
                if self.pessimistic:
                    buffer.bytes[:] = garbage_bytes(nbytes)
            except (MemoryError, ValueError):
                raise DeviceError(f"the simulator is out of memory for {nbytes} bytes") from None
            pool[buffer] = buffer.bytes
            self._trim_pool()
            return buffer

    def _trim_pool(self) -> None:
        pool = self._pool
        for oldest in list(pool):
            if len(pool) <= _MAX_POOL_BUFFERS and sum(map(len, pool.values())) <= _MAX_POOL_BYTES:
                break
            pool.pop(oldest, None)

    def write(self, memory: Any, offset: int, array: NDArray[Any]) -> None:
        with self.lock:
            _typed(memory, offset, array)[...] = array

    def read(self, memory: Any, offset: int, out: NDArray[Any]) -> None:
        with self.lock:
            out[...] = _typed(memory, offset, out)

    def is_on_host(self, memory: Any) -> bool:
        return True

    def share_with_host(self, memory: _Buffer, holder: object) -> NDArray[Any]:
        return memory.bytes

    def copy_step(self, source: Any, seen: View, target: Any, written: View) -> Step:
        def copy() -> None:
            with self.lock:
                _items(target, written)[...] = _items(source, seen)

        return copy

    def clear(self, memory: Any, nbytes: int) -> None:
        with self.lock:
            memory.bytes[:nbytes] = 0

    def compile(self, shader: Shader) -> Pipeline:
        return _Pipeline(self, with_float_controls(shader, self))

    def allocate_image(self, texels: ImageDescription) -> Any:
        from spvbuild.runtime.simulator.textures import Texture

        run_cleanups()
        texture = Texture(texels)
        if self.pessimistic:
            texture.copy(garbage_bytes(len(texture.bytes)), into_image=True)
        return texture

    def copy_texels(self, image: Any, span: Span, into_image: bool) -> None:
        with self.lock:
            image.copy(span.memory.bytes[span.offset :][: span.nbytes], into_image)

    def wait(self) -> None:
        with self.lock:  # For another thread's launch.
            pass


class _Pipeline(Pipeline):
    def __init__(self, device: Simulator, shader: Shader) -> None:
        self.device, self.shader = device, shader
        # The pipeline passes wrote the module for these two, so a recording must keep them.
        self._pessimistic, self._exact = device.pessimistic, device.exact
        self._programs: dict[tuple[int, bool], Program] = {}
        self.program()

    def bind(self, extents: tuple[Any, ...], groups: Groups) -> Binding:
        return _Binding(self, extents, groups)

    def program(self) -> Program:
        """The program for the device's current `subgroup_size` and `sanitize`."""
        device = self.device
        if (key := (device.subgroup_size, device.sanitize)) not in self._programs:
            from spvbuild.runtime.simulator.program import Program, lower

            lowered = lower(self.shader, device, self._pessimistic, self._exact)
            self._programs[key] = Program(self.shader, lowered, device.sanitize, device.traffic)
        return self._programs[key]


class _Binding(Binding):
    def __init__(self, pipeline: _Pipeline, extents: tuple[Any, ...], groups: Groups) -> None:
        self._pipeline, self._extents, self._groups = pipeline, extents, groups

    def dispatch(self, memories: tuple[Any, ...], offsets: tuple[int, ...], push: bytes) -> None:
        parts = zip(memories, offsets, self._extents, strict=True)
        spans = [part[2] if isinstance(part[2], tuple) else Span(*part) for part in parts]
        pairs = zip(self._pipeline.shader.entry.resources, memories, strict=True)
        outputs = [memory for resource, memory in pairs if resource.written]
        # NumPy's error state is a context variable. Before 3.12, Python crashes if a finalizer
        # sets one while the code that it interrupts is setting one in the same context.
        run = partial(copy_context().run, self._run, spans, push)
        # A kernel's loads and stores are apart in time, so it would undo a finalizer's writes.
        guard_copy_back(self._pipeline.device, outputs, run)

    def _run(self, spans: Sequence[Any], push: bytes) -> None:
        device = self._pipeline.device
        with device.lock:
            self._pipeline.program().run(spans, push, self._groups, device.debugged)


class _Buffer:
    def __init__(self, bytes: NDArray[Any]) -> None:
        self.bytes = bytes
        self.release = vars(self).clear  # The runtime may still have the buffer in a key.

    @property
    def is_released(self) -> bool:
        return not vars(self)


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")


def _typed(memory: _Buffer, offset: int, like: NDArray[Any]) -> NDArray[Any]:
    return np.ndarray(like.shape, like.dtype.newbyteorder("="), memory.bytes[offset:])


def _items(memory: _Buffer, view: View) -> NDArray[Any]:
    return np.ndarray(view.shape, f"V{view.itemsize}", memory.bytes, view.offset, view.strides)
