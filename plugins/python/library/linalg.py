"""Norms, determinants, linear systems and decompositions of matrices of up to 4 by 4.

Every index is a constant, since loops over tuples are unrolled. So all stays in registers.
"""

from __future__ import annotations

import math
from itertools import combinations
from typing import Any

import numpy as np

from spvbuild.lang import clamp, select
from spvbuild_plugins.python.library.arrays import norm_from
from spvbuild_plugins.python.library.floats import exponent_of, scaled_far, two_to
from spvbuild_plugins.python.library.primitives import is_fast, spirv

_INDICES = [tuple(range(n)) for n in range(5)]
_PAIRS = [tuple(combinations(range(n), 2)) for n in range(5)]
_ROWS = [slice(k, k + 1) for k in range(4)]
_FAR = {4: 2.0**100, 8: 2.0**700}
"""A sum of squares beyond this, or below its inverse, is brought back by this factor on each."""
_NEGLIGIBLE = {4: 2.0**-60, 8: 2.0**-500}
"""Far below the rounding error of numbers near 1, and yet its square is a normal number."""
_MAX_SWEEPS = 16
"""Jacobi's method converges quadratically, and seldom takes more than five."""


def norm(entries: Any, order: Any) -> Any:
    """The norm of a tuple of scalars."""
    if order == 2:
        return _length(entries)
    found = _term(entries[0], order)
    for x in entries[1:]:
        if abs(order) == math.inf:
            found = np.maximum(found, abs(x)) if order > 0 else np.minimum(found, abs(x))
        else:
            found += _term(x, order)
    return found if order in (0, 1, math.inf, -math.inf) else norm_from(found, order)


def _term(x: Any, order: Any) -> Any:
    if order == 0:
        return x.dtype.type(x != 0)
    return abs(x) if order in (1, math.inf, -math.inf) else abs(x) ** order


def _length(entries: Any) -> Any:
    square = _sum_of_squares(entries, 1)
    if is_fast():
        return norm_from(square, 2)
    far, one = _FAR[square.itemsize], square.dtype.type(1)
    is_huge, is_tiny = square > far, square < 1 / far
    there = select(is_huge, 1 / far, select(is_tiny, far, one))
    back = select(is_huge, far, select(is_tiny, 1 / far, one))
    return norm_from(_sum_of_squares(entries, there), 2) * back


def _sum_of_squares(entries: Any, factor: Any) -> Any:
    total = np.square(entries[0] * factor)
    for x in entries[1:]:
        total += np.square(x * factor)
    return total


def det(a: Any) -> Any:
    """The determinant by cofactors, which is exact for small whole numbers."""
    found = _by_cofactors(a)
    if is_fast():
        return found
    if not (abs(found) > 1 / _FAR[a.itemsize]) & (abs(found) < math.inf):
        # A product on the way may have left the range of floats.
        total = 0
        for k in _INDICES[len(a)]:
            power = _power_of(a[k])
            a[k] *= two_to(-power, found)
            total += power
        found = scaled_far(_by_cofactors(a), total)
    return found


def _by_cofactors(a: Any) -> Any:
    if len(a) == 2:
        return _minor(a, 0, 0, 1)
    if len(a) == 3:
        first, second = a[0, 0] * _minor(a, 1, 1, 2), a[0, 1] * _minor(a, 1, 0, 2)
        return first - second + a[0, 2] * _minor(a, 1, 0, 1)
    return (
        _minor(a, 0, 0, 1) * _minor(a, 2, 2, 3)
        - _minor(a, 0, 0, 2) * _minor(a, 2, 1, 3)
        + _minor(a, 0, 0, 3) * _minor(a, 2, 1, 2)
        + _minor(a, 0, 1, 2) * _minor(a, 2, 0, 3)
        - _minor(a, 0, 1, 3) * _minor(a, 2, 0, 2)
        + _minor(a, 0, 2, 3) * _minor(a, 2, 0, 1)
    )


def _minor(a: Any, row: int, left: int, right: int) -> Any:
    return a[row, left] * a[row + 1, right] - a[row, right] * a[row + 1, left]


