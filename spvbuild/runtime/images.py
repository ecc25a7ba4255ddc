"""Images and samplers, and how a launch gets them from its arguments."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from spvbuild.artifact.manifest import Resource
from spvbuild.errors import ArgumentTypeError, ArgumentValueError, DeviceError, suggestion
from spvbuild.runtime.arguments import Arguments
from spvbuild.runtime.arrays import DeviceArray, allocate, as_array, native, span_of, to_device
from spvbuild.runtime.buffers import BufferParameter
from spvbuild.runtime.device import Allocation, Device, Span, perform
from spvbuild.runtime.faults import raise_faults
from spvbuild.runtime.packing import describe
from spvbuild.runtime.texels import FORMATS, Texels, texels_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

Filter = Literal["nearest", "linear"]
Address = Literal["clamp", "repeat", "mirror", "border"]
_TEXEL_ALIGNMENT = 16


class Sampler:
    """How a shader reads between an image's texels, and outside it. A `border` is zero."""

    __module__ = "spvbuild"

    def __init__(self, filter: Filter = "nearest", address: Address = "clamp") -> None:
        for name, value, choices in (("filter", filter, Filter), ("address", address, Address)):
            if not isinstance(value, str) or value not in get_args(choices):
                hint = suggestion(str(value), get_args(choices))
                raise ArgumentValueError(f"a sampler has no {name} {value!r}{hint}")
        self._identity = (filter, address)

    @property
    def filter(self) -> Filter:
        return self._identity[0]

    @property
    def address(self) -> Address:
        return self._identity[1]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sampler) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"Sampler(filter={self.filter!r}, address={self.address!r})"


class _Texture(Allocation):
    __slots__ = ("texels",)

    def __init__(self, device: Device, texels: Texels) -> None:
        super().__init__(device, device.allocate_image(texels))
        self.texels = texels

    def copy(self, span: Span, into_image: bool, kept: Any) -> None:
        step = partial(self.device.copy_texels, self.memory, span, into_image)
        perform(self.device, step, (self, kept))


class Image:
    """A copy of an array that stays on the device as an image, between launches.

    The first parameter that it is given to decides its kind and format, as it would for the array.
    """

    __module__ = "spvbuild"

    def __init__(self, array: ArrayLike) -> None:
        source = to_device(array)
        self.shape, self.dtype, self.device = source.shape, source.dtype, source.device
        self._held: DeviceArray | _Texture = source
        self._forming = threading.Lock()

    def numpy(self) -> NDArray[Any]:
        """A copy on the host, once the work queued so far has given it its values."""
        if isinstance(held := self._held, DeviceArray):
            return held.numpy()
        array = allocate(self.device, self.shape, self.dtype)
        self.device.copy_texels(held.memory, _whole(array), into_image=False)
        values = array.numpy()
        raise_faults(self.device, reading=held)
        return values

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentValueError("an image cannot reach the host without a copy")
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return Image, (self.numpy(),)

    def __repr__(self) -> str:
        return f"Image(shape={self.shape}, dtype={self.dtype})"

    def _as(self, texels: Texels, name: str) -> _Texture:
        with self._forming:
            if isinstance(held := self._held, DeviceArray):
                texture = _Texture(self.device, texels)
                self.device.copy_texels(texture.memory, _whole(held), into_image=True)
                self._held = held = texture
                self._identity = texture.memory
        if held.texels != texels:
            raise ArgumentValueError(
                f"{name} takes a {texels.shape} image of {texels.format}, and this one was first"
                f" used as a {held.texels.shape} image of {held.texels.format}; make another"
            )
        return held


