"""Keeps an array's elements as unsigned words, since only those can be compared and exchanged."""

from __future__ import annotations

from spvbuild.analysis.memory import final_uses
from spvbuild.ir import Editor, Instruction, Op
from spvbuild.ir.model import ACCESS_CHAINS
from spvbuild.ir.types import lanes_of, pointee_of, scalar_of, storage_of, width_of

_COMPOSITES = (Op.TypeArray, Op.TypeRuntimeArray, Op.TypeStruct)


def keep_as_words(variable: Instruction, scalar: Instruction, edit: Editor) -> None:
    """Replaces that scalar type throughout the variable. A narrow one takes a whole word."""
    types = {scalar: word_for(scalar, edit)}
    accesses = [(user, pointee_of(pointer)) for user, pointer in final_uses(variable)]
    pointers = [variable]
    for pointer in pointers:
        pointers += [user for user in pointer.users if user.op in ACCESS_CHAINS]
        type = edit.pointer_type(storage_of(variable), _replaced(pointee_of(pointer), types, edit))
        edit.rewrite(pointer, pointer.op, *pointer.operands, type=type)
    edit.module.globals[variable] = edit.module.globals.pop(variable)  # After its new type.
    for access, old in accesses:
        if (new := types.get(old, old)) is old:
            continue
        if access.op == Op.Store:
            pointer, value, *rest = access.operands
            value = edit.zero(new) if old.op in _COMPOSITES else to_word(value, access, edit)
            edit.set_operands(access, [pointer, value, *rest])
        elif access.op == Op.Load:
            users = list(access.users)
            edit.rewrite(access, Op.Load, *access.operands, type=new)
            value = from_word(access, old, access.next, edit)
            for user in users:
                edit.substitute(user, access, value)


def word_for(type: Instruction, edit: Editor) -> Instruction:
    return edit.vector_type(edit.int_type(max(width_of(type), 32)), lanes_of(type))


def to_word(value: Instruction, before: Instruction, edit: Editor) -> Instruction:
    """The bits of a scalar or of each lane, with zeros above them."""
    type, word = value.type, word_for(value.type, edit)
    if scalar_of(type).op == Op.TypeBool:
        return edit.insert(before, Op.Select, word, value, edit.constant(word, 1), edit.zero(word))
    if width_of(type) >= 32:
        return value if type is word else edit.insert(before, Op.Bitcast, word, value)
    if scalar_of(type).op == Op.TypeInt:
        return edit.insert(before, Op.UConvert, word, value)
    if type.op == Op.TypeVector:
        lanes = [to_word(lane, before, edit) for lane in lanes_in(value, before, edit)]
        return edit.insert(before, Op.CompositeConstruct, word, *lanes)
    # Through a pair, as 16-bit integers are a feature of their own.
    pair = edit.vector_type(type, 2)
    halves = edit.insert(before, Op.CompositeConstruct, pair, value, edit.zero(type))
    return edit.insert(before, Op.Bitcast, word, halves)


def from_word(
    word: Instruction, type: Instruction, before: Instruction, edit: Editor
) -> Instruction:
    """The reverse of `to_word`. It ignores the bits above a narrow type's."""
    if scalar_of(type).op == Op.TypeBool:
        return edit.insert(before, Op.INotEqual, type, word, edit.zero(word.type))
    if width_of(type) >= 32:
        return word if word.type is type else edit.insert(before, Op.Bitcast, type, word)
    if scalar_of(type).op == Op.TypeInt:
        return edit.insert(before, Op.SConvert, type, word)
    if type.op == Op.TypeVector:
        words = lanes_in(word, before, edit)
        lanes = [from_word(each, scalar_of(type), before, edit) for each in words]
        return edit.insert(before, Op.CompositeConstruct, type, *lanes)
    halves = edit.insert(before, Op.Bitcast, edit.vector_type(type, 2), word)
    return edit.insert(before, Op.CompositeExtract, type, halves, 0)


def lanes_in(value: Instruction, before: Instruction, edit: Editor) -> list[Instruction]:
    if value.type.op != Op.TypeVector:
        return [value]
    lane, count = value.type.operands
    return [edit.insert(before, Op.CompositeExtract, lane, value, at) for at in range(count)]


def _replaced(
    type: Instruction, types: dict[Instruction, Instruction], edit: Editor
) -> Instruction:
    if type not in types and type.op in (*_COMPOSITES, Op.TypeVector):
        parts = [
            _replaced(each, types, edit) if isinstance(each, Instruction) else each
            for each in type.operands
        ]
        if parts == type.operands:
            types[type] = type
        elif type.op == Op.TypeVector:
            types[type] = edit.declare(type.op, None, *parts)
        else:
            types[type] = edit.declare_new(type.op, None, *parts)
            edit.copy_attributes(type, types[type])
    return types.get(type, type)