def _power_of(a: Any) -> Any:
    """The exponent of the largest entry, within what `two_to` takes for either sign."""
    reach = np.finfo(a.dtype).maxexp - 2
    return clamp(exponent_of(abs(a).max()), -reach, reach)


def solve(a: Any, b: Any) -> Any:
    """Solves `a @ x == b` by Gaussian elimination with partial pivoting."""
    a, b = _eliminated(a, b)
    for k in _INDICES[len(a)][::-1]:
        b[k] = _reduced(a, b, k) / a[k, k]
    return b


def inv(a: Any) -> Any:
    """The inverse. It is `solve` with one division for each row."""
    a, b = _eliminated(a, np.eye(len(a), dtype=a.dtype))
    for k in _INDICES[len(a)][::-1]:
        b[k] = _reduced(a, b, k) * (1 / a[k, k])
    return b


def _eliminated(a: Any, b: Any) -> tuple[Any, Any]:
    """Makes `a` upper triangular. What is left below its diagonal has no meaning."""
    for k in _INDICES[len(a) - 1]:
        for row in _INDICES[len(a)][k + 1 :]:
            is_larger = abs(a[row, k]) > abs(a[k, k])
            a, b = _swapped(a, k, row, is_larger), _swapped(b, k, row, is_larger)
        for row in _INDICES[len(a)][k + 1 :]:
            factor = a[row, k] / a[k, k]
            a, b = _subtracted(a, row, factor, k), _subtracted(b, row, factor, k)
    return a, b


def _reduced(a: Any, b: Any, k: int) -> Any:
    for row in _INDICES[len(a)][k + 1 :]:
        b = _subtracted(b, k, a[k, row], row)
    return b[k]


def _row(k: int, a: Any) -> Any:
    """The key of a row as a matrix, whose scalars stay apart; or of a vector's component."""
    return _ROWS[k] if a.ndim == 2 else k


def _subtracted(a: Any, row: int, factor: Any, other: int) -> Any:
    a[_row(row, a)] -= factor * a[_row(other, a)]
    return a


def _swapped(a: Any, p: int, q: int, condition: Any) -> Any:
    x, y = a[_row(p, a)], a[_row(q, a)]
    a[_row(p, a)], a[_row(q, a)] = select(condition, y, x), select(condition, x, y)
    return a


def eigh(a: Any) -> tuple[Any, Any]:
    """The eigenvalues, rising, and the eigenvectors, by Jacobi's method on the lower triangle."""
    a, scale = _normalized(_symmetric(a))
    rows = np.eye(len(a), dtype=a.dtype)
    if len(a) == 2:
        a, rows = _two_sided_sweep(a, rows)
    else:
        for _ in range(_MAX_SWEEPS):
            a, rows = _two_sided_sweep(a, rows)
            if not abs(np.tril(a, -1)).max() > np.finfo(a.dtype).eps / 8:
                break
    values = np.diag(a)
    for p, q in _PAIRS[len(a)]:
        is_less = values[q] < values[p]
        values, rows = _swapped(values, p, q, is_less), _swapped(rows, p, q, is_less)
    return values * scale, rows.T * _one_or_nan(scale)


def _two_sided_sweep(a: Any, rows: Any) -> tuple[Any, Any]:
    for p, q in _PAIRS[len(a)]:
        cos, sin = _jacobi(a[p, p], a[q, q], a[q, p])
        a = _rotated(_rotated(a, p, q, cos, sin).T, p, q, cos, sin)
        a[q, p] = 0
        a, rows = _symmetric(a), _rotated(rows, p, q, cos, sin)
    return a, rows


def _symmetric(a: Any) -> Any:
    for p, q in _PAIRS[len(a)]:
        a[p, q] = a[q, p]
    return a


