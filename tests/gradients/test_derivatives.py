"""The derivatives of array operations, against finite differences of NumPy's."""

import numpy as np
import pytest

import spvbuild as spv
from spvbuild.operations import ufuncs
from spvbuild.operations.slopes import SLOPES, operands_of
from tests.support.differences import STEP, check_gradients

RANDOM = np.random.default_rng(1)
A, B, ROW = (RANDOM.uniform(0.2, 0.9, shape) for shape in [(3, 4), (3, 4), 4])
UFUNCS = [each for each in SLOPES if isinstance(each, np.ufunc)]


def operands_for(ufunc):
    first = A + 1 if ufunc is np.arccosh else A
    return [first, B * 0.4][: ufunc.nin]


def test_every_function_with_a_float_result_has_slopes():
    for function in ufuncs._FOR_ANY_TYPE:
        if isinstance(function, np.ufunc) and any(t.endswith("->d") for t in function.types):
            assert len(SLOPES[function]) == function.nin


@pytest.mark.parametrize(
    "ufunc", [u for u in UFUNCS if u is not np.ldexp], ids=lambda u: u.__name__
)
def test_slopes_as_plain_python(ufunc):
    operands = [each[0, 0] for each in operands_for(ufunc)]
    for at, slope in enumerate(SLOPES[ufunc]):
        moved = [[x + sign * STEP * (n == at) for n, x in enumerate(operands)] for sign in (1, -1)]
        wanted = (ufunc(*moved[0]) - ufunc(*moved[1])) / (2 * STEP)
        found = slope(*(operands[n] for n in operands_of(slope))) if callable(slope) else slope
        assert found == pytest.approx(wanted, abs=1e-7)


def test_slopes_on_the_device(slow_seed, request):
    """A long run takes every ufunc, as each needs a compile."""
    is_long = request.config.getoption("seeds")
    for ufunc in [UFUNCS[slow_seed % len(UFUNCS)]] if is_long else [np.divide, np.maximum]:
        if ufunc is np.ldexp:
            check_gradients(lambda x: np.ldexp(x, 3), A)
        else:
            check_gradients(ufunc, *operands_for(ufunc))


def assigned(a, b, row):
    a[1:, ::2] = b[:-1, 1::2] * row[:2]
    a[0] = row
    b[[2, 0, 2]] = a
    b[1, 1] = a[2, 3]
    a[2, :2] = 7
    a *= b
    return a


PROGRAMS = {
    "broadcasting": lambda a, b, row: (a - row) * b[:, :1] + row[0],
    "one array twice": lambda a, b, row: a * a + a + a[::-1],
    "reductions": lambda a, b, row: a.sum(0) * b.mean(1, keepdims=True) + (a * b).sum(),
    "extremes": lambda a, b, row: a.max(1) * b.min(),
    "products": lambda a, b, row: (a.T @ b) @ row,
    "cumsum": lambda a, b, row: a.cumsum(1) * b,
    "gathers": lambda a, b, row: a[:, [3, 3, -4]] * row[[1, 1, 2]],
    "choices": lambda a, b, row: np.where(a > b, a, row),
    "concatenate": lambda a, b, row: np.concatenate([a, row[None], a[:1]]).T.reshape(-1),
    "assignments": assigned,
}
RARER = {
    "clip": lambda a, b, row: np.clip(a, row - 0.1, b + 0.2),
    "sort": lambda a, b, row: np.sort(a, axis=0),
    "stacks": lambda a, b, row: a.reshape(3, 1, 2, 2) @ b.reshape(3, 2, 2) + row @ row,
    "axes apart": lambda a, b, row: a.reshape(2, 3, 2).sum((0, 2)) + b.reshape(2, 3, 2).max((0, 2)),
    "pairs": lambda a, b, row: np.modf(3 * a)[0] * np.frexp(b)[0] + divmod(a, row)[1],
    "powers": lambda a, b, row: (-a) ** 3 + b**2 + 2**row + b**-1 + a**0.5,
    "elements": lambda a, b, row: sum(row) * a[1, 2] + np.full_like(b, row[3]),
    "empty": lambda a, b, row: a[:0].sum() + a[:, :0] @ b[:, :0].T + row[[]].sum(),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_operations(name):
    check_gradients(PROGRAMS[name], A, B, ROW)


def test_rarer_operations(slow_seed):
    check_gradients([*RARER.values()][slow_seed % len(RARER)], A, B, ROW)


def test_an_unused_element_may_have_an_infinite_slope():
    x = spv.to_device(np.array([0.0, 4.0]))
    with spv.Tape() as tape:
        y = (1 / x)[1:]
    assert tape.gradient(y, x).tolist() == [0, -1 / 16]


def test_equal_extremes_share_the_gradient():
    x = spv.to_device(np.array([[3.0, 1.0, 3.0]] * 2))
    with spv.Tape() as tape:
        y = x.max(1)
    assert tape.gradient(y, x).tolist() == [[0.5, 0, 0.5]] * 2


def test_a_gradient_has_its_sources_dtype_and_integers_have_none():
    x = spv.to_device(np.array([1.5, 2.5], np.float32))
    with spv.Tape() as tape:
        y = x.astype(np.float64) * x.astype(np.int32).astype(np.float64)
    found = tape.gradient(y, x)
    assert found.dtype == np.float32 and found.tolist() == [1, 2]


def test_structs_are_copied_and_gathered():
    items = np.zeros(3, [("id", "i4"), ("mass", "f4"), ("at", "f4", 2)])
    structs = spv.to_device(items)
    with spv.Tape() as tape:
        chosen = structs[[2, 2, 0]].copy()
        chosen["mass"][0] = 1
    found = tape.gradient(chosen, structs).numpy()
    assert found["mass"].tolist() == [1, 0, 1] and found["at"].tolist() == [[1, 1], [0, 0], [2, 2]]
    assert not found["id"].any()


def test_complex_arithmetic_is_refused_only_where_it_matters():
    x, other = spv.zeros(2), spv.zeros(2)
    with spv.Tape() as tape:
        y = abs(x.astype(np.complex64))
    assert tape.gradient(y, other).tolist() == [0, 0]
    with pytest.raises(spv.Error, match="no derivative for absolute of complex arrays"):
        tape.gradient(y, x)
