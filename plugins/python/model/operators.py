"""Python's operators, as NumPy means them. What needs more than one instruction is in `library`."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from types import MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spvbuild.ir import Op
from spvbuild_plugins.python.errors import Refusal, evaluated
from spvbuild_plugins.python.library import floats, integers, powers
from spvbuild_plugins.python.model import literals, narrowed, vectors
from spvbuild_plugins.python.model.convert import alike, as_type, fits, kind_for, truth, typed
from spvbuild_plugins.python.model.limits import require_count
from spvbuild_plugins.python.model.types import BOOL, Kind, Type, promoted
from spvbuild_plugins.python.model.values import (
    FixedList,
    Number,
    Weak,
    describe,
    is_literal,
    is_static,
    kind_of,
)

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker

_MOST_MULTIPLIED = 16


class Operator(NamedTuple):
    """For each kind of operand, an opcode or a function of the library."""

    symbol: str
    python: Callable[..., Any]
    integers: Any
    floats: Any = None
    bools: Any = None

    @property
    def dunder(self) -> str:
        return self.python.__name__.rstrip("_")


BINARY: dict[type, Operator] = {
    ast.Add: Operator("+", operator.add, Op.IAdd, Op.FAdd),
    ast.Sub: Operator("-", operator.sub, Op.ISub, Op.FSub),
    ast.Mult: Operator("*", operator.mul, Op.IMul, Op.FMul, Op.LogicalAnd),
    ast.Div: Operator("/", operator.truediv, None, Op.FDiv),
    ast.FloorDiv: Operator("//", operator.floordiv, integers.quotient, floats.quotient),
    ast.Mod: Operator("%", operator.mod, integers.remainder, floats.remainder),
    ast.Pow: Operator("**", operator.pow, integers.power, powers.power),
    ast.LShift: Operator("<<", operator.lshift, integers.shift_left),
    ast.RShift: Operator(">>", operator.rshift, integers.shift_right),
    ast.BitAnd: Operator("&", operator.and_, Op.BitwiseAnd, None, Op.LogicalAnd),
    ast.BitOr: Operator("|", operator.or_, Op.BitwiseOr, None, Op.LogicalOr),
    ast.BitXor: Operator("^", operator.xor, Op.BitwiseXor, None, Op.LogicalNotEqual),
}
UNARY: dict[type, Operator] = {
    ast.USub: Operator("-", operator.neg, Op.SNegate, Op.FNegate),
    ast.UAdd: Operator("+", operator.pos, Op.CopyObject, Op.CopyObject),
    ast.Invert: Operator("~", operator.invert, Op.Not, None, Op.LogicalNot),
}
COMPARISONS: dict[type, tuple[str, Callable[..., Any], str]] = {
    ast.Eq: ("==", operator.eq, "Equal"),
    ast.NotEq: ("!=", operator.ne, "NotEqual"),
    ast.Lt: ("<", operator.lt, "LessThan"),
    ast.LtE: ("<=", operator.le, "LessThanEqual"),
    ast.Gt: (">", operator.gt, "GreaterThan"),
    ast.GtE: (">=", operator.ge, "GreaterThanEqual"),
}


def binary(w: Walker, op: type, a: Any, b: Any) -> Any:
    if op is ast.MatMult:
        return vectors.dot(w, a, b)
    how = BINARY[op]
    for name, owner, other in ((f"__{how.dunder}__", a, b), (f"__r{how.dunder}__", b, a)):
        if isinstance(owner, tuple) and isinstance(own := getattr(owner, name, 0), MethodType):
            return w.call(own, other)
    if is_literal(a) and is_literal(b):
        if (known := literals.by_python(op, how.python, a, b)) is not None:
            return known
    elif (op is ast.Add and isinstance(a, str | tuple) and isinstance(b, a.__class__)) or (
        op is ast.Mult and isinstance(a, str | tuple) and isinstance(b, int)
    ):
        require_count(len(a) * b if op is ast.Mult else 0)
        joined = evaluated(how.python, a, b)
        return FixedList(joined) if isinstance(a, FixedList) else joined
    found = _on_numbers(w, op, w.vectorized(a), w.vectorized(b))
    return narrowed.checked(found, partial(literals.by_python, op, how.python), a, b)


def _on_numbers(w: Walker, op: type, a: Any, b: Any) -> Any:
    how = BINARY[op]
    kinds = [kind_for(value, how.symbol) for value in (a, b)]
    if op is ast.Div:
        kinds.append(float)
    if trial := _trial(kinds, a, b):
        return Weak(float if float in kinds else int, trial.make, is_trial=True)
    if all(kind in (int, float) for kind in kinds):
        if float in kinds and isinstance(how.floats, int):
            return literals.float_result(w, how.floats, a, b)
        if float in kinds:
            base = as_type(w, a, w.choices.python_float)
            return literals.untyped(w, _on_numbers(w, op, base, b))
        if not (op is ast.Pow and is_literal(b)):
            results = literals.extremes(op, how.python, a, b)
            return _apply(w, how, *literals.as_integers(w, a, b, results=results))
    if op is ast.Sub and kinds == [BOOL, BOOL]:  # NumPy refuses it, so it can only mean Python's.
        kinds.append(int)
    if op in (ast.LShift, ast.RShift) and _differ_in_sign(kinds):
        shifted = promoted(kinds[:1]).dtype.type
        b = w.lane_by_lane(integers.shift_count, typed(w, b, how.symbol), shifted)
        kinds[1] = b.type
    type = promoted(kinds)
    if op is ast.Pow and is_literal(b) and (found := _small_power(w, as_type(w, a, type), b)):
        return found
    return _apply(w, how, as_type(w, a, type), as_type(w, b, type))


def unary(w: Walker, op: type, value: Any) -> Any:
    how = UNARY[op]
    if is_literal(value) and not (op is ast.Invert and type(value) is not int):
        return how.python(value)
    if isinstance(value, Weak) and value.is_trial:
        return value
    if isinstance(value, Weak) and value.kind is float and how.floats:
        return literals.float_result(w, how.floats, value)
    if isinstance(value, tuple) and hasattr(value, name := f"__{how.dunder}__"):
        return w.call(getattr(value, name))
    return narrowed.checked(_apply(w, how, typed(w, value, how.symbol)), how.python, value)


def compare(w: Walker, op: type, a: Any, b: Any) -> Any:
    """Integers compare exactly, whatever their types."""
    symbol, python, name = COMPARISONS[op]
    are_numbers = kind_of(a) and kind_of(b)
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        if isinstance(a, list | FixedList) != isinstance(b, list | FixedList):
            raise Refusal("a list and a tuple are never equal; write both the same way")
        a, b = tuple(a), tuple(b)
    if is_static((a, b)) and (not are_numbers or np.ndim(a) == np.ndim(b) == 0):
        return evaluated(lambda: bool(python(a, b)))
    if isinstance(a, tuple) and isinstance(b, tuple) and op in (ast.Eq, ast.NotEq):
        pairs = [truth(w, compare(w, ast.Eq, *pair)) for pair in zip(a, b, strict=False)]
        are_equal = reduce(lambda x, y: binary(w, ast.BitAnd, x, y), pairs, len(a) == len(b))
        return compare(w, op, are_equal, True)
    a, b = w.vectorized(a), w.vectorized(b)
    kinds = [kind_for(value, symbol) for value in (a, b)]
    if trial := _trial(kinds, a, b):
        return trial.make(BOOL)
    if literals.are_untyped_floats((a, b)):
        a, b = literals.as_python_floats(w, (a, b))
    a, b = _whole(a, b, op in (ast.Gt, ast.LtE), op), _whole(b, a, op in (ast.Lt, ast.GtE), op)
    kinds = [kind_for(value, symbol) for value in (a, b)]
    if promoted(kinds[:1]).kind != "f" != promoted(kinds[1:]).kind:
        a, b = (literals.as_integers(w, v)[0] if isinstance(v, Weak) else v for v in (a, b))
        kinds = [kind_for(value, symbol) for value in (a, b)]
    if _differ_in_sign(kinds):
        if op in (ast.Gt, ast.GtE):
            a, b = b, a
        across = {"Equal": integers.equal, "NotEqual": integers.unequal}.get(name)
        less = integers.at_most if name.endswith("Equal") else integers.less
        return w.lane_by_lane(across or less, typed(w, a, symbol), typed(w, b, symbol))
    type = promoted([*kinds, int])
    if type.kind != "f" and not all(fits(value, type) for value in (a, b) if is_literal(value)):
        known = python(*(value if is_literal(value) else 0 for value in (a, b)))
        return w.emit.constant(type.like("b"), known)
    if type.kind == "f":
        name = f"FUnord{name}" if op is ast.NotEq else f"FOrd{name}"
    else:
        name = f"I{name}" if op in (ast.Eq, ast.NotEq) else {"i": "S", "u": "U"}[type.kind] + name
    return w.emit.op(getattr(Op, name), type.like("b"), as_type(w, a, type), as_type(w, b, type))


def select(w: Walker, condition: Any, if_true: Any, if_false: Any) -> Any:
    if is_literal(condition) and is_literal(if_true) and is_literal(if_false):
        return if_true if condition else if_false
    condition = typed(w, condition, "select")
    if condition.type.lanes == 1 and literals.are_untyped_floats((if_true, if_false)):
        chosen = select(w, condition, *literals.as_python_floats(w, (if_true, if_false)))
        return literals.untyped(w, chosen)
    a, b = alike(w, (if_true, if_false), "select")
    type = promoted([a.type, condition.type.like("b")])
    values = (as_type(w, condition, type.like("b")), as_type(w, a, type), as_type(w, b, type))
    return w.emit.op(Op.Select, type, *values)


def through_f32(w: Walker, function: Any, *values: Number) -> Any:
    """The library has no 16-bit floats. NumPy, too, works those out in 32 bits."""
    type = values[0].type
    if type.kind != "f" or type.bits > 16 or function is floats.nextafter:
        return w.lane_by_lane(function, *values)

    def narrowed(result: Any) -> Any:
        if isinstance(result, tuple):
            return tuple(map(narrowed, result))
        return as_type(w, result, type) if result.type.kind == "f" else result

    wide = [as_type(w, v, v.type.like("f", 32)) if v.type.kind == "f" else v for v in values]
    return narrowed(w.lane_by_lane(function, *wide))


def _apply(w: Walker, how: Operator, *values: Number) -> Any:
    type = values[0].type
    found = {"f": how.floats, "b": how.bools}.get(type.kind, how.integers)
    if found is None and type.kind == "b":
        raise Refusal(f"{how.symbol} is not for {type}; count with int(...), or use & | ^ ~")
    if found is None:
        raise Refusal(f"{how.symbol} takes integers, not {type}; cast with int(...) or spv.bitcast")
    if isinstance(found, int):
        return w.emit.op(found, type, *values)
    return through_f32(w, found, *values)


def _whole(value: Any, other: Any, rounds_up: bool, op: type) -> Any:
    """A float literal as the integer that compares alike: `f32` would round `other`."""
    kind = kind_of(other)
    if type(value) is not float or not math.isfinite(value) or not isinstance(kind, Type):
        return value
    if kind.kind == "f" or kind.bits > 32 or (op in (ast.Eq, ast.NotEq) and value % 1):
        return value
    return math.ceil(value) if rounds_up else math.floor(value)


def _trial(kinds: list[Kind], *values: Any) -> Weak | None:
    trials = (value for value in values if isinstance(value, Weak) and value.is_trial)
    return None if any(isinstance(kind, Type) for kind in kinds) else next(trials, None)


def _differ_in_sign(kinds: list[Kind]) -> bool:
    """Whether they do, with no type of ours that holds both."""
    types = {kind.kind: kind for kind in kinds if isinstance(kind, Type)}
    return types.keys() == {"i", "u"} and types["u"].bits >= max(types["i"].bits, 32)


def _small_power(w: Walker, base: Number, exponent: Any) -> Any:
    """By multiplying, which is exact where the result is, and far quicker than `pow`."""
    if base.type.kind != "f" and exponent < 0:
        raise Refusal(f"{describe(base)} cannot have a negative power; make it a float first")
    if not 0 < exponent <= _MOST_MULTIPLIED or exponent % 1 or base.type.bits < 32:
        return None
    result = base
    for bit in f"{int(exponent):b}"[1:]:
        result = binary(w, ast.Mult, result, result)
        result = binary(w, ast.Mult, result, base) if bit == "1" else result
    return result
