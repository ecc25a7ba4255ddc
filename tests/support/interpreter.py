"""A slow, plain interpreter for the random kernels: the referee when the device disagrees."""

import copy

from spvbuild.ir import Decoration, Op, StorageClass
from spvbuild.ir.meaning import evaluate_constants
from spvbuild.ir.model import incoming
from spvbuild.ir.operations import operation_of
from spvbuild.ir.types import bits_of, length_of, part_of, pointee_of, width_of


def interpret(module, memory, watch=None):
    """Runs one invocation. `memory` has each variable's value, by binding or built-in, or `push`.

    `watch` is given each instruction once it has run, and all the values so far.
    """
    values = {"watch": watch or (lambda *_: None)}
    for found in module.globals:
        if found.op == Op.Variable:
            keys = [(d.kind, *d.operands) for d in found.decorations] or ["push"] * (
                found.operands[0] == StorageClass.PushConstant
            )
            given = [memory[key] for key in keys if key in memory]
            values[found] = (given, 0) if given else _new_variable(found, values)
        elif found.op == Op.ConstantComposite:
            values[found] = [values[part] for part in found.operands]
        elif found.op in (
            Op.Constant,
            Op.ConstantTrue,
            Op.ConstantFalse,
            Op.ConstantNull,
            Op.Undef,
        ):
            values[found] = bits_of(found) or _zero(found.type)
    _call(module.entry_points[0].operands[1], values)


def binding(number):
    return Decoration.Binding, number


def built_in(kind):
    return Decoration.BuiltIn, kind


def _zero(type):
    length = length_of(type)
    return [_zero(part_of(type, index)) for index in range(length)] if length else 0


def _new_variable(variable, values):
    initial = variable.operands[1:]
    return [copy.deepcopy(values[initial[0]]) if initial else _zero(pointee_of(variable))], 0


def _call(function, values):
    block, previous = function.entry, None
    while True:
        phis = block.phis()
        values.update(
            {p: values[v] for p in phis for v, source in incoming(p) if source is previous}
        )
        *body, last = block.instructions()[len(phis) :]
        for instruction in body:
            if instruction.op not in (Op.SelectionMerge, Op.LoopMerge):
                values[instruction] = _execute(instruction, values)
        for instruction in (*phis, *body):
            values["watch"](instruction, values)
        first, *rest = last.operands or [None]
        if last.op in (Op.Return, Op.ReturnValue):
            return values.get(first)
        if last.op == Op.Switch:
            first = dict(zip(rest[1::2], rest[2::2], strict=True)).get(values[first], rest[0])
        elif last.op == Op.BranchConditional:
            first = rest[0] if values[first] else rest[1]
        block, previous = first, block


def _execute(instruction, values):
    operation, operands = operation_of(instruction)
    given = [values.get(operand, operand) for operand in operands]
    first = given[0]
    match operation:
        case Op.Variable:
            return _new_variable(instruction, values)
        case Op.AccessChain | Op.InBoundsAccessChain:
            return _walk(first, given[1:])
        case Op.Load:
            return copy.deepcopy(first[0][first[1]])
        case Op.Store:
            first[0][first[1]] = copy.deepcopy(given[1])
            return None
        case Op.FunctionCall:
            return _call(first, values | dict(zip(first.parameters, given[1:], strict=True)))
        case Op.CompositeExtract:
            holder, key = _walk(([first], 0), given[1:])
            return holder[key]
        case Op.CompositeInsert:
            whole = copy.deepcopy(given[1])
            holder, key = _walk(([whole], 0), given[2:])
            holder[key] = first
            return whole
        case Op.CompositeConstruct:
            is_vector = instruction.type.op == Op.TypeVector
            return [lane for part in given for lane in _lanes(part)] if is_vector else given
        case Op.VectorShuffle:
            return [(first + given[1])[lane] for lane in given[2:]]
        case Op.ArrayLength:
            return len(first[0][first[1]][given[1]])
        case Op.Bitcast | Op.CopyObject:
            return first
        case Op.Any | Op.All:
            return int((any if operation == Op.Any else all)(first))
    typed = [(_lanes(value), width_of(o.type)) for value, o in zip(given, operands, strict=True)]
    lanes = evaluate_constants(operation, width_of(instruction.type), typed)
    assert lanes is not None, f"{instruction} is undefined for {given}"
    return lanes if instruction.type.op == Op.TypeVector else lanes[0]


def _walk(pointer, indices):
    for index in indices:
        pointer = (pointer[0][pointer[1]], index)
    return pointer


def _lanes(value):
    return value if isinstance(value, list) else [value]
