import numpy as np
import pytest

import spvbuild as spv
from spvbuild import ir
from tests.support.python_kernels import FLOATS, INTEGERS, dtype_of


def numbers(*shape, dtype=np.float32):
    return np.arange(1, np.prod(shape) + 1).reshape(shape).astype(dtype)


def test_exactly_the_invocations_asked_for_run(kernel):
    k = kernel(
        "a: Array3D[i32]", "x, y, z = global_id\na[z, y, x] += global_id.flat + grid_size.flat"
    )
    a = np.zeros((9, 9, 19), np.int32)
    k[17, 5, 3](a)
    np.testing.assert_array_equal(a[:3, :5, :17], np.arange(255).reshape(3, 5, 17) + 255)
    assert np.count_nonzero(a) == 255
    k[0, 5, 3](a)
    assert np.count_nonzero(a) == 255


def test_blocks_and_threads_are_rejected(kernel):
    with pytest.raises(ValueError, match="not blocks and threads"):
        kernel("a: Array[i32]", "print(i)")[64, 256]


def test_shapes_on_host_and_device_arrays(kernel, device):
    k = kernel(
        "a: Array4D[f32], out: Array[i32]",
        "out[:] = (*a.shape, a.size, a.ndim, len(a), len(a.T[0]), a.T.shape[0])",
    )
    out = spv.zeros(9, np.int32)
    for shape in [(2, 3, 4, 5), (5, 4, 3, 2), (2, 0, 1, 7)]:
        for a in [np.zeros(shape, np.float32), *[spv.zeros(shape)] * 2]:
            k[1](a, out)
            assert out.numpy().tolist() == [*shape, np.prod(shape), 4, shape[0], shape[2], shape[3]]


def test_views_of_rows_columns_and_blocks(kernel):
    body = """
        y, x = global_id.y, i
        out[y, x] = m[y][x] + m[:, x][y] + m.T[x, y] + m[1:, 2:][y, x] + m[..., -1][y] + m[::-1, ::2][y, x]
    """
    m, out = numbers(4, 6), np.zeros((3, 3), np.float32)
    kernel("m: Array2D[f32], out: Array2D[f32]", body)[3, 3](m, out)
    np.testing.assert_array_equal(out, 3 * m[:3, :3] + m[1:, 2:5] + m[:3, -1:] + m[::-1, ::2][:3])


def test_slices_are_clipped_as_in_numpy(kernel):
    k = kernel(
        "a: Array[i32], out: Array3D[i32]",
        "s = a[i : global_id.y]\nout[global_id.y, i] = (len(s), sum(s[1:][:2]))",
    )
    a, out = numbers(5, dtype=np.int32), np.zeros((8, 8, 2), np.int32)
    k[8, 8](a, out)
    assert out.tolist() == [
        [[len(a[x:y]), sum(a[x:y][1:][:2])] for x in range(8)] for y in range(8)
    ]


def test_assignment_to_slices(kernel):
    m, row = np.zeros((3, 4), np.float32), numbers(4)
    kernel(
        "m: Array2D[f32], row: Array[f32]", "m[0] = row\nm[1:, :2] = 7\nm[2, 2:] = Vec2(8.0, 9.0)"
    )[1](m, row)
    assert m.tolist() == [[1, 2, 3, 4], [7, 7, 0, 0], [7, 7, 8, 9]]


@pytest.mark.parametrize(
    "statement",
    [
        "m[:] = row",
        "m[:] = (1.0, 2.0, 3.0, 4.0)",
        "m[:] = row[2:3]",
        "m[1:3] = row[::-1]",
        "m[0] = m[3]",
        "m.T[1:] = row",
        "m[1:] *= 3",
        "m[:] = ((1,), (2,), (3,), (4,))",
    ],
)
def test_assignment_broadcasts_as_in_numpy(kernel, statement):
    m, expected, row = numbers(4, 4), numbers(4, 4), -numbers(4)
    kernel("m: Array2D[f32], row: Array[f32]", statement)[1](m, row)
    exec(statement, {"m": expected, "row": row})
    np.testing.assert_array_equal(m, expected)


def test_assignment_to_vectors_broadcasts_over_them(kernel):
    v = numbers(3, 3)
    kernel("v: Array[Vec3[f32]], row: Array[f32]", "v[:] = row\nv[0].xy = v[2, 1:3]")[1](
        v, -numbers(3)
    )
    assert v.tolist() == [[-2, -3, -3], [-1, -2, -3], [-1, -2, -3]]


