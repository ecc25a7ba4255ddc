"""The adjoints of `eigh` and `svd`. Matrices are lists of rows.

The vectors of a repeated value have no derivative, although a product such as `U f(S) Vh` has one.
So the adjoint's forward sweep separates equal values, and gives the gradient at a nearby matrix.
"""

from __future__ import annotations

from itertools import combinations, islice

from spvbuild.ir import Instruction, Op
from spvbuild.ir.types import width_of
from spvbuild_plugins.gradients.geometry import Columns, product, transposed
from spvbuild_plugins.gradients.terms import Term, total

_ROUNDING = {32: 2.0**-21, 64: 2.0**-50}
"""Values that differ by less than this part of their sum count as equal."""
_SEPARATION = {32: 2.0**-13, 64: 2.0**-28}
"""About the square root of the rounding error, which balances it against the shift's own error."""


def separated(name: str, height: int, width: int, original: Instruction, results: Term) -> Term:
    """A decomposition's results, with equal values moved apart if its vectors are used."""
    first = height * height if name == "svd" else 0
    ascending = range(first, first + width)[:: -1 if name == "svd" else 1]
    if all(u.op == Op.CompositeExtract and u.operands[1] in ascending for u in original.users):
        return results
    scale, below = total(abs(results[(at,)]) for at in ascending), results[(ascending[0],)]
    bits = width_of(scale.ir.type)
    for at in ascending[1:]:
        value = results[(at,)]
        apart = below + (abs(below) + abs(value)) * _SEPARATION[bits]
        is_equal = (value - below < scale * _ROUNDING[bits]) & (apart > value)
        below = is_equal.where(apart, value)
        results = results.code.term(Op.CompositeInsert, results.ir.type, below, results, at)
    return results


def of_eigh(size: int, _: int, results: list[Term], gradients: list[Term]) -> list[Term]:
    """The gradient of each entry of a matrix, of which only the lower triangle is read."""
    shapes = (1, size), (size, size)
    ((values,), vectors), ((by_values,), by_vectors) = (
        _cut(results, shapes),
        _cut(gradients, shapes),
    )
    turns, scale = _times(transposed(vectors), by_vectors), total(map(abs, values))
    inner = [[each] * size for each in by_values]
    for j, k in combinations(range(size), 2):
        turn = (turns[j][k] - turns[k][j]) * 0.5
        inner[j][k] = inner[k][j] = _over(turn, values[k] - values[j], scale)
    found, indices = _times(_times(vectors, inner), transposed(vectors)), range(size)
    return [found[j][k] * (2 if k < j else float(k == j)) for j in indices for k in indices]


def of_svd(height: int, width: int, results: list[Term], gradients: list[Term]) -> list[Term]:
    """The gradient of each entry of a matrix with no more columns than rows."""
    shapes = (height, height), (1, width), (width, width)
    (u, (sizes,), vh), (by_u, (by_sizes,), by_vh) = _cut(results, shapes), _cut(gradients, shapes)
    left, right, scale = _times(transposed(u), by_u), _times(vh, transposed(by_vh)), total(sizes)
    inner = [list(by_sizes) for _ in range(height)]
    for j, k in combinations(range(height), 2):
        a = left[j][k] - left[k][j]
        if k < width:
            # Apart, so that the rotation `U @ Vh` keeps its derivative at repeated values.
            b = right[j][k] - right[k][j]
            stretch = _over((a + b) * 0.5, sizes[k] - sizes[j], scale)
            turn = _over((a - b) * 0.5, sizes[k] + sizes[j], scale)
            inner[j][k], inner[k][j] = stretch + turn, stretch - turn
        elif j < width:
            inner[k][j] = _over(-a, sizes[j], scale)
    return [entry for row in _times(_times(u, inner), vh) for entry in row]


def _cut(scalars: list[Term], shapes: tuple[tuple[int, int], ...]) -> list[Columns]:
    rest = iter(scalars)
    return [[list(islice(rest, width)) for _ in range(height)] for height, width in shapes]


def _times(a: Columns, b: Columns) -> Columns:
    return product(b, a)


def _over(top: Term, gap: Term, scale: Term) -> Term:
    is_zero = gap.equals(0) | (abs(gap) < scale * _ROUNDING[width_of(gap.ir.type)])
    return is_zero.where(0, top / is_zero.where(1, gap))