def svd(a: Any) -> tuple[Any, Any, Any]:
    """`U`, `S` and `Vh` of a matrix with no more columns than rows.

    One-sided Jacobi rotations make the columns orthogonal. `U` then comes from Givens rotations,
    not from dividing by `S`, so that it is orthogonal for a singular matrix too.
    """
    height, width = a.shape
    columns, scale = _normalized(a.T)
    vh = np.eye(width, dtype=a.dtype)
    if width == 2:
        columns, vh = _one_sided_sweep(columns, vh)
    else:
        for _ in range(_MAX_SWEEPS):
            columns, vh = _one_sided_sweep(columns, vh)
            if _are_orthogonal(columns):
                break
    squares = np.diag(columns @ columns.T)
    for p, q in _PAIRS[width]:
        is_larger = squares[q] > squares[p]
        squares, vh = _swapped(squares, p, q, is_larger), _swapped(vh, p, q, is_larger)
        columns = _swapped(columns, p, q, is_larger)
    r, uh = columns.T, np.eye(height, dtype=a.dtype)
    for p, q in _PAIRS[height]:
        if p < width:
            cos, sin = _unit(r[p, p], r[q, p])
            r, uh = _rotated(r, p, q, cos, sin), _rotated(uh, p, q, cos, sin)
    sizes, one = np.diag(r), _one_or_nan(scale)
    vh *= select(sizes < 0, -one, one)[:, None]
    sizes = abs(sizes)
    for k in _INDICES[width][1:]:  # Rounding may have disturbed the order of equal ones.
        sizes[k] = min(sizes[k], sizes[k - 1])
    return uh.T * one, sizes * scale, vh


def _one_sided_sweep(columns: Any, vh: Any) -> tuple[Any, Any]:
    for p, q in _PAIRS[len(columns)]:
        cos, sin = _jacobi(_dot(columns, p, p), _dot(columns, q, q), _dot(columns, p, q))
        columns, vh = _rotated(columns, p, q, cos, sin), _rotated(vh, p, q, cos, sin)
    return columns, vh


def _are_orthogonal(rows: Any) -> Any:
    is_skewed = False
    for p, q in _PAIRS[len(rows)]:
        noise = max(_dot(rows, p, p), _dot(rows, q, q)) * (2 * np.finfo(rows.dtype).eps)
        is_skewed |= abs(_dot(rows, p, q)) > noise + _NEGLIGIBLE[rows.itemsize]
    return not is_skewed


def _dot(rows: Any, p: int, q: int) -> Any:
    return np.vdot(rows[p : p + 1], rows[q : q + 1])


def _normalized(a: Any) -> tuple[Any, Any]:
    """`a` with its largest entry near 1, and the factor back; that is NaN if `a` is not finite."""
    power, largest = _power_of(a), abs(a).max()
    scale = select(largest < math.inf, two_to(power, largest), math.nan)
    return a * two_to(-power, largest), scale


def _one_or_nan(scale: Any) -> Any:
    return 1.0 if is_fast() else select(scale > 0, 1, scale)


def _jacobi(pp: Any, qq: Any, pq: Any) -> tuple[Any, Any]:
    """The cosine and sine of the least rotation that makes a symmetric 2 by 2 matrix diagonal."""
    # Between equal values, rounding errors would otherwise cause large rotations without end.
    is_noise = abs(pq) <= max(abs(pp), abs(qq)) * (np.finfo(pp.dtype).eps / 2)
    gap, twice = pp - qq, select(is_noise, 0, pq + pq)
    square = gap * gap + twice * twice + _NEGLIGIBLE[pp.itemsize] ** 2
    return _unit(abs(gap) + square * _inverse_root(square), select(gap < 0, -twice, twice))


def _unit(x: Any, y: Any) -> tuple[Any, Any]:
    """The direction of `(x, y)`, or of the x axis if both are negligible."""
    square = x * x + y * y
    is_known = square > _NEGLIGIBLE[x.itemsize] ** 2
    inverse = _inverse_root(select(is_known, square, 1))
    return select(is_known, x * inverse, 1), select(is_known, y * inverse, 0)


def _inverse_root(x: Any) -> Any:
    """Newton's steps remove the error of the device's estimate, which is that of an `f32`."""
    root = spirv.InverseSqrt(x)
    for _ in _INDICES[x.itemsize // 4]:
        root += root * (0.5 - 0.5 * (x * root) * root)
    return root


def _rotated(a: Any, p: int, q: int, cos: Any, sin: Any) -> Any:
    x, y = a[p : p + 1], a[q : q + 1]
    a[p : p + 1], a[q : q + 1] = cos * x + sin * y, cos * y - sin * x
    return a