@pytest.mark.parametrize("lanes", [2, 3, 4])
@pytest.mark.parametrize("type", ["f32", "u8", "i64", "f16"])
def test_arrays_of_vectors_are_dense(kernel, type, lanes):
    k = kernel(
        f"a: Array[Vec{lanes}[{type}]], s: Vec{lanes}[{type}]",
        "a[i] = a[i] * 2 + s\na[i].y += 1\na[i][i % 2] += a[i, -1]",
    )
    a, s = numbers(5, lanes, dtype=dtype_of(type)), numbers(lanes, dtype=dtype_of(type))
    expected, on_device = a * 2 + s, spv.to_device(a)
    expected[:, 1] += 1
    expected[np.arange(5), np.arange(5) % 2] += expected[:, -1]
    k[5](on_device, s)
    np.testing.assert_array_equal(on_device.numpy(), expected)


def test_vectors(kernel):
    body = """
        v = Vec4[f32](a[0].xy, 3, a[0].w)
        v.zx = v.xz
        v[i + 1] = v[i + 3] * 2
        for lane in range(2):
            v[lane] += UP[lane]
        w = Vec3(v.wzy) + UP * UP.y
        x, y, z = w
        out[:] = (v.x, v.y, v.z, v.w, x + y + z, v.sum(), v.min(), max(v), v @ v, w.dot(UP), (v > 3).sum(),
            (v > 8).any(), (v > 0).all(), select(v > 3, v, -1).sum(), i32(v / 2).y, np.sqrt(v * v)[1], len(v[1:]), (v // 3).y)
    """
    out, up = np.zeros(18, np.float32), np.array([0, 2, 0])
    kernel("a: Array[Vec4[f32]], out: Array[f32]", body, before="UP = Vec3[f32](0, 2, 0)\n")[1](
        numbers(1, 4), out
    )
    v = np.array([3, 10, 1, 4])
    w = v[:0:-1] + up * 2
    assert out.tolist() == [
        *v,
        w.sum(),
        v.sum(),
        1,
        10,
        v @ v,
        w @ up,
        2,
        True,
        True,
        12,
        5,
        10,
        3,
        3,
    ]


RECORD = "np.dtype([('kind', 'u1'), ('pos', 'f4', 3), ('alive', '?'), ('past', 'i2', (2, 3)), ('inner', [('mass', 'f8')])], align={})"


@pytest.mark.parametrize("align", [False, True])
def test_structs(kernel, align):
    body = """
        p = a[i]
        p["pos"] += p["inner"]["mass"] * Vec3(1.0, 0.0, 2.0)
        p.alive = p.kind > 1
        p["past"][1, i] = a["kind"][i]
        p.pos.y = 9
        saved = p.copy()
        saved["kind"] += 10
        b[i] = saved
    """
    k = kernel(
        "a: Array[Particle], b: Array[Particle]",
        body,
        before=f"Particle = {RECORD.format(align)}\n",
    )
    a, b = np.zeros((2, 3), eval(RECORD.format(align)))
    a["kind"], a["inner"]["mass"] = [1, 2, 3], [0.5, 1, 2]
    expected = a.copy()
    expected["pos"], expected["alive"] = [[0.5, 9, 1], [1, 9, 2], [2, 9, 4]], [False, True, True]
    expected["past"][[0, 1, 2], 1, [0, 1, 2]] = [1, 2, 3]
    k[3](a, b)
    assert (a == expected).all()
    expected["kind"] += 10
    assert (b == expected).all()


def test_bf16_is_stored_rounded_to_even_and_computed_in_f32(kernel):
    x = np.array([1, 1 + 2**-8, 1 + 3 * 2**-8, -3.14159, np.inf, np.nan], np.float32)
    stored, back = np.zeros(6, spv.bf16), np.zeros(6, np.float32)
    kernel("x: Array[f32], h: Array[bf16], y: Array[f32]", "h[i] = x[i]\ny[i] = h[i] + bf16(x[i])")[
        6
    ](x, stored, back)
    assert stored[:5].tolist() == [0x3F80, 0x3F80, 0x3F82, 0xC049, 0x7F80]
    np.testing.assert_array_equal(back, [2, 2, 2 + 2**-5, -6.28125, np.inf, np.nan])


