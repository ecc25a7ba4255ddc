"""What the runtime needs from a device."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from spvbuild.artifact.launch import Launch
from spvbuild.artifact.manifest import Binary, Entry
from spvbuild.errors import LoadError
from spvbuild.runtime.device.fault_tracking import Trail
from spvbuild.runtime.device.unbroken import Finalized, Unbroken

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from spvbuild.runtime.device.texels import Texels
    from spvbuild.runtime.device.views import View

Groups = tuple[int, int, int]
Step = Callable[[], None]
"""Queues a launch, a copy or a clearing, each time it is called, through `Device.run`."""


class Limits(NamedTuple):
    groups: Sequence[int]
    buffer_bytes: Mapping[str, int]
    """The most that one `storage` or `uniform` binding can reach."""
    buffer_alignment: Mapping[str, int]
    loop_turns: int
    """After how many in all the driver silently ends an invocation's loops; 0 if it never does."""


class Memory(Protocol):
    """A buffer's or an image's, in whatever form its device likes."""

    release: Unbroken
    """Gives it back, at any time and on any thread. Queued work may still use it."""


class Span(NamedTuple):
    memory: Any
    """From `Device.allocate`."""
    offset: int
    nbytes: int


class Shader(NamedTuple):
    """All that it takes to make a pipeline."""

    name: str
    spirv: bytes
    binary: Binary
    entry: Entry
    """Its resources end with the implicit buffers. Its features are this version's."""
    push_bytes: int
    constants: Mapping[int, bytes]
    launch: Launch
    source: Callable[[str], bytes | None]


def incompatibility(kernel: str) -> LoadError:
    return LoadError(f"{kernel} has a manifest that does not fit it; install its package again")


class Binding(ABC):
    """A pipeline with its buffers."""

    @abstractmethod
    def dispatch(self, push: bytes, groups: Groups) -> None:
        """Queue one launch."""


class Pipeline(ABC):
    @abstractmethod
    def bind(self, spans: Sequence[Any]) -> Binding:
        """For each of the entry's resources, a `Span`; or else (image, `Sampler`), either None."""


class Measurement(ABC):
    """The time that a queued step takes on its device."""

    @abstractmethod
    def seconds(self) -> float | None:
        """None until the device is known to have done the step. It never waits."""


class _ByTheClock(Measurement):
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    def seconds(self) -> float:
        return self._seconds


class Device(ABC):
    """Work takes effect in the order of the calls. Only `read` and `wait` wait for it."""

    name: str
    kind: str
    """`discrete`, `integrated`, `virtual`, `cpu`, `other` or `simulator`."""
    driver: str
    limits: Limits
    subgroup_size = 32
    settings: Hashable = None
    """Differs whenever a user has changed `driver` or `subgroup_size`, as the simulator allows.

    Choices and pipelines are cached by it.
    """
    has_timestamps = False
    """Whether `measure` times a step without waiting for it, as tuning needs."""

    @cached_property
    def trail(self) -> Trail:
        return Trail()

    @cached_property
    def lock(self) -> Any:
        """For a device that keeps these three methods, to hold while it does any work."""
        return threading.RLock()

    @cached_property
    def is_held(self) -> Callable[[], bool]:
        """Tells whether the calling thread is keeping other threads' work back."""
        return self.lock._is_owned  # type: ignore[no-any-return]

    def run(self, step: Step) -> None:
        """Calls a step, even from a finalizer that has interrupted another call to the device.

        A step may be called directly where the device is not held.
        """
        step()

    def exclusively(self, calls: Callable[[], None]) -> None:
        """Makes calls to the device, with no other thread's work between them."""
        with self.lock:
            calls()

    @abstractmethod
    def has(self, feature: str) -> bool:
        """By its name in Vulkan, or one from `artifact.function` for cooperative matrices."""

    def lacks(self, shader: Shader) -> list[str]:
        """The features and limits that the shader needs and the device does not have."""
        return []

    def matrix_shape(self, a: str, b: str, accumulator: str) -> tuple[int, int, int]:
        """M, N and K of the best cooperative product of those dtypes; zeros if it has none."""
        return 0, 0, 0

    @abstractmethod
    def allocate(self, nbytes: int, near_host: bool = False) -> Memory:
        """`near_host` is for a few bytes that the host reads far more often than the device."""

    @abstractmethod
    def allocate_image(self, texels: "Texels") -> Memory: ...

    @abstractmethod
    def write(self, memory: Any, offset: int, array: "NDArray[Any]") -> None:
        """Store the elements in C order, whatever the array's strides and byte order."""

    @abstractmethod
    def read(self, memory: Any, offset: int, out: "NDArray[Any]") -> None: ...

    @abstractmethod
    def copier(self, source: Any, seen: "View", target: Any, written: "View") -> Step:
        """The step that copies one view to another, of the same shape and not overlapping it."""

    @abstractmethod
    def copy_texels(self, image: Any, span: Span, into_image: bool) -> None:
        """All of an image, from or to the same texels in C order."""

    @abstractmethod
    def clear(self, memory: Any, nbytes: int) -> None:
        """Zero at least the first `nbytes`."""

    @abstractmethod
    def compile(self, shader: Shader) -> Pipeline: ...

    @abstractmethod
    def wait(self) -> None: ...

    def record(self, steps: Sequence[Step]) -> Step:
        """Runs nothing. Gives a step that does all of them, as often as it is called."""

        def replay() -> None:
            for step in steps:
                step()

        return replay

    def measure(self, step: Step) -> Measurement:
        """Does the step, and times it."""
        self.wait()
        start = time.perf_counter()
        step()
        self.wait()
        return _ByTheClock(time.perf_counter() - start)

    def __repr__(self) -> str:
        return f"<spvbuild.Device {self.name!r}>"


class Allocation(Finalized):
    """Device memory that goes back to the device with the last array that views it."""

    __slots__ = ("device", "memory", "nbytes")

    def __init__(self, device: Device, memory: Memory, nbytes: int = 0) -> None:
        self.__del__ = memory.release
        self.device, self.memory = device, memory
        self.nbytes = nbytes
        """How many hold an array's elements."""
        if device.trail:
            device.trail.overwritten(memory)
