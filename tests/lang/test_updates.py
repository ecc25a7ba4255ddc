"""`a[j] += x` counts every invocation's part, in every type; and arrays start at zero."""

import numpy as np
import pytest

import spvbuild as spv
from tests.support.python_kernels import dtype_of

UFUNCS = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "|": np.bitwise_or,
    "&": np.bitwise_and,
    "^": np.bitwise_xor,
}
COUNT, BINS = 64, 5
WHERE = np.random.default_rng(0).integers(0, BINS, COUNT, dtype=np.int32)


def terms_of(dtype):
    """Floats whose sums and products are exact in any order."""
    rng = np.random.default_rng(1)
    if dtype.kind == "f":
        return rng.choice([0.5, 1, -1, 2], COUNT).astype(dtype)
    return rng.integers(0, 2 if dtype.kind == "b" else 1 << 62, COUNT).astype(dtype)


@pytest.mark.parametrize("name", ["bool", "u8", "i16", "i32", "u64", "f16", "f32", "f64"])
def test_every_type_and_operator_in_a_buffer_and_in_shared_memory(kernel, name):
    dtype = dtype_of(name)
    operators = {"f": "+-*/", "b": "|&^"}.get(dtype.kind, "+-*|&^")
    body = [
        f"tile = spv.shared({name}, (7, {BINS}))",
        f"if i < {BINS}: tile[:{len(operators)}, i] = 1",
        "spv.barrier()",
        *(f"out[{at}, where[i]] {op}= x[i]" for at, op in enumerate(operators)),
        *(f"tile[{at}, where[i]] {op}= x[i]" for at, op in enumerate(operators)),
        "spv.barrier()",
        f"if i < {BINS}: copy[:, i] = tile[:{len(operators)}, i]",
    ]
    parameters = f"where: Array[i32], x: Array[{name}], out: Array2D[{name}], copy: Array2D[{name}]"
    out, copy, wanted = np.ones((3, len(operators), BINS), dtype)
    x = terms_of(dtype)
    kernel(parameters, "\n".join(body), f"workgroup={COUNT}")[COUNT](WHERE, x, out, copy)
    for row, op in zip(wanted, operators, strict=True):
        UFUNCS[op].at(row, WHERE, x)
    assert (out == wanted).all() and (copy == wanted).all()


def test_vectors_fields_rows_and_helpers(kernel):
    before = """
    BODY = np.dtype([("hits", "u2"), ("push", "f4", 3), ("bins", "i4", 5)], align=True)

    def hit(body):
        body.hits += 1
    """
    body = """
    j = where[i]
    hit(bodies[j])
    bodies[j]["push"] += Vec3[f32](1, 2, 3)
    bodies[0].bins[j] -= 1
    colours[j] += 2
    colours[j].zx += Vec2[i32](10, 20)
    colours[0][j % 4] += 100
    rows[j] += 0.5
    halves[j] += 1.0
    """
    parameters = (
        "where: Array[i32], bodies: Array[BODY], colours: Array[Vec4[i32]], rows: Array2D[f32],"
        " halves: Array[bf16]"
    )
    dtype = np.dtype([("hits", "u2"), ("push", "f4", 3), ("bins", "i4", 5)], align=True)
    bodies, colours = np.zeros(BINS, dtype), np.zeros((BINS, 4), np.int32)
    rows, halves = np.zeros((BINS, 3), np.float32), np.zeros(BINS, np.uint16)
    kernel(parameters, body, before=before)[COUNT](WHERE, bodies, colours, rows, halves)
    counts = np.bincount(WHERE)
    wanted = np.outer(counts, [22, 2, 12, 2])
    np.add.at(wanted[0], WHERE % 4, 100)
    assert (bodies["hits"] == counts).all() and (bodies["bins"][0] == -counts).all()
    assert (bodies["push"] == np.outer(counts, [1, 2, 3])).all() and (colours == wanted).all()
    assert (rows == counts[:, None] / 2).all()
    assert (halves == np.float32(counts).view(np.uint32) >> 16).all()


def test_a_narrow_update_keeps_its_bounds_and_its_neighbours(kernel):
    k = kernel("where: Array[i32], a: Array[u8]", "a[where[i]] += 1")
    whole = spv.to_device(np.full(8, 9, np.uint8))
    k[COUNT](WHERE, whole[:BINS])
    assert np.asarray(whole).tolist() == [*(np.bincount(WHERE) + 9), 9, 9, 9]
    with pytest.raises(spv.OutOfBounds, match=r"a\[5\]"):
        k[1](np.int32([5]), np.zeros(5, np.uint8))


def test_shared_and_local_arrays_start_at_zero_each_time(kernel):
    body = """
    t, once = spv.local_id.flat, spv.shared(f32, N)
    if t % 2:
        once[t] = 1
    for turn in range(3):
        bins, small, large = spv.shared(i32, 5), spv.local(i32, 5), spv.local(i32, 100)
        bins[where[t]] += 1
        small[where[t]] += 1
        large[where[t] + turn] += 1
        spv.barrier()
        out[turn, t] = bins[t % 5] + small.sum() + large.sum() + int(once.sum())
    """
    parameters = "where: Array[i32], out: Array2D[i32], N: Const[int] = 200"
    kernel(parameters, body, "workgroup=(16, 4)")[16, 4](WHERE, out := np.zeros((3, 64), np.int32))
    assert (out == np.resize(np.bincount(WHERE), 64) + 2 + 32).all()