def test_a_view_as_another_type_ends_on_one_variable(kernel):
    body = """
        quads = a.view(Vec4[f32])
        if i < len(quads):
            out[i] = quads[i].sum()
        out[i + 2] = a.view(u32)[i] >> 23
        out[i + 12] = a[2:].view(u8)[4 * (i % 8) + 3] + len(quads) + len(a[2:7].view(f64))
    """
    k, a, out = (
        kernel("a: Array[f32], out: Array[f32]", body),
        numbers(10),
        np.zeros(22, np.float32),
    )
    k[10](a, out)
    top = a[2:].view(np.uint8)[3::4][np.arange(10) % 8]
    assert out.tolist() == [10, 26, *(a.view(np.uint32) >> 23), *(top + 4)]
    assert ir.disassemble(ir.read(k.spirv)).count("Binding 0") == 1


def test_stores_through_a_view(kernel):
    m = np.zeros((2, 8), np.uint8)
    kernel("m: Array2D[u8]", "m.view(u32)[1, i] = 0x04030201 + i\nm[0, i] = m[1, 4 * i]")[2](m)
    assert m.tolist() == [[1, 2, 0, 0, 0, 0, 0, 0], [1, 2, 3, 4, 2, 2, 3, 4]]
    with pytest.raises(AssertionError, match="does not start at a whole u32"):
        kernel("a: Array[u8], n: int", "a[n:].view(u32)[0] = 1")[1](m[0], 1)


def test_local_arrays_and_their_views(kernel):
    body = """
        t = local(f32, (2, 4))
        t[:] = 0
        t[1, i] = 2
        t.view(Vec4[f32])[0, 0] = Vec4(1.0, 2.0, 3.0, 4.0)
        three = local(f32, 3)
        three.fill(1)
        three += t[0, :3]
        out[i] = (t[0, i] + t[1].sum(), t.view(u32)[1, i] >> 23, three[2])
    """
    out = np.zeros((4, 3), np.float32)
    kernel("out: Array2D[f32]", body)[4](out)
    assert out.tolist() == [[n + 3, 128, 4] for n in range(4)]


@pytest.mark.parametrize("type", [*INTEGERS, *FLOATS, "bool"])
def test_scalars_of_every_type_arrive(kernel, type):
    dtype = dtype_of(type)
    values = {"b": [True, False], "f": [-1.5, np.inf]}.get(dtype.kind) or [
        np.iinfo(dtype).min,
        np.iinfo(dtype).max,
    ]
    k, out = (
        kernel(f"a: {type}, out: Array[{type}], b: {type}", "out[0], out[1] = a, b"),
        spv.zeros(2, dtype),
    )
    for _ in range(2):
        k[1](values[0], out, b=dtype.type(values[1]))
        assert out.numpy().tolist() == values


def test_33_scalars_work_and_still_queue(kernel, device):
    names = [f"s{n}" for n in range(33)]
    k = kernel(
        f"out: Array2D[f32], {', '.join(f'{n}: float' for n in names)}",
        f"out[0, i] += {' + '.join(names)}",
    )
    assert "OpTypePointer Uniform " in ir.disassemble(ir.read(k.spirv))
    out = spv.zeros((1, 3))
    for turn in range(4):
        k[3](out, *[float(turn)] * 33)
    assert out.numpy().tolist() == [[33 * 6] * 3]
    assert not k[3].plan(out, *[0.0] * 33).checked


@pytest.mark.parametrize(
    ("parameter", "value", "error", "message"),
    [
        ("Array[f32]", np.zeros(3), TypeError, "k: p takes float32, not float64"),
        (
            "Array[f32]",
            np.zeros((3, 1), "f4"),
            ValueError,
            r"k: p takes an array of shape \(n,\), not \(3, 1\)",
        ),
        (
            "Array2D[Vec3[f32]]",
            np.zeros((2, 2, 4), "f4"),
            ValueError,
            r"shape \(n, m, 3\), not \(2, 2, 4\)",
        ),
        ("Array[f32]", [1.0], TypeError, "k: p takes a NumPy array or a DeviceArray, not list"),
        ("Array[bool]", np.zeros(3, "u1"), TypeError, "k: p takes bool, not uint8"),
        ("u8", 256, ValueError, "k: p takes uint8, and 256 does not fit"),
        ("int", 1.5, TypeError, "k: p takes int32, not float"),
    ],
)
def test_a_wrong_argument_is_rejected_by_name(kernel, parameter, value, error, message):
    with pytest.raises(error, match=message):
        kernel(f"p: {parameter}", "pass")[1](value)
