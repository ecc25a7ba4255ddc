import numpy as np
import pytest

import spvbuild as spv

PARAMETERS = "a: Array[i32], m: Array2D[i32], n: int"
HELPER = "def get(array, at):\n    return array[at]\nTABLE = (1, 2)\n"


def arguments(n):
    return np.zeros(2, np.int32), np.zeros((2, 3), np.int32), n


@pytest.mark.parametrize(
    ("statement", "n", "message"),
    [
        ("m[0, 0] = a[3]", 0, "a[3] is outside its 2 elements"),
        ("x = a[3]", 0, "a[3] is outside its 2 elements"),
        ("x = a[3] + 1", 0, "a[3] is outside its 2 elements"),
        ("row = m[n]\na[0] = len(row)", 2, "index 2 is outside the 2 elements of axis 0 of m"),
        ("a[0] = m[n].size", 2, "axis 0 of m"),
        ("m[n, :0] = 1", 2, "axis 0 of m"),
        ("m[0, n]", 3, "axis 1 of m"),
        ("for j in range(1, -2, n):\n    a[j] = 1", -1, "a[-1] is outside its 2 elements"),
        ("a[n] = 1", 3, "a[3] is outside its 2 elements"),
        ("a[n] = 1", -1, "a[-1] is outside its 2 elements"),
        ("a[-3] = 1", 0, "is outside its 2 elements"),
        ("atomic_add(a, 3, 1)", 0, "a[3] is outside its 2 elements"),
        ("a[0] = get(a, n)", 3, "a[3] is outside its 2 elements\n  k.py:3 in k:  return array[at]"),
        ("a[0] = m[0, 3]", 0, "index 3 is outside the 3 elements of axis 1 of m"),
        ("m[n, 0] = 1", 2, "index 2 is outside the 2 elements of axis 0 of m"),
        ("m[1][n] = 1", -1, "index -1 is outside the 3 elements of axis 1 of m"),
        ("m[n * 1431655766, 0] = 1", 1, "axis 0 of m"),
        ("a[i64(n) << 32] = 1", 1, "is outside"),
        ("m[0, i64(n) << 32] = 1", 1, "axis 1 of m"),
        ("a[u8(n)] = 1", 200, "a[200] is outside its 2 elements"),
        ("a[:1][n] = 1", 1, "index 1 is outside the 1 element of a slice of a"),
        ("m[0, 1:][n] = 1", -1, "index -1 is outside the 2 elements of a slice of axis 1 of m"),
        (
            "a[0] = len(a[n:])",
            -1,
            "a slice bound of a is -1, and a computed one cannot be negative",
        ),
        ("a[0] = sum(m[0, :n])", -1, "a slice bound of m is -1"),
        (
            "a.view(Vec4[i32])[0] = 1",
            0,
            "index 0 is outside the 0 elements of a viewed as Vec4[i32]",
        ),
        ("a[0] = a.view(Vec4[i32])[n].w", 0, "the 0 elements of a viewed as Vec4[i32]"),
        ("a[0] = TABLE[n]", 2, "TABLE[2] is outside its 2 elements"),
        ("t = local(i32, (2, 2)); t[:] = 0; t[0, n] = 1; a[0] = t[1, 0]", 2, "axis 1 of t"),
        ("v = Vec2(n, 1); a[0] = v[n]", 2, "v[2] is outside its 2 elements"),
        ("v = Vec2(n, 1); v[n] = 3; a[0] = v.x", 2, "is outside"),
        ("m.view(Vec3[i32])[0, 0][n] = 1", 3, "is outside its 3 elements"),
        ("unchecked(m[n])[0] = 1", 0x7FFFFFFF, None),
        ("j = 0\nwhile a[j] == 0:\n    j += 1\nm[0, 0] = j", 0, "a[2] is outside its 2 elements"),
        ("j = u32(n)\nif j + 1 < len(a):\n    m[0, 0] = a[j]", -1, "a[4294967295] is outside"),
    ],
)
def test_it_raises(kernel, statement, n, message):
    k = kernel(PARAMETERS, statement, before=HELPER)
    with pytest.raises(spv.OutOfBounds) as raised:
        k[1](*arguments(n))
    assert (message or "axis 0 of m") in str(raised.value)


def test_the_error_has_its_place(kernel):
    with pytest.raises(IndexError) as raised:
        kernel(PARAMETERS, "m[0, i] = 1")[5](*arguments(0))
    error = raised.value
    assert (error.kernel, error.file, error.line) == ("k", "k.py", 5)
    assert (error.array, error.index, error.length) == ("m", 3, 3)


def test_an_empty_array_is_not_read(kernel, device):
    k = kernel(
        "m: Array2D[Vec4[f32]], b: Array[u8], out: Array[f32]",
        "out[0] = len(b)\nout[1] = m[0, 0].x",
    )
    with pytest.raises(spv.OutOfBounds, match="the 0 elements of axis 0 of m"):
        k[1](spv.zeros((0, 5, 4)), np.zeros(0, np.uint8), np.zeros(2, np.float32))


def test_and_stops_before_the_end(kernel):
    out = np.zeros(9, bool)
    kernel("a: Array[i32], out: Array[bool]", "out[i] = i < len(a) and a[i] > 0")[9](
        np.ones(3, np.int32), out
    )
    assert out.tolist() == [True] * 3 + [False] * 6


