"""Expands the operations on whole vectors and matrices into scalar ones, which have rules."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from spvbuild.ir import Function, Glsl, Instruction, Op
from spvbuild.ir.operations import glsl, operation_of
from spvbuild.ir.types import length_of, part_type, pointee_of
from spvbuild.plugin import Unit
from spvbuild_plugins.gradients.terms import Builder, Term, total

Vector = list[Term]
Columns = list[Vector]
WITH_POINTERS = {glsl(Glsl.Modf): glsl(Glsl.ModfStruct), glsl(Glsl.Frexp): glsl(Glsl.FrexpStruct)}
"""The functions that store a second result, each with the one that returns both."""


def expand_geometry(function: Function, unit: Unit) -> None:
    """Replaces each such operation in the function."""
    for found in function.instructions():
        operation, operands = operation_of(found)
        if operation in WITH_POINTERS:
            code, (x, pointer) = Builder(unit, found), operands
            pair = unit.edit.declare(Op.TypeStruct, None, x.type, pointee_of(pointer))
            both = code.term(WITH_POINTERS[operation], pair, x)
            code.store(pointer, both[(1,)])
            unit.edit.replace(found, both[(0,)].ir)
    for found in function.instructions():
        operation, operands = operation_of(found)
        if formula := _FORMULAS.get(operation):
            code = Builder(unit, found)
            result = formula(*(_unpacked(Term(code, each)) for each in operands))
            unit.edit.replace(found, _packed(code, found.type, result))


def _unpacked(value: Term) -> Any:
    """A matrix as its columns, and a vector or a scalar as a list of scalars."""
    parts = [value[(at,)] for at in range(length_of(value.ir.type) or 0)] or [value]
    return list(map(_unpacked, parts)) if value.ir.type.op == Op.TypeMatrix else parts


def _packed(code: Builder, type: Instruction, parts: Any) -> Instruction:
    if type.op == Op.TypeFloat:
        return (parts[0] if isinstance(parts, list) else parts).ir  # type: ignore[no-any-return]
    inner = (_packed(code, part_type(type, at), part) for at, part in enumerate(parts))
    return code.new(Op.CompositeConstruct, type, *inner)


def dot(a: Vector, b: Vector) -> Term:
    """The dot product."""
    return total(x * y for x, y in zip(a, b, strict=True))


def transposed(matrix: Columns) -> Columns:
    """The transpose."""
    return [list(row) for row in zip(*matrix, strict=True)]


def product(a: Columns, b: Columns) -> Columns:
    """`a @ b` for lists of columns, and so `b @ a` for lists of rows."""
    return [[dot(row, column) for row in transposed(a)] for column in b]


def _scaled(a: Vector, factor: Term) -> Vector:
    return [x * factor for x in a]


def _minus(a: Vector, b: Vector) -> Vector:
    return [x - y for x, y in zip(a, b, strict=True)]


def _length(a: Vector) -> Term:
    if not a[1:]:
        return abs(a[0])
    square = dot(a, a)
    return square.equals(0).where(0, square.call("sqrt"))  # So that the slope at 0 is 0.


def _cross(a: Vector, b: Vector) -> Vector:
    return [a[j] * b[k] - a[k] * b[j] for j, k in ((1, 2), (2, 0), (0, 1))]


def _refract(ray: Vector, normal: Vector, ratio: Vector) -> Vector:
    cosine = dot(normal, ray)
    eta = ratio[0].converted(cosine.ir.type)
    square = 1 - eta * eta * (1 - cosine * cosine)
    bent = _minus(_scaled(ray, eta), _scaled(normal, eta * cosine + square.call("sqrt")))
    return [(square < 0).where(0, each) for each in bent]


def _smooth_step(low: Term, high: Term, x: Term) -> Term:
    t = ((x - low) / (high - low)).apply(glsl(Glsl.FClamp), 0, 1)
    return t * t * (3 - 2 * t)


def _cofactor(matrix: Columns, column: int, row: int) -> Term:
    rest = [each[:row] + each[row + 1 :] for each in matrix[:column] + matrix[column + 1 :]]
    return -_determinant(rest) if (column + row) % 2 else _determinant(rest)


def _determinant(matrix: Columns) -> Term:
    if len(matrix) == 1:
        return matrix[0][0]
    return total(x * _cofactor(matrix, 0, row) for row, x in enumerate(matrix[0]))


def _inverse(matrix: Columns) -> Columns:
    factor, indices = 1 / _determinant(matrix), range(len(matrix))
    return [[_cofactor(matrix, j, k) * factor for j in indices] for k in indices]


def _split_whole(x: Vector) -> Columns:
    whole = [each.apply(glsl(Glsl.Trunc)) for each in x]
    return [_minus(x, whole), whole]


_FORMULAS: dict[int, Callable[..., Any]] = {
    Op.Dot: dot,
    Op.Transpose: transposed,
    Op.VectorTimesScalar: lambda a, s: _scaled(a, s[0]),
    Op.MatrixTimesScalar: lambda m, s: [_scaled(column, s[0]) for column in m],
    Op.VectorTimesMatrix: lambda a, m: [dot(a, column) for column in m],
    Op.MatrixTimesVector: lambda m, a: product(m, [a])[0],
    Op.MatrixTimesMatrix: product,
    Op.OuterProduct: lambda a, b: [_scaled(a, y) for y in b],
    glsl(Glsl.Length): _length,
    glsl(Glsl.Distance): lambda a, b: _length(_minus(a, b)),
    glsl(Glsl.Normalize): lambda a: _scaled(a, 1 / _length(a)),
    glsl(Glsl.Cross): _cross,
    glsl(Glsl.Reflect): lambda ray, n: _minus(ray, _scaled(n, 2 * dot(n, ray))),
    glsl(Glsl.Refract): _refract,
    glsl(Glsl.FaceForward): lambda n, ray, like: [(dot(like, ray) < 0).where(x, -x) for x in n],
    glsl(Glsl.SmoothStep): lambda *vectors: list(map(_smooth_step, *vectors)),
    glsl(Glsl.Determinant): _determinant,
    glsl(Glsl.MatrixInverse): _inverse,
    glsl(Glsl.ModfStruct): _split_whole,
}