class ImageParameter(BufferParameter):
    """An array for it reaches the device as any buffer does, and is then copied to an image."""

    def __init__(self, resource: Resource, kernel: str, name: str) -> None:
        self.resource, self.short_name, self.name = resource, name, f"{kernel}: {name}"
        self.array, self.one_element_bytes = None, 0
        if resource.image and (format := resource.image[2]) and format not in FORMATS:
            raise DeviceError(f"{self.name} has the format {format}, which spvbuild cannot launch")

    def accept(self, value: Any) -> tuple[Any, int, bytes]:
        return value, value.nbytes, b""

    def check_reach(self, nbytes: int, device: Device) -> None:
        pass

    def alignment(self, device: Device) -> int:
        return _TEXEL_ALIGNMENT

    def parts(self, value: Any) -> tuple[Any, Texels | None, Sampler | None]:
        """(an array or an `Image`, its texels, a sampler), as far as it has them."""
        kind, sampler = self.resource.kind, None
        if kind == "sampler":
            return None, None, self._sampler(value)
        if kind == "combined image":
            is_pair = isinstance(value, tuple) and len(value) == 2
            value, sampler = (value[0], self._sampler(value[1])) if is_pair else (value, Sampler())
        if not isinstance(value := as_array(value, self.name), np.ndarray | DeviceArray | Image):
            pair = ", alone or in a pair with a spv.Sampler" * (kind == "combined image")
            raise ArgumentTypeError(
                f"{self.name} takes an array or a spv.Image{pair}, not {describe(value)}"
            )
        texels = texels_of(value.shape, native(value.dtype), self.resource.image, self.name)
        return value, texels, sampler

    def _sampler(self, value: Any) -> Sampler:
        if not isinstance(value, Sampler):
            raise ArgumentTypeError(f"{self.name} takes a spv.Sampler, not {describe(value)}")
        return value


class ImageArguments(Arguments):
    """For a kernel with images or samplers, which come after its buffers."""

    def __init__(
        self, parameters: Sequence[BufferParameter], values: Sequence[Any], device: Device | None
    ) -> None:
        pairs = list(zip(parameters, values, strict=True))
        self._handles = [(p, *p.parts(v)) for p, v in pairs if isinstance(p, ImageParameter)]
        self._buffer_count = len(pairs) - len(self._handles)
        self._images = [(p, v) for p, v, _, _ in self._handles if isinstance(v, Image)]
        arrays = [
            (p, v) for p, v, texels, _ in self._handles if texels and not isinstance(v, Image)
        ]
        placed = pairs[: self._buffer_count] + arrays
        super().__init__([p for p, _ in placed], [v for _, v in placed], self._images, device)
        # Samplers alone do not say which device is meant.
        self.can_be_bound_again &= bool(placed or self._images) and all(
            hasattr(v, "_identity") or isinstance(v, Image) for v in values
        )
        self._stand_ins: list[tuple[_Texture, Span | None]] = []
        """Each with where its results go."""

    def place(self, needs_an_element: bool) -> tuple[Any, ...]:
        spans = super().place(needs_an_element)
        bound: list[Any] = list(spans[: self._buffer_count])
        of_arrays = iter(spans[self._buffer_count :])
        outputs = [image for parameter, image in self._images if parameter.resource.written]
        for parameter, value, texels, sampler in self._handles:
            is_written, texture = parameter.resource.written, None
            if texels and not isinstance(value, Image):
                texture = self._stand_in(texels, next(of_arrays), is_written, self)
            elif texels:
                texture = value._as(texels, parameter.name)
                if not is_written and value in outputs:
                    before = allocate(self.device, value.shape, value.dtype)
                    texture.copy(_whole(before), False, before)
                    texture = self._stand_in(texels, _whole(before), False, before)
            bound.append((texture.memory if texture else None, sampler))
        return tuple(bound)

    def collect(self) -> None:
        for texture, span in self._stand_ins:
            if span:
                texture.copy(span, False, self)
        super().collect()

    def _stand_in(self, texels: Texels, span: Span, is_written: bool, kept: Any) -> _Texture:
        texture, self.can_be_bound_again = _Texture(self.device, texels), False
        self._stand_ins.append((texture, span if is_written else None))
        texture.copy(span, True, kept)
        return texture


def _whole(array: DeviceArray) -> Span:
    span = span_of(array, 1)
    assert span is not None
    return span
