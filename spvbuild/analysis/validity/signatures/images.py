"""Images: their instructions, and the optional operands that follow a mask."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from spvbuild.analysis.validity.signatures import wants as w
from spvbuild.analysis.validity.signatures.wants import (
    ANY,
    CONSTANT,
    FLOAT,
    FLOATS,
    INT,
    INTS,
    Signatures,
    Want,
)
from spvbuild.ir import Instruction, Op, StorageClass
from spvbuild.ir.grammar import enum_name
from spvbuild.ir.names import Dim, ImageOperands
from spvbuild.ir.types import storage_of

_AXES = {Dim.Dim1D: 1, Dim.Buffer: 1, Dim.Dim3D: 3, Dim.Cube: 3}


class Image(NamedTuple):
    """The operands of an image type."""

    texel: Instruction
    dim: int
    depth: int
    arrayed: int
    multisampled: int
    sampled: int
    """1 for an image that is sampled, 2 for one that is stored to."""
    format: int

    @property
    def format_name(self) -> str:
        return enum_name("ImageFormat", self.format)

    @property
    def axes(self) -> int:
        return _AXES.get(self.dim, 2)

    @property
    def has_levels(self) -> bool:
        return self.dim <= Dim.Cube and not self.multisampled


def image_of(subject: Instruction) -> Image | None:
    """From an image, a sampled image, a pointer to one, or the type of any of them."""
    type = w.type_of(subject)
    type = type.operands[1] if type.op == Op.TypePointer else type
    type = type.operands[0] if type.op == Op.TypeSampledImage else type
    return Image(*type.operands[:7]) if type.op == Op.TypeImage else None


def _with_image(words: str, holds: Callable[[Image, Instruction], bool]) -> Want:
    """A test of the first operand's image and the subject's type. Without an image it holds."""
    return Want(words, lambda x, row: not (i := image_of(row[1])) or holds(i, w.type_of(x)))


def _image(words: str, holds: Callable[[Image], object]) -> Want:
    return _with_image(words, lambda image, _: bool(holds(image)))


def _at_least(count: Callable[[Image], int]) -> Want:
    return _with_image("one for each axis", lambda image, t: w.count_of(t) >= count(image))


def _exactly(count: Callable[[Image], int]) -> Want:
    return _with_image("one for each axis", lambda image, t: w.count_of(t) == count(image))


def _texel_axes(image: Image) -> int:
    """A cube's face and layer share an axis."""
    return image.axes + (image.arrayed and image.dim != Dim.Cube)


_IMAGE, _COMBINED = w.a("an image", Op.TypeImage), w.a("a sampled image", Op.TypeSampledImage)
_FOR_SAMPLING = _image("declared for sampling", lambda image: image.sampled == 1)
_FOR_STORAGE = _image("declared for storage", lambda image: image.sampled == 2)
_LEVELLED = _image("with levels", lambda image: image.has_levels)
_MULTISAMPLED = _image("multisampled", lambda image: image.multisampled)
_NO_CUBE = _image("no cube", lambda image: image.dim != Dim.Cube)
_SAMPLED = _COMBINED & _image("not multisampled", lambda image: not image.multisampled)
_COMPARED = _SAMPLED & _image("not 3D", lambda image: image.dim != Dim.Dim3D)
_PROJECTED = _image("of one layer", lambda image: not image.arrayed) & _NO_CUBE
_GATHERED = _SAMPLED & _image("2D or a cube", lambda i: i.dim in (Dim.Dim2D, Dim.Cube, Dim.Rect))
_SIZED = _image("with no levels", lambda image: not image.has_levels or image.sampled == 2)
_POINTER = w.pointer_to(_IMAGE)

_TEXELS = w.NUMERIC & _with_image("of the image's type", lambda i, t: w.component_of(t) is i.texel)
_TEXEL, _FOUR = _TEXELS & w.SCALAR, _TEXELS & w.lanes(4)
_IN_IMAGE = Want("in the Image storage class", lambda x, _: storage_of(x) == StorageClass.Image)
_PLACE = FLOATS & _at_least(lambda image: image.axes + image.arrayed)
_RAY = FLOATS & _at_least(lambda image: image.axes + 1)
_INDEX = INTS & _at_least(_texel_axes)
_SIZE = INTS & _exactly(lambda image: image.axes - (image.dim == Dim.Cube) + image.arrayed)
_DEPTH = FLOAT & w.bits(32)
_SAME_IMAGE = Want(
    "of its image's type",
    lambda x, row: (
        (i := image_of(x)) is not None
        and (other := image_of(row[1])) is not None
        and i._replace(depth=0) == other._replace(depth=0)
    ),
)

