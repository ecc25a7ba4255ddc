"""Gives resources the types that their source declares, where Slang has chosen others."""

from __future__ import annotations

import re

from spvbuild.analysis.memory import by_binding, resource_type
from spvbuild.ir import Decoration, Editor, Instruction, Module, Op
from spvbuild.ir.model import ACCESS_CHAINS
from spvbuild.ir.types import bits_of, part_type, pointee_of, storage_of

_MATRIX_LAYOUT = (Decoration.RowMajor, Decoration.ColMajor, Decoration.MatrixStride)
_FIRST_INDEX = {Op.CompositeExtract: 1, Op.CompositeInsert: 2} | dict.fromkeys(ACCESS_CHAINS, 1)
_SAMPLED, _UNKNOWN_FORMAT = 1, 0
_BYTE_BUFFER = re.compile(r"ByteAddressBuffer (\w+)")
_CONSTRUCTS = (Op.CompositeConstruct, Op.ConstantComposite, Op.SpecConstantComposite)


def add_word_views(edit: Editor, preprocessed: str) -> None:
    """Give each byte-address buffer a `uint32` view. Slang declares only the accessed types."""
    names, u32 = set(_BYTE_BUFFER.findall(preprocessed)), edit.int_type()
    for first, *others in by_binding(edit.module.variables()).values():
        elements = (resource_type(view).operands[0].operands[0] for view in (first, *others))
        if first.name in names and u32 not in elements:
            words = edit.declare_new(Op.TypeRuntimeArray, None, u32)
            edit.decorate(words, Decoration.ArrayStride, 4)
            type = edit.declare_new(Op.TypeStruct, None, words)
            edit.copy_attributes(resource_type(first), type)
            if (array := pointee_of(first)) is not resource_type(first):
                type = edit.declare(array.op, None, type, *array.operands[1:])
            edit.copy_attributes(first, edit.global_variable(storage_of(first), type, None))


def clear_sampled_formats(edit: Editor) -> None:
    """Clear the format that Slang gives a sampled image, which may have any of its kind."""
    seen: dict[tuple[object, ...], Instruction] = {}
    for type in list(edit.module.globals):
        if type.op == Op.TypeImage and type.operands[5] == _SAMPLED:
            edit.set_operands(type, [*type.operands[:6], _UNKNOWN_FORMAT])
        is_image = type.op in (Op.TypeImage, Op.TypeSampledImage)
        if is_image and (same := seen.setdefault((type.op, *type.operands), type)) is not type:
            _replace_type(type, same, edit)


def remove_wrappers(edit: Editor) -> None:
    """Remove the structs that Slang wraps around arrays, which would be members in the manifest."""
    module = edit.module
    if not (wrappers := [type for type in module.globals if _is_wrapper(type)]):
        return
    for found, position in [(found, _skip_wrappers(found, edit)) for found in _values(module)]:
        if position is not None:
            edit.replace(found, found.operands[position])
    for type in module.globals:
        if type.op == Op.TypeStruct:
            _take_matrix_layouts(type, edit)
    for wrapper in wrappers:
        _replace_type(wrapper, wrapper.operands[0], edit)


def _values(module: Module) -> list[Instruction]:
    local = (each for f in module.functions for each in (f, *f.parameters, *f.instructions()))
    return [*module.globals, *local]


def _replace_type(old: Instruction, new: Instruction, edit: Editor) -> None:
    for value in _values(edit.module):
        if value.type is old:
            value.type = new
    edit.replace(old, new)


def _is_wrapper(type: Instruction) -> bool:
    return type.op == Op.TypeStruct and (type.name or "").startswith(("_Array_", "_MatrixStorage_"))


def _skip_wrappers(found: Instruction, edit: Editor) -> int | None:
    """Drops the indices into wrappers. Says which operand is the result, if nothing is left."""
    if found.op in _CONSTRUCTS:
        return 0 if _is_wrapper(found.type) else None
    if (first := _FIRST_INDEX.get(found.op)) is None:
        return None
    whole, kept = found.operands[first - 1], found.operands[:first]
    type = pointee_of(whole) if found.op in ACCESS_CHAINS else whole.type
    for index in found.operands[first:]:
        kept += [] if _is_wrapper(type) else [index]
        type = part_type(type, index if isinstance(index, int) else bits_of(index) or 0)
    edit.set_operands(found, kept)
    return None if kept[first:] else 0


def _take_matrix_layouts(struct: Instruction, edit: Editor) -> None:
    for member, type in enumerate(struct.operands):
        while type.op in (Op.TypeArray, Op.TypeRuntimeArray) or _is_wrapper(type):
            for found in type.decorations:
                if found.kind in _MATRIX_LAYOUT:
                    edit.decorate(struct, found.kind, *found.operands, member=member)
            type = type.operands[0]
