"""Images and samplers, and how a launch gets them from its arguments."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from spvbuild.artifact.manifest import Resource
from spvbuild.errors import ArgumentTypeError, ArgumentValueError, DeviceError, suggestion
from spvbuild.runtime.arrays.device_array import (
    DeviceArray,
    allocate,
    as_array,
    native,
    span_of,
    to_device,
)
from spvbuild.runtime.arrays.host_reads import HostReadable
from spvbuild.runtime.arrays.packing import describe
from spvbuild.runtime.device.fault_tracking import Flow
from spvbuild.runtime.device.interface import Allocation, Device, Span
from spvbuild.runtime.device.streams import Work, queue_now
from spvbuild.runtime.device.texels import FORMATS, Texels, texels_of
from spvbuild.runtime.launch.arguments import Arguments
from spvbuild.runtime.launch.buffers import BufferParameter

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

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

    def copy(self, span: Span, into_image: bool) -> Work:
        ends = [(span.memory,), (self.memory,)]
        flow = Flow(ends[0], ends[1]) if into_image else Flow(ends[1], ends[0])
        return Work(partial(self.device.copy_texels, self.memory, span, into_image), [flow])


class Image(HostReadable):
    """A copy of an array that stays on the device as an image, between launches.

    The first parameter that it is given to decides its kind and format, as it would for the array.
    """

    __module__ = "spvbuild"

    def __init__(self, array: ArrayLike) -> None:
        source = to_device(array)
        self.shape, self.dtype, self.device = source.shape, source.dtype, source.device
        self._held: DeviceArray | _Texture = source

    def _download(self) -> NDArray[Any]:
        if isinstance(held := self._held, DeviceArray):
            return held._download()
        array = allocate(self.device, self.shape, self.dtype)
        queue_now(self.device, held.copy(_whole(array), into_image=False))
        return array._download()

    def _assign(self, values: NDArray[Any]) -> None:
        raise ArgumentTypeError("only a kernel can change an image; make another from .numpy()")

    def __reduce__(self) -> tuple[Any, ...]:
        return Image, (self.numpy(),)

    def __repr__(self) -> str:
        return f"Image(shape={self.shape}, dtype={self.dtype})"

    def _as(self, texels: Texels, name: str) -> _Texture:
        if isinstance(held := self._held, DeviceArray):
            texture = _Texture(self.device, texels)
            queue_now(self.device, texture.copy(_whole(held), into_image=True))
            # Of several threads that get here at once, the first decides.
            self._held = held = vars(self).setdefault("_texture", texture)
            self._identity = held.memory
        assert isinstance(held, _Texture)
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

    def place(self, needs_an_element: bool) -> tuple[Any, ...]:
        spans = super().place(needs_an_element)
        bound: list[Any] = list(spans[: self._buffer_count])
        of_arrays = iter(spans[self._buffer_count :])
        outputs = [image for parameter, image in self._images if parameter.resource.written]
        for parameter, value, texels, sampler in self._handles:
            is_written, texture = parameter.resource.written, None
            if texels and not isinstance(value, Image):
                texture = self._stand_in(texels, span := next(of_arrays))
                if is_written:
                    self._return_texels(texture, span, value)
            elif texels:
                texture = value._as(texels, parameter.name)
                if not is_written and value in outputs:
                    before = allocate(self.device, value.shape, value.dtype)
                    self._copies.append(before)
                    self.before.append(texture.copy(_whole(before), into_image=False))
                    texture = self._stand_in(texels, _whole(before))
            bound.append((texture.memory if texture else None, sampler))
        return tuple(bound)

    def _stand_in(self, texels: Texels, span: Span) -> _Texture:
        texture, self.can_be_bound_again = _Texture(self.device, texels), False
        self._copies.append(texture)
        self.before.append(texture.copy(span, into_image=True))
        return texture

    def _return_texels(self, texture: _Texture, span: Span, array: Any) -> None:
        work = texture.copy(span, into_image=False)
        if isinstance(array, DeviceArray):
            self._add_copy_back(work, span.memory)
        else:
            self._after.append(work)


def _whole(array: DeviceArray) -> Span:
    span = span_of(array, 1)
    assert span is not None
    return span
