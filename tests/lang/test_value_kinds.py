"""A new kind of value joins the compiler through `flatten` and `dispatch` alone."""

import ast
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import spvbuild as spv
from spvbuild import Array, f32
from spvbuild_plugins.python.intrinsics.registry import implements
from spvbuild_plugins.python.model import dispatch
from spvbuild_plugins.python.model.values import Dynamic, Node


@dataclass(eq=False)
class Complex(Dynamic):
    real: Any
    imag: Any

    def flatten(self):
        return Node((self.real, self.imag), None, lambda parts: Complex(*parts))


class Pair(complex):
    """Kernels make a `Complex` by calling this."""


implements(Pair)(lambda w, real, imag: Complex(real, imag))
dispatch.attribute.register(Complex)(lambda w, z, name: getattr(z, name))
dispatch.item.register(Complex)(lambda w, z, key: (z.real, z.imag)[key])
dispatch.unpack.register(Complex)(lambda w, z, count: [z.real, z.imag])
dispatch.updated.register(Complex)(lambda w, z, name, new: Complex(**vars(z) | {name: new}))


@dispatch.operator.register(Complex)
def operate(w, z, op, operands):
    if op is not ast.Add:
        return NotImplemented
    a, b = operands
    return Complex(w.binary(op, a.real, b.real), w.binary(op, a.imag, b.imag))


@dispatch.function.register(Complex)
def call(w, z, callee, args, kwargs):
    return Complex(z.real, w.call(np.negative, z.imag)) if callee is np.conj else NotImplemented


def upper(z):
    if z.imag < 0:
        return np.conj(z)
    return z


def test_a_new_kind_of_value_works_in_merges_loops_returns_and_select():
    @spv.kernel
    def k(a: Array[f32], out: spv.Array2D[f32]) -> None:
        i = spv.global_id.x
        total, scaled = Pair(0, 0), Pair(1, 1)
        for j in range(i):
            total += upper(Pair(a[j], a[j] - 2))
            scaled.imag *= a[j]
        real, imag = spv.select(i % 2 == 0, total, np.add(total, total))
        out[i] = real, imag, scaled[1]

    a, out = np.float32([1, 5, -3, 2, 7]), np.zeros((5, 3), np.float32)
    k[5](a, out)
    for i in range(5):
        total = np.sum(a[:i] + 1j * abs(a[:i] - 2)) * (1 + i % 2)
        assert out[i].tolist() == [total.real, total.imag, a[:i].prod()]


class Hit(NamedTuple):
    distance: Any
    cell: Any


def nearer(a, b):
    return spv.select(a.distance < b.distance, a, b)


def test_select_takes_tuples_and_rows():
    @spv.kernel
    def k(m: spv.Array2D[f32], out: spv.Array2D[f32]) -> None:
        i = spv.global_id.x
        hit = nearer(Hit(m[0, i], (0, i)), Hit(m[1, i], (1, -i)))
        out[i] = hit.distance, *hit.cell, spv.select(i > 2, m[0], m[1])[i]

    m, out = np.float32([[1, 8, 3, 9, 2], [4, 5, 6, 7, 0]]), np.zeros((5, 4), np.float32)
    k[5](m, out)
    for i, row in enumerate(m.argmin(0)):
        assert out[i].tolist() == [m[row, i], row, -i if row else i, m[int(i <= 2), i]]
        assert nearer(Hit(m[0, i], (0, i)), Hit(m[1, i], (1, -i))).cell[0] == row
