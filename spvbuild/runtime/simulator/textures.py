"""What is bound for a launch: buffers, images and samplers, alone or in arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from spvbuild.errors import DeviceError
from spvbuild.ir.semantics import Components
from spvbuild.runtime.device.texels import PACKED, Texels, parts_of
from spvbuild.runtime.simulator.machine import F32, INDEX, U32
from spvbuild.runtime.simulator.memory import Memory

UNIT = 16
"""The bytes of one texel, and what each element of a binding is aligned to."""
_PACKINGS = dict(
    zip(PACKED, [((11, 11, 10), "f"), ((10, 10, 10, 2), ""), ((10, 10, 10, 2), "ui")], strict=True)
)


class Texture:
    """An image. Whatever its format, a texel is four words, each with one channel's own bits."""

    def __init__(self, texels: Texels) -> None:
        self.lengths, self._is_packed = texels.lengths, texels.format in PACKED
        if self._is_packed:
            self._widths, self._suffix = _PACKINGS[texels.format]
        else:
            channels, width, self._suffix = parts_of(texels.format)
            self._widths = (width,) * len(channels)
        if max(self._widths) > 32:
            raise DeviceError(f"the simulator has no images of {texels.format}")
        self.holds_integers = self._suffix in ("i", "ui")
        self.words = np.zeros((*texels.lengths, 4), U32)
        self.bytes = self.words.reshape(-1).view(np.uint8)
        self.release = vars(self).clear

    def copy(self, bytes: Components, is_inwards: bool) -> None:
        """From or to the texels as an array has them."""
        count = len(self._widths)
        own = self.words.reshape(-1, 4)[:, :count]
        if not self._is_packed:
            theirs = bytes.view(f"u{self._widths[0] // 8}")[: own.size].reshape(own.shape)
            target, source = (own, theirs) if is_inwards else (theirs, own)
            target[:] = source
            return
        theirs, widths = bytes.view(U32)[: len(own), None], np.array(self._widths, U32)
        shifts = widths.cumsum(dtype=U32) - widths
        if is_inwards:
            own[:] = theirs >> shifts & (1 << widths) - 1
        else:
            theirs[:] = (own << shifts).sum(1, keepdims=True)

    def decode(self, words: Sequence[Components]) -> list[Components]:
        """Red, green, blue and alpha, from a texel's words."""
        found = list(map(self._decoded, words, self._widths))
        missing = np.array([[0], [0], [0], [1]], found[0].dtype)
        return [*found, *missing[len(found) :]]

    def encode(self, channels: Sequence[Components]) -> list[Components]:
        found = [
            self._encoded(c, w) & U32.type((1 << w) - 1)
            for c, w in zip(channels, self._widths, strict=False)
        ]
        return found + [np.zeros(1, U32)] * (4 - len(found))

    def _decoded(self, bits: Components, width: int) -> Any:
        if self._suffix == "f":
            half = (bits << max(15 - width, 0)).astype(np.uint16).view(np.float16)
            return bits.view(F32) if width == 32 else half.astype(F32)
        if self._suffix in ("i", "_snorm"):
            bits = (bits << 32 - width).view(np.int32) >> 32 - width
        if self.holds_integers:
            return bits.view(U32)
        return np.maximum(bits.astype(F32) / self._one(width), -1)

    def _encoded(self, values: Components, width: int) -> Any:
        if self.holds_integers or width == 32:
            return values.view(U32)
        if self._suffix == "f":  # The packed ones are halves with no sign and fewer digits.
            half = (values if width == 16 else values.clip(0)).astype(np.float16)
            return half.view(np.uint16).astype(U32) >> max(15 - width, 0)
        fractions = np.nan_to_num(values).clip(-(self._suffix == "_snorm"), 1)
        return np.rint(fractions * self._one(width)).astype(np.int32).view(U32)

    def _one(self, width: int) -> int:
        return (1 << width - (self._suffix == "_snorm")) - 1


class Element(NamedTuple):
    bytes: Components
    is_written: bool
    texture: Texture | None = None
    sampler: Any = None
    offset: int = 0
    """Where it starts in its buffer."""


class Bound(Memory):
    """A binding. The elements of an array are copied end to end, so that any lane can reach any."""

    def __init__(self, elements: Sequence[Element]) -> None:
        self.elements = elements
        self.sizes = np.array([len(element.bytes) for element in elements], INDEX)
        units = -(-self.sizes // UNIT)
        self.starts = units.cumsum() - units
        """In units."""
        super().__init__(
            np.zeros(UNIT * units.sum(), np.uint8) if elements[1:] else elements[0].bytes
        )
        for element, copy in self._copies():
            copy[:] = element.bytes

    def copy_back(self) -> None:
        for element, copy in self._copies():
            if element.is_written:
                element.bytes[:] = copy

    def _copies(self) -> list[tuple[Element, Components]]:
        places = (
            zip(self.elements, self.starts, self.sizes, strict=True) if self.elements[1:] else ()
        )
        return [(element, self.bytes[UNIT * start :][:size]) for element, start, size in places]