def test_a_narrow_index_of_200(kernel):
    a = np.arange(256, dtype=np.int32)
    kernel("a: Array[i32], n: u8", "a[0] = a[n]")[1](a, 200)
    assert a[0] == 200


def test_zero_gives_0_and_drops_writes(kernel):
    k = kernel(
        "a: Array[i32], m: Array2D[i32], b: Array[u8]",
        "atomic_add(a, i, 1)\nm[0, i] += 1 + b[i]",
        'bounds="zero"',
    )
    a, m = np.zeros(4, np.int32), np.zeros((2, 3), np.int32)
    k[64](a, m, np.zeros(0, np.uint8))
    assert (a.tolist(), m.tolist()) == ([1, 1, 1, 1], [[1, 1, 1], [0, 0, 0]])


@pytest.mark.parametrize(
    ("statement", "options"),
    [("m[0, a[0]] = 1", 'bounds="off"'), ("unchecked(m)[0, a[0]] = 1", "")],
)
def test_checks_can_be_turned_off(kernel, statement, options):
    k, (a, m, _) = kernel(PARAMETERS, statement, options), arguments(0)
    a[0] = 4
    assert not k[1].plan(a, m, 0).checked
    k[1](a, m, 0)
    assert m[1, 1] == 1


ORDINARY = {
    "an element": "out[0, 0] = a[i]",
    "two axes": "y = global_id.y\nout[y, i] = m[y, i]",
    "rows": "row = m[global_id.y]\nout[global_id.y][i] = row[i] + row[-1]",
    "a stencil": "y, (h, w) = global_id.y, m.shape\nif 0 < y < h - 1 and 0 < i < w - 1:\n    out[y, i] = m[y - 1, i] + m[y + 1, i] + m[y, i - 1] + m[y, i + 1]",
    "a stencil after a return": "if i == 0 or i >= len(a) - 1:\n    return\nout[0, i] = a[i - 1] + a[i + 1]",
    "clamped": "for d in range(-2, 3):\n    out[0, i] += a[clamp(i + d, 0, len(a) - 1)] + a[min(max(i + d, 0), len(a) - 1)]",
    "a window": "for d in (-1, 0, 1):\n    if 0 <= i + d < len(a):\n        out[0, i] += a[i + d]",
    "wrapped": "out[0, i] = a[(i + 1) % len(a)] + a[(i - 1) % len(a)]",
    "a loop over the length": "for j in range(len(a)):\n    out[0, i] += a[j]",
    "a loop backwards": "for j in range(len(a) - 1, -1, -1):\n    out[0, i] += a[j]",
    "a loop over the array": "for x in a[i:]:\n    out[0, i] += x",
    "a loop with a stride": "for j in range(i, len(a), grid_size.x):\n    out[0, i] += a[j]",
    "a triangle": "for j in range(i + 1):\n    out[0, i] += a[j] * a[i - j]",
    "a product": "for j in range(m.shape[0]):\n    out[0, i] += m[j, i] * a[j]",
    "flat": "out[0, 0] = m[i // n, i % n] + a[i // 2]",
    "flat by the shape": "y, x = divmod(i, m.shape[1])\nout[y, x] = m[y, x]",
    "a chunk": "chunk = wide[4 * i : 4 * i + 4]\nout[0, i] = chunk[0] + chunk[3]",
    "a remainder of data": "out[0, i] = a[int(a[i]) % 8] + a[int(a[i]) % len(a)]",
    "a tested index": "j = int(a[i])\nif 0 <= j < len(a):\n    out[0, i] = a[j]",
    "a stencil between its ends": "if i != 0 and i != len(a) - 1:\n    out[0, i] = a[i - 1] + a[i + 1]",
    "a given stride": "for j in range(i, len(a), n):\n    out[0, i] += a[j]",
    "a row of a flat array": "row = wide[i * n : (i + 1) * n]\nfor j in range(n):\n    out[0, i] += row[j]",
    "pairs": "out[0, i] = a[i ^ 1]",
    "bytes": "out[0, i] = wide[small[i]] + small[len(small) - 1 - i]",
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_indexing_runs_with_no_checks(kernel, name):
    k = kernel(
        "a: Array[f32], wide: Array[f32], small: Array[u8], m: Array2D[f32], out: Array2D[f32], n: int",
        ORDINARY[name],
    )
    arrays = [np.zeros(shape, np.float32) for shape in (20, 256, (10, 20), (10, 20))]
    launcher = k[20, 10] if "global_id.y" in ORDINARY[name] else k[20]
    plan = launcher.plan(*arrays[:2], np.zeros(20, np.uint8), *arrays[2:], 5)
    assert not plan.checked, plan.reason


@pytest.mark.parametrize("n", [-3, -1, 0, 1, 3])
def test_a_divisor_is_only_assumed_to_be_positive(kernel, n):
    k, a = kernel("a: Array[i32], n: int", "a[i % n] = 1\na[i // n] = 1"), np.zeros(5, np.int32)
    assert k[5].plan(a, n).checked == (n <= 0)
    if n < 0:
        with pytest.raises(spv.OutOfBounds):
            k[5](a, n)
