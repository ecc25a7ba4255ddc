"""Workgroups, barriers, atomics and subgroups."""

import numpy as np
import pytest

import spvbuild as spv
from spvbuild import ir
from tests.support.python_kernels import dtype_of

SUM = """
    tile = shared(f32, 64, align=16)
    me = local_id.x
    tile[me] = a[i] if i < len(a) else 0
    step = 32
    while step > 0:
        barrier()
        if me < step:
            tile[me] += tile[me + step]
        step //= 2
    if me == 0:
        out[group_id.x] = tile[0]
"""


def test_a_sum_in_shared_memory_needs_no_checks(kernel):
    k = kernel("a: Array[f32], out: Array[f32]", SUM, "workgroup=64")
    arrays = np.ones(70, np.float32), np.zeros(2, np.float32)
    k[70](*arrays)
    assert arrays[1].tolist() == [64, 6]
    assert not k[70].plan(*arrays).checked


def test_where_an_invocation_is(kernel):
    names = ("global_id", "local_id", "group_id", "group_size", "num_groups", "grid_size")
    values = ", ".join(f"*{name}, {name}.flat" for name in names)
    out = np.zeros((48, 24), np.int32)
    kernel("out: Array2D[i32]", f"out[global_id.flat] = ({values})", "workgroup=(2, 3)").groups(
        2, 2, 2
    )(out)
    for flat, (z, y, x) in enumerate(np.ndindex(2, 6, 4)):
        local, group = (
            [x % 2, y % 3, 0, y % 3 * 2 + x % 2],
            [x // 2, y // 3, z, z * 4 + y // 3 * 2 + x // 2],
        )
        assert out[flat].tolist() == [
            x,
            y,
            z,
            flat,
            *local,
            *group,
            2,
            3,
            1,
            6,
            2,
            2,
            2,
            8,
            4,
            6,
            2,
            48,
        ]


def test_a_barrier_covers_buffers(kernel):
    k = kernel(
        "a: Array[i32], out: Array[i32]", "a[i] = i\nbarrier()\nout[i] = a[63 - i]", "workgroup=64"
    )
    out = np.zeros(64, np.int32)
    k[64](np.zeros_like(out), out)
    assert out.tolist() == list(range(63, -1, -1))
    assert "Coherent" in ir.disassemble(ir.read(k.spirv))


def test_shared_memory_sized_by_a_constant(kernel):
    k = kernel(
        "out: Array[i32], N: Const[int] = 4",
        "t = shared(i32, (2, N + 1))\nt[1, N] = N\nout[0] = t[1, N] + t.size",
        "workgroup=1",
    )
    out = np.zeros(1, np.int32)
    k[1](out, 8)
    assert out[0] == 8 + 18


@pytest.mark.parametrize("memory", ["buffer", "shared"])
@pytest.mark.parametrize("type", ["i32", "u32", "i64", "u64", "f32", "f64"])
def test_atomics(kernel, type, memory):
    names = ["add", "min", "max"] + ["and", "or", "xor"] * (type[0] != "f")
    lines = [f"atomic_{name}(cells, {at}, a[i])" for at, name in enumerate(names)]
    lines += ["olds[i] = atomic_exchange(cells, 6, a[i])"]
    lines += [f"wins[i] = atomic_compare_exchange(cells, 7, 5, {type}(i + 6)) == 5"]
    start = (
        "cells = out"
        if memory == "buffer"
        else f"cells = shared({type}, 8)\nif i < 8:\n    cells[i] = out[i]\nbarrier()"
    )
    end = "" if memory == "buffer" else "barrier()\nif i < 8:\n    out[i] = cells[i]"
    k = kernel(
        f"a: Array[{type}], out: Array[{type}], olds: Array[{type}], wins: Array[bool]",
        "\n".join([start, *lines, end]),
        "workgroup=64",
    )
    a = (np.arange(64) * 7 % 23 - 9 * (type[0] != "u")).astype(dtype_of(type))
    out, olds, wins = np.full(8, 5, a.dtype), np.zeros_like(a), np.zeros(64, bool)
    k[64](a, out, olds, wins)
    ufuncs = [np.add, np.minimum, np.maximum, np.bitwise_and, np.bitwise_or, np.bitwise_xor]
    assert out[: len(names)].tolist() == [u.reduce(a, initial=5) for u in ufuncs[: len(names)]]
    assert sorted([*olds, out[6]]) == sorted([*a, 5])
    assert np.flatnonzero(wins).tolist() == [out[7] - 6]


@pytest.mark.parametrize("is_native", [False, True])
def test_float_add_works_whatever_the_device_has(kernel, monkeypatch, is_native):
    device = spv.empty(0).device
    has = device.has
    monkeypatch.setattr(
        device, "has", lambda name: has(name) and (is_native or "Atomic" not in name)
    )
    before = "Cell = np.dtype([('count', 'i4'), ('sum', 'f4', 2)])\n"
    k = kernel(
        "cells: Array[Cell], x: Array[f32]",
        "atomic_add(cells['sum'], (i % 3, 1), x[i])\natomic_add(cells['count'], i % 3, 1)",
        before=before,
    )
    cells = np.zeros(3, [("count", "i4"), ("sum", "f4", 2)])
    k[3000](cells, np.full(3000, 0.5, np.float32))
    assert cells["sum"].tolist() == [[0, 500]] * 3
    assert cells["count"].tolist() == [1000] * 3
    assert b"atomic_float" not in k.spirv


@pytest.mark.parametrize("type", ["i32", "u8", "f32"])
def test_subgroups(kernel, type):
    body = """
        x = a[i]
        where[i] = (subgroup_id, lane_id, subgroup_size, num_subgroups)
        out[i] = (subgroup_sum(x), subgroup_min(x), subgroup_max(x), subgroup_product(x % 2 + (x < 9)),
            subgroup_inclusive_sum(x), subgroup_exclusive_sum(x), subgroup_first(x), subgroup_shuffle(x, lane_id ^ 1),
            subgroup_shuffle(x, lane_id + 1), subgroup_any(x > 9), subgroup_all(x > 0), subgroup_elect(),
            popcount(subgroup_ballot(x > 3)).sum(), subgroup_xor(int(x)), subgroup_or(int(x)), subgroup_and(int(x)), 0)
        if lane_id % 2:
            out[i, -1] = subgroup_shuffle(x, 0)
    """
    a = (np.arange(128) * 7 % 11).astype(dtype_of(type))
    out, where = np.zeros((128, 17), a.dtype), np.zeros((128, 4), np.int32)
    kernel(f"a: Array[{type}], out: Array2D[{type}], where: Array2D[i32]", body, "workgroup=128")[
        128
    ](a, out, where)
    size = where[0, 2]
    assert (where[:, 3] == 128 // size).all()
    for group in range(128 // size):
        members = sorted(np.flatnonzero(where[:, 0] == group), key=lambda at: where[at, 1])
        x = a[members].astype(int)
        for lane, at in enumerate(members):
            expected = [
                x.sum(),
                x.min(),
                x.max(),
                (x % 2 + (x < 9)).prod(),
                x[: lane + 1].sum(),
                x[:lane].sum(),
                x[0],
                x[lane ^ 1],
            ]
            expected += [
                x[min(lane + 1, size - 1)],
                (x > 9).any(),
                x.all(),
                lane == 0,
                (x > 3).sum(),
            ]
            expected += [
                *(u.reduce(x) for u in (np.bitwise_xor, np.bitwise_or, np.bitwise_and)),
                x[lane] * (lane % 2),
            ]
            assert out[at].tolist() == np.array(expected).astype(a.dtype).tolist()


def test_shuffles_by_a_distance(kernel):
    body = """
        x = 100 * subgroup_id + lane_id
        out[i] = (x, subgroup_size, subgroup_shuffle_xor(x, n), subgroup_shuffle_up(x, n),
            subgroup_shuffle_down(x, n), subgroup_shuffle_down(Vec2(x, 1.5), 1).x == x)
    """
    k, out = kernel("out: Array2D[i32], n: int", body, "workgroup=64"), np.zeros((64, 6), "i4")
    for n in (0, 1, 3, -2, 64, 2**31 - 1):
        k[64](out, n)
        (first, lane), size = np.divmod(out[:, 0].astype(int), 100), out[0, 1]
        for found, source in zip(out.T[2:5], (lane ^ n, lane - n, lane + n), strict=True):
            source = np.where((source >= 0) & (source < size), source, lane)
            assert found.tolist() == (100 * first + source).tolist()
        assert out[:, 5].tolist() == (lane == size - 1).tolist()


@pytest.mark.parametrize("type", ["Vec2[u32]", "Vec3[f32]", "Vec4[f32]"])
def test_atomics_of_vectors(kernel, type):
    body = """
        tile = shared(T, 1)
        atomic_add(tile, 0, a[i])
        atomic_sub(cells, 0, a[i])
        atomic_max(cells, 1, a[i])
        olds[i] = atomic_add(cells, 2, 1)
        barrier()
        if i == 0:
            atomic_exchange(cells, 3, tile[0])
    """
    arrays = "a: Array[T], cells: Array[T], olds: Array[T]"
    k, count = kernel(arrays, body, "workgroup=32", f"T = {type}\n"), int(type[3])
    a = np.random.default_rng(0).integers(0, 99, (32, count)).astype(dtype_of(type[5:8]))
    cells, olds = np.zeros_like(a[:4]), np.zeros_like(a)
    k[32](a, cells, olds)
    total = a.sum(0, a.dtype)
    np.testing.assert_array_equal(cells, [-total, a.max(0), [32] * count, total])
    assert (np.arange(32) == np.sort(olds, 0).T).all()


UNIFORM = [
    "if n > 3:\n    barrier()",
    "if group_id.x == 0 and a[0] > 0:\n    barrier()",
    "for _ in range(len(a) // group_size.x):\n    if i < 3:\n        a[i] = 1\n    barrier()",
    "if group_id.x > n:\n    return\nbarrier()",
    "for j in range(i):\n    a[i] += 1\nbarrier()",
    "a[i] = find(a, i)\nbarrier()",
    "assert i < 1000\nbarrier()",
    "if global_id.y == 0:\n    barrier()",
    "x = i\nx = n\nif x:\n    barrier()",
]
PARTIAL = [
    "if i < n:\n    barrier()",
    "if i >= len(a):\n    return\nbarrier()",
    "for _ in range(i):\n    barrier()",
    "for _ in range(3):\n    barrier()\n    if a[i]:\n        break",
    "for _ in range(3):\n    if a[i]:\n        continue\n    barrier()",
    "x = 0\nif i > 2:\n    x = 1\nif x:\n    barrier()",
    "x = 0\nwhile x < i:\n    x += 1\nif x > 3:\n    barrier()",
    "t = local(i32, 70)\nt[:] = 0\nt[n] = i\nif t[0]:\n    barrier()",
    "if atomic_add(a, 0, 1):\n    barrier()",
    "if subgroup_id == 0:\n    barrier()",
    "if find(a, i):\n    barrier()",
    "i > 3 and wait()",
]
HELPERS = "def find(a, x):\n    for j in range(len(a)):\n        if a[j] == x:\n            return j\n    return 0\ndef wait():\n    barrier()\n    return True\n"


@pytest.mark.parametrize("body", UNIFORM)
def test_a_barrier_that_all_reach_compiles(kernel, body):
    assert kernel("a: Array[i32], n: int", body, "workgroup=64", HELPERS).spirv


@pytest.mark.parametrize("body", PARTIAL)
def test_a_barrier_that_only_some_reach_is_rejected(kernel, body):
    with pytest.raises(
        spv.Error, match=r"the whole workgroup must reach this barrier, but the branch at k.py:\d+"
    ):
        _ = kernel("a: Array[i32], n: int", body, "workgroup=64", HELPERS).spirv
