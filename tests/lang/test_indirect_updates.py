"""Less plain updates: accumulators behind a call, shifts, and arithmetic on bools."""

import numpy as np
import pytest

import spvbuild as spv
from tests.support.python_kernels import dtype_of

HELPERS = """
def add(total, term):
    return total + term

def add_twice(total, term):
    return add(add(total, term), term)

def after(a, at):
    return a[at] + 1
"""


@pytest.mark.parametrize(
    "step",
    [
        "s = add(s, a[j])",
        "s = add_twice(term=a[j], total=s)",
        "s = np.add(s, a[j])",
        "t = s + a[j]; s = t",
    ],
)
def test_a_narrow_accumulator_is_rejected_in_an_unrolled_loop(kernel, step):
    k = kernel("a: Array[u8]", f"s = 0\nfor j in (0, 1):\n    {step}\na[0] = s", before=HELPERS)
    with pytest.raises(spv.Error, match=r"s = i32\(0\).*s = u8\(0\)"):
        k[1](np.full(2, 200, np.uint8))


def test_a_literal_that_is_no_accumulator_may_go_to_a_helper(kernel):
    body = "s, bias = 1, 2\ns = after(a, s)\nt = add(bias, a[0])\nbias = a[1]\na[0] = s + t + bias"
    kernel("a: Array[u8]", body, before=HELPERS)[1](a := np.uint8([10, 20]))
    assert a[0] == 21 + 12 + 20


@pytest.mark.parametrize("name", ["u8", "i32"])
def test_shifts_of_one_element_all_count(kernel, name):
    where, counts = np.int32([0, 0, 0, 1, 1, 2, 2, 3]), [1, 2, 3, 0, 1, 1, 40, 7]
    counts = np.array(counts, dtype_of(name))
    found, wanted = np.full((2, 4), 3, counts.dtype)
    k = kernel(f"where: Array[i32], n: Array[{name}], a: Array[{name}]", "a[where[i]] <<= n[i]")
    k[8](where, counts, found)
    np.left_shift.at(wanted, where, counts)
    assert (found == wanted).all()


@pytest.mark.parametrize("operator", ["+", "-", "*", "&", "^"])
def test_a_bool_counts_every_integer_term(kernel, operator):
    body = f"""
    tile = spv.shared(bool, 8)
    if i < 8:
        tile[i] = i >= 4
    spv.barrier()
    tile[where[i]] {operator}= x[i]
    a[where[i]] {operator}= x[i]
    spv.barrier()
    if i < 8:
        a[8 + i] = tile[i]
    """
    terms, neutral = [-1, 0, 1, 2] * 2, int(operator in "*&")
    x, a = np.full((8, 4), neutral, np.int32), np.arange(16) % 8 >= 4
    x[:, 1] = terms
    wanted = [bool(eval(f"{old} {operator} {t}")) for old, t in zip(a[:8], terms, strict=True)]
    k = kernel("where: Array[i32], x: Array[i32], a: Array[bool]", body, "workgroup=32")
    k[32](np.arange(32, dtype=np.int32) // 4, x.ravel(), a)
    assert a.tolist() == wanted * 2
