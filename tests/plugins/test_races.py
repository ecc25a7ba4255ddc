"""Which updates are atomic, and which launches are refused. The simulator's sanitizer watches."""

import numpy as np
import pytest

import spvbuild as spv
from spvbuild.ir import Op
from tests.support.posing import posing_as
from tests.support.python_kernels import dtype_of, kernel_text, module_from
from tests.support.random_updates import LENGTH, expected, random_case

XY = "x, y = spv.global_id.xy\n"
TREE = """
t, tile = spv.local_id.x, spv.shared(i32, 64)
tile[t] = 1
s = 1
while s < 64:
    spv.barrier()
    {}
    s *= 2
spv.barrier()
a[i] = tile[t]
"""


@pytest.fixture
def device():
    with posing_as() as device:
        device.sanitize = True
        yield device


@pytest.fixture
def kernel(tmp_path):
    def kernel(body, options="", parameters="a: Array[i32], m: Array2D[i32], n: int"):
        return module_from(kernel_text(parameters, body, options), tmp_path).k

    return kernel


def arrays():
    return np.zeros(1024, np.int32), np.zeros((16, 64), np.int32)


def has_atomics(device):
    return any(each.op == Op.AtomicIAdd for each in device.last_instructions())


@pytest.mark.parametrize(
    ("body", "grid", "count"),
    [
        ("a[n - i + 60] += 1", 64, 64),
        ("a[2 * i] += 1\na[2 * i + 1] += 1", 64, 128),
        ("a[i] += 1\na[i + 64 * n] += 1", 64, 128),
        ("a[4 * i : 4 * i + 4] += 1", 64, 256),
        ("for k in range(i * n, min(i * n + n, len(a))):\n    a[k] += 1", 64, 512),
        ("for k in range(i, len(a), spv.grid_size.x):\n    a[k] += 1", 64, 1024),
        ("for k in range(n):\n    a[i * n + k] += 1", 64, 512),
        ("m[i // n, i % n] += 1", 64, 64),
        ("m[i] += 1", 16, 1024),
        ("if i == 0:\n    a[0] += 1", 64, 1),
        (XY + "a[y * n + x] += 1", (8, 4), 32),
        (XY + "m.T[x, y] += 1", (8, 4), 32),
        (XY + "m[1:, ::2][y, x] += 1", (8, 4), 32),
        (XY + "if x == 0:\n    a[y] += 1", (8, 4), 4),
        ("a[spv.global_id.flat] += 1", (8, 4, 2), 64),
    ],
)
def test_an_invocations_own_element_takes_no_atomic(kernel, device, body, grid, count):
    kernel(body)[grid](*(both := arrays()), 8)
    assert sum(each.sum() for each in both) == count and max(each.max() for each in both) == 1
    assert not has_atomics(device)


@pytest.mark.parametrize(
    ("body", "grid", "totals"),
    [
        ("a[i] += 1\na[i + 1] += 1", 3, [1, 2, 2, 1]),
        ("a[i] += 1\nspv.atomic_add(a, 0, 1)", 3, [4, 1, 1, 0]),
        ("a[i * (n - 8)] += 1", 3, [3, 0, 0, 0]),
        ("a[i : i + 2] += 1", 3, [1, 2, 2, 1]),
        ("a[i << 31 << 1] += 1", 3, [3, 0, 0, 0]),
        ("a.view(u32)[i + 1] += 1\na[i] += 1", 3, [1, 2, 2, 1]),
        (XY + "a[y] += 1", (5, 2), [5, 5, 0, 0]),
        (XY + "a[y * (n - 6) + x] += 1", (3, 2), [1, 1, 2, 1]),
    ],
)
def test_an_element_that_invocations_share_gets_every_part(kernel, device, body, grid, totals):
    a, m = arrays()
    kernel(body)[grid](a, m, 8)
    assert a[:4].tolist() == totals and has_atomics(device)


def test_a_workgroups_unread_axis_counts(kernel, device):
    a, m = arrays()
    kernel("a[i] += 1", "workgroup=(4, 3)")[4](a, m, 0)
    assert a[:5].tolist() == [3, 3, 3, 3, 0]


@pytest.mark.parametrize(
    ("step", "where"),
    [
        ("if t < 32 // s: tile[t] += tile[t + 32 // s]", 0),
        ("if t % (2 * s) == 0: tile[t] += tile[t + s]", 0),
        ("if 2 * s * t < 64: tile[2 * s * t] += tile[2 * s * t + s]", 0),
        ("if t < 32 // s: tile[s * (2 * t + 2) - 1] += tile[s * (2 * t + 1) - 1]", 63),
    ],
)
def test_a_tree_in_shared_memory_takes_no_atomic(kernel, device, step, where):
    a, m = arrays()
    kernel(TREE.format(step), "workgroup=64")[128](a, m, 0)
    assert a[[where, 64 + where]].tolist() == [64, 64] and not has_atomics(device)


def test_random_indices_count_as_numpy_does(tmp_path, device, seeds):
    for seed in seeds:
        case = random_case(seed)
        text = kernel_text("a: Array[i32], p: int, q: int", case.body)
        k = module_from(text, tmp_path, 'disable = ["tiling"]').k
        for width, height, p, q in case.launches:
            if (totals := expected(case, width, height, p, q)) is not None:
                k[width, height](a := np.zeros(LENGTH, np.int32), p, q)
                assert (a == totals).all(), f"seed {seed}, {(width, height, p, q)}:\n{case.body}"