SIGNATURES: Signatures = {
    "SampledImage": (_COMBINED & _SAME_IMAGE, _IMAGE, w.a("a sampler", Op.TypeSampler)),
    "Image": (_IMAGE & _SAME_IMAGE, _COMBINED),
    "ImageSampleImplicitLod ImageSampleExplicitLod": (_FOUR, _SAMPLED, _PLACE),
    "ImageSampleDrefImplicitLod ImageSampleDrefExplicitLod": (_TEXEL, _COMPARED, _PLACE, _DEPTH),
    "ImageSampleProjImplicitLod ImageSampleProjExplicitLod": (_FOUR, _SAMPLED & _PROJECTED, _RAY),
    "ImageSampleProjDrefImplicitLod ImageSampleProjDrefExplicitLod": (
        _TEXEL,
        _COMPARED & _PROJECTED,
        _RAY,
        _DEPTH,
    ),
    "ImageGather": (_FOUR, _GATHERED, _PLACE, w.WORD & CONSTANT),
    "ImageDrefGather": (_FOUR, _GATHERED, _PLACE, _DEPTH),
    "ImageFetch": (_FOUR, _IMAGE & _FOR_SAMPLING & _NO_CUBE, _INDEX),
    "ImageRead": (_FOUR, _IMAGE & _FOR_STORAGE, _INDEX),
    "ImageWrite": (ANY, _IMAGE & _FOR_STORAGE, _INDEX, _TEXELS),
    "ImageTexelPointer": (
        w.pointer_to(_TEXELS | FLOATS & w.bits(16)) & _IN_IMAGE,
        _POINTER,
        INTS & _exactly(_texel_axes),
        INT
        & (_MULTISAMPLED | Want("0", lambda x, _: x.op == Op.ConstantNull or x.operands == [0])),
    ),
    "ImageQuerySize": (_SIZE, _IMAGE & _SIZED),
    "ImageQuerySizeLod": (_SIZE, _IMAGE & _LEVELLED & _FOR_SAMPLING, INT),
    "ImageQueryLevels": (INT, _IMAGE & _LEVELLED & _FOR_SAMPLING),
    "ImageQuerySamples": (INT, _IMAGE & _MULTISAMPLED & _image("2D", lambda i: i.dim == Dim.Dim2D)),
    "ImageQueryLod": (FLOATS & w.lanes(2), _COMBINED, FLOATS & _at_least(lambda i: i.axes)),
}


def _in(*names: str) -> Want:
    words = f"given to {' or '.join(names)} instructions"
    ops = {op for name, op in vars(Op).items() if any(part in name for part in names)}
    return Want(words, lambda _, row: row[0].op in ops)


_SLOPE = _in("ExplicitLod", "Footprint") & FLOATS & _exactly(lambda image: image.axes)
_OFFSET = INTS & _exactly(lambda image: image.axes) & _NO_CUBE
_FETCHED = _in("Fetch", "Read", "Write")

OPTIONAL = {
    ImageOperands.Bias: (_in("ImplicitLod", "Gather", "Footprint") & FLOAT & _LEVELLED,),
    ImageOperands.Lod: (
        (_in("ExplicitLod", "Gather", "Footprint") & FLOAT | _FETCHED & INT) & _LEVELLED,
    ),
    ImageOperands.Grad: (_SLOPE, _SLOPE),
    ImageOperands.ConstOffset: (_OFFSET & CONSTANT,),
    ImageOperands.Offset: (_in("Gather") & _OFFSET,),
    ImageOperands.ConstOffsets: (_in("Gather") & w.a("an array", Op.TypeArray) & CONSTANT,),
    ImageOperands.Sample: (_FETCHED & INT & _MULTISAMPLED,),
    ImageOperands.MinLod: (FLOAT & _LEVELLED,),
    ImageOperands.MakeTexelAvailable: (_in("Write"),),
    ImageOperands.MakeTexelVisible: (_in("Read"),),
    ImageOperands.Offsets: (ANY,),
}
"""For each bit of the mask, the operands that it brings."""
