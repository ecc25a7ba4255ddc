"""What image instructions need beyond their signatures, and where images cannot go."""

from __future__ import annotations

from spvbuild.analysis.validity.signatures.images import OPTIONAL, Image, image_of
from spvbuild.analysis.validity.signatures.wants import unmet
from spvbuild.analysis.validity.subject import Faults, Subject, named, operands_of_kind
from spvbuild.analysis.validity.types import HANDLES
from spvbuild.ir import Instruction, Op
from spvbuild.ir.grammar import FORMS, enum_name, opcodes_in, set_bits
from spvbuild.ir.names import Dim, ImageOperands

_IMAGE_OPS = opcodes_in("Image") | {Op.ImageTexelPointer}
_BY_INDEX = named(Op, "ImageRead ImageWrite ImageFetch")
_STORAGE_NEEDS = {Dim.Dim1D: "Image1D", Dim.Buffer: "ImageBuffer"}
_WITHOUT_FORMAT = {
    Op.ImageRead: "StorageImageReadWithoutFormat",
    Op.ImageWrite: "StorageImageWriteWithoutFormat",
}
_LEVELS_ANYWHERE = "ImageGatherBiasLodAMD ImageReadWriteLodAMD ImageFootprintNV"
_ATOMIC_FORMATS = ("R32f", "R32i", "R32ui", "R64i", "R64ui")
_EXTENDS = ImageOperands.SignExtend | ImageOperands.ZeroExtend
_ORDERS = ImageOperands.MakeTexelAvailable | ImageOperands.MakeTexelVisible


def faults(subject: Subject) -> Faults:
    for instruction in subject.body:
        op, operands = instruction.op, instruction.operands
        if op in _IMAGE_OPS and operands and (image := image_of(operands[0])):
            at = next(operands_of_kind(instruction, "ImageOperands"), len(operands))
            mask, *given = operands[at:] or [0]
            yield from _optional_faults(instruction, mask, given)
            if problem := _problem(op, image, mask):
                yield instruction, problem
            for needed in _needs(op, image, mask):
                yield from subject.require(instruction, needed)
        moved = operands[1].type if op == Op.Store else instruction.type
        if op in (Op.Store, Op.Select) and subject.holds(moved, *HANDLES):
            yield from subject.require(instruction, "BindlessTextureNV")
        for user in instruction.users if op == Op.SampledImage else ():
            if user.block is not instruction.block or user.op in (
                Op.Phi,
                Op.Select,
                Op.FunctionCall,
            ):
                yield instruction, "is used by other than an image instruction in its block"


def _optional_faults(instruction: Instruction, mask: int, given: list[Instruction]) -> Faults:
    wants = [(bit, want) for bit in set_bits(mask) for want in OPTIONAL.get(bit, ())]
    if found := unmet([want for _, want in wants], given, [instruction, *instruction.operands]):
        bit, want = wants[found[0]]
        yield (
            instruction,
            f"has the wrong {enum_name('ImageOperands', bit)}: it must be {want.words}",
        )


def _problem(op: int, image: Image, mask: int) -> str | None:
    if "ExplicitLod" in FORMS[op].name and not mask & (ImageOperands.Lod | ImageOperands.Grad):
        return "has neither Lod nor Grad"
    if mask & _ORDERS and not mask & ImageOperands.NonPrivateTexel:
        return "lacks NonPrivateTexel"
    if op in _BY_INDEX and image.multisampled and not mask & ImageOperands.Sample:
        return "does not say which sample"
    if op in _BY_INDEX and image.format_name.endswith("i") and not mask & _EXTENDS:
        is_signed = not image.format_name.endswith("ui")
        if is_signed != image.texel.operands[1]:
            return f"has an image whose texels lack the signedness of {image.format_name}"
    return None


def _needs(op: int, image: Image, mask: int) -> list[str]:
    name, is_stored = FORMS[op].name, op in _WITHOUT_FORMAT
    has_level = mask & (ImageOperands.Lod | ImageOperands.Bias)
    needs = {
        _LEVELS_ANYWHERE: has_level and "Lod" not in name and "Fetch" not in name,
        _STORAGE_NEEDS.get(image.dim, ""): is_stored,
        "ImageCubeArray": is_stored and image.arrayed and image.dim == Dim.Cube,
        "ImageMSArray": is_stored and image.arrayed and image.multisampled,
        "AtomicFloat16VectorNV": op == Op.ImageTexelPointer
        and image.format_name not in _ATOMIC_FORMATS,
    }
    if is_stored and not image.format and image.dim != Dim.SubpassData:
        needs[_WITHOUT_FORMAT[op]] = True
    return [capabilities for capabilities, is_needed in needs.items() if is_needed]