@pytest.mark.parametrize(
    "body",
    [
        "a[0] *= a[i + 1]",
        "if i < n:\n    a[0] //= 2",
        "if i >= n:\n    return\nfor k in range(4):\n    a[k] = max(a[k], m[k, i])",
        "a[0] = a[0] + i",
        "if i < i64(n):\n    a[0] <<= 1",
    ],
)
def test_a_definite_collision_that_cannot_be_atomic_is_rejected(kernel, device, body):
    k = kernel(body)
    with pytest.raises(spv.Error, match=r"k.py:\d, several invocations .* one element of a"):
        k[2](*arrays(), 8)
    k[1](*arrays(), 8)


def test_a_collision_is_rejected_only_where_the_launch_has_it(kernel, device):
    k, (a, m) = kernel(XY + "if x < n:\n    a[y] = 2 * a[y] + 1"), arrays()
    k[1, 4](a, m, 8)
    k[8, 2](a, m, 1)
    assert a[:5].tolist() == [3, 3, 1, 1, 0]
    with pytest.raises(spv.Error, match="several invocations"):
        k[2, 4](a, m, 8)


def test_a_kernel_that_reads_no_id_takes_one_invocation(tmp_path, device):
    module = module_from(
        """
        @spv.kernel
        def serial(a: Array[i32]) -> None:
            for i in range(len(a)):
                a[i] += 1

        @spv.kernel
        def tickets(counter: Array[i32], a: Array[i32]) -> None:
            a[spv.atomic_add(counter, 0, 1)] = 7
        """,
        tmp_path,
    )
    module.serial[1](a := np.zeros(4, np.int32))
    assert a.tolist() == [1] * 4 and not has_atomics(device)
    with pytest.raises(spv.Error, match=r"serial reads no id.* k.py:5"):
        module.serial[4](a)
    module.tickets[3](np.zeros(1, np.int32), a)
    assert a.tolist() == [7, 7, 7, 1]


def test_workgroups_that_would_repeat_an_update_are_rejected(kernel, device):
    with pytest.raises(spv.Error, match="an axis that the kernel does not use"):
        kernel("a[i] += 1").groups(1, 2)(*arrays(), 0)


@pytest.mark.parametrize(("bits", "lacking"), [(32, ()), (32, ("shaderBufferFloat",)), (64, ())])
def test_a_sum_into_one_element_is_scheduled_as_a_reduction(kernel, bits, lacking):
    k = kernel("total[0] += x[i]", parameters=f"x: Array[f{bits}], total: Array[f{bits}]")
    x, total = np.arange(4096, dtype=f"float{bits}") % 8, np.zeros(1, f"float{bits}")
    with posing_as(lacking=lacking) as device:
        first = k[len(x)].schedules(x, total)[0]
        k[len(x)].using(first)(x, total)
    ops = {each.op for each in device.last_instructions()}
    assert first.startswith("atomics") and total[0] == x.sum()
    assert (Op.AtomicFAddEXT in ops) == (not lacking)
    assert k[len(x)].profile(x, total).atomics <= len(x) // 256


def test_long_integers_are_updated_in_halves_on_a_device_without_their_atomics(kernel):
    body = "a[0] += x[i]\na[1] -= x[i]\na[2] ^= x[i]"
    k = kernel(body, parameters="x: Array[i64], a: Array[i64]")
    x, a = np.random.default_rng(0).integers(-(1 << 50), 1 << 50, 64), np.zeros(3, np.int64)
    with posing_as(lacking=("shaderBufferInt64Atomics",)):
        k[len(x)](x, a)
    assert a.tolist() == [x.sum(), -x.sum(), np.bitwise_xor.reduce(x)]


@pytest.mark.parametrize(
    ("stores", "is_zeroed"),
    [
        ("tile[t] = tile[t + 64] = 7", False),
        ("for k in range(t, 128, 64): tile[k] = 7", False),
        (
            "for k in range(2):\n    if i < n: tile[2 * t + k] = 7\n    else: tile[2 * t + k] = 7",
            False,
        ),
        ("tile[t] = 7", True),
        ("for k in range(t, 127, 64): tile[k] = 7", True),
        ("for k in range(t, 128, 64):\n    if k < n: tile[k] = 7", True),
        ("for k in range(t, 128, 64):\n    if k > n: break\n    tile[k] = 7", True),
        ("if t < n: tile[t] = tile[t + 64] = 7", True),
    ],
)
def test_a_shared_array_is_zeroed_unless_it_is_filled_first(kernel, device, stores, is_zeroed):
    start = "t, tile = spv.local_id.x, spv.shared(i32, 128)"
    k = kernel(f"{start}\n{stores}\nspv.barrier()\na[i] = tile[127 - m[0, t]]", "workgroup=64")
    a, m = arrays()
    k[64](a, m, 8)
    barriers = sum(each.op == Op.ControlBarrier for each in device.last_instructions())
    assert (a[:64] == (0 if is_zeroed else 7)).all() and barriers == 1 + is_zeroed


@pytest.mark.parametrize(
    ("name", "operator", "ufunc"), [("f32", "-", np.subtract), ("u8", "^", np.bitwise_xor)]
)
def test_a_table_of_updates_is_combined_in_shared_memory(kernel, name, operator, ufunc):
    parameters = f"where: Array[i32], x: Array[{name}], a: Array[{name}]"
    k = kernel(f"a[where[i]] {operator}= x[i]", parameters=parameters)
    where, x = (
        np.arange(600, dtype=np.int32) % 40 + 985,
        (np.arange(600) % 7).astype(dtype_of(name)),
    )
    a, wanted = np.zeros((2, 1025), x.dtype)
    with posing_as(lacking=("shaderBufferFloat",)):
        k[len(x)].using("atomics-4")(where, x, a)
    ufunc.at(wanted, where, x)
    assert (a == wanted).all()
