"""Small matrices and `np.linalg` in kernels, against NumPy."""

import numpy as np
import pytest

import spvbuild as spv
from spvbuild.ir import Op, reader

BEFORE = """
R = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 2]])
TABLE = np.arange(18.0).reshape(2, 3, 3)

def changed(m, v, k):
    m = m.copy()
    m[0, 1], m[2] = 7, v
    m[:, 0] *= 2
    m[1][2] += 1
    m[k, 2 - k] = -1
    m[:2, 1:] += np.eye(2)
    m[k] -= v
    return m

def repeated(m, k):
    total, power = 0, R
    for _ in range(k + 1):
        power = power @ m
        total += power
    return total

def by_rows(m):
    total = np.zeros(3)
    for row in m:
        total += row
    x, y, z = m
    return total + x * y - z

def in_memory(m, v):
    long = np.zeros(6)
    long[:3] = v
    long[3:] = np.array([1, 2, 3, 4, m[0, 0]])[2:]
    return long[1] + long[5]
"""
EXPRESSIONS = """
a @ b; a @ v; v @ a; a.T; a + b; 2 - a; a * v; a / v[:, None]; -a; a ** 2; abs(a); np.exp(a)
np.maximum(a, b); np.where(a > b, a, 0); np.clip(a, -0.5, 0.5); a.astype(i32); f32(a < 0)
R @ v; R * v[0]; a @ R; R if k else a; TABLE[k % 2] @ v; a.dot(v); np.matmul(a, b); np.dot(a, v)
a[1, 2]; a[-1]; a[:, 1]; a[k]; a[k, 2 - k]; a[:, k]; a[:2, 1:].sum(); a[:2] @ v @ b[1:]
np.eye(3); np.eye(3, k=1); np.ones((3, 3)); np.full(3, v[0]); np.zeros_like(a); np.diag(v)
np.array([v, 2 * v, a[0]]); np.array([1, k, v[0]]); np.column_stack((v, a[0], a[1])); np.triu(a)
Mat3(v, v, a[1]); Mat3[f32](1, 2, 3, 4, 5, 6, 7, 8, k); np.outer(v, a[0]); np.cross(v, a[0])
np.trace(a); np.diag(a); a.sum(); a.mean(axis=0); a.max(axis=1); np.min(a); (a > 1).any()
a / a.sum(axis=1, keepdims=True); np.vdot(a, b); np.linalg.matrix_power(a, 3); len(a) + a.size
np.linalg.norm(v); np.linalg.norm(v, 1); np.linalg.norm(v, np.inf); np.linalg.norm(v, 3)
np.linalg.norm(a); np.linalg.norm(a, axis=1); np.linalg.norm(a, 1); np.linalg.norm(a, np.inf)
np.linalg.solve(a, b); np.linalg.svd(a[:2]).S.sum(); np.linalg.eigvalsh(a[:2, :2], "U")[0]
changed(a, v, k); repeated(a, k); by_rows(a); in_memory(a, v)
"""


def random(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(dtype)


@pytest.mark.usefixtures("simulator")
def test_expressions_have_numpys_values(kernel):
    expressions = [each.strip() for each in EXPRESSIONS.strip().replace("\n", ";").split(";")]
    lines = [f"out[i, {at}] = {each}" for at, each in enumerate(expressions)]
    k = kernel(
        "all_a: Array[Mat3[f32]], b: Mat3[f32], all_v: Array[Vec3[f32]], out: Array2D[Mat3[f32]]",
        "\n".join(["a, v, k = all_a[i], all_v[i], i % 3", *lines]),
        before=BEFORE,
    )
    a, b, v = random(4, 3, 3), random(3, 3), random(4, 3)
    out = np.zeros((4, len(expressions), 3, 3), np.float32)
    k[4](a, b, v, out)
    for i in range(4):
        names = k.__wrapped__.__globals__ | {"a": a[i], "b": b, "v": v[i], "k": i % 3}
        for found, each in zip(out[i], expressions, strict=True):
            expected = np.broadcast_to(eval(each, names), (3, 3))
            np.testing.assert_allclose(found, expected, rtol=2e-5, atol=2e-6, err_msg=each)


def hard_matrices(n, dtype):
    """Random, singular, nearly singular and repeated spectra, at ordinary and extreme sizes."""
    rng, info = np.random.default_rng(n), np.finfo(dtype)
    spectra = [[1, 1, 1, 1], [2, 2, 1, 1], [2, 1, 1, 1], [1, 0, 0, 0], [3, 2, 0, 0], [1, -1, 1, -1]]
    spectra += [[1, 1 + 1e-6, 1 - 1e-6, 1], [1, 1e-4, 1e-8, 1e-12], [1, 1e-20, 1e-21, 1e-30]]
    found = [np.zeros((n, n)), np.eye(n), -np.eye(n)[::-1], np.ones((n, n)), np.eye(n, k=1)]
    for spectrum in spectra:
        p, q = np.linalg.qr(rng.normal(size=(2, n, n))).Q
        middle = np.diag(spectrum[:n])
        found += [middle, p @ middle @ q, p @ middle @ p.T]
    found += [*rng.normal(size=(20, n, n)), *rng.integers(-2, 3, (20, n, n))]
    sizes = np.array([1, info.tiny * 2.0**30, info.max / 32], dtype)
    return (np.array(found, dtype) * sizes[:, None, None, None]).reshape(-1, n, n)


@pytest.mark.parametrize(("n", "type"), [(2, "f64"), (3, "f32"), (4, "f32")])
def test_decompositions_hold_for_singular_repeated_tiny_and_huge_values(kernel, n, type):
    k = kernel(
        f"a: Array[Mat{n}[{type}]], m: Array2D[Mat{n}[{type}]], v: Array2D[Vec{n}[{type}]]",
        """
        found = np.linalg.svd(a[i])
        m[0, i], v[0, i], m[1, i] = found.U, found.S, found.Vh
        v[1, i], m[2, i] = np.linalg.eigh(a[i])
        """,
    )
    a = hard_matrices(n, getattr(spv, type))
    m, v = np.zeros((3, *a.shape), a.dtype), np.zeros((2, len(a), n), a.dtype)
    k[len(a)](a, m, v)
    size = np.maximum(abs(a).max((1, 2)).astype(float), np.finfo(a.dtype).tiny)[:, None]
    unit, (u, vh, q), (s, w) = a / size[..., None], m.astype(float), v / size
    close = {"rtol": 0, "atol": 8 * n * np.finfo(a.dtype).eps}
    assert (s >= 0).all() and (np.diff(s) <= 0).all() and (np.diff(w) >= 0).all()
    np.testing.assert_allclose(s, np.linalg.svdvals(unit), **close)
    np.testing.assert_allclose(w, np.linalg.eigvalsh(unit), **close)
    np.testing.assert_allclose(u * s[:, None] @ vh, unit, **close)
    np.testing.assert_allclose(np.tril(q * w[:, None] @ q.mT), np.tril(unit), **close)
    np.testing.assert_allclose(m @ m.mT, np.broadcast_to(np.eye(n), m.shape), **close)


@pytest.mark.parametrize(("n", "type"), [(3, "f64"), (4, "f32")])
@pytest.mark.usefixtures("simulator")
def test_systems_determinants_and_norms_hold_over_the_range_of_floats(kernel, n, type):
    matrices, vectors = f"Array[Mat{n}[{type}]]", f"Array[Vec{n}[{type}]]"
    k = kernel(
        f"a: {matrices}, inverse: {matrices}, x: {vectors}, out: Array2D[{type}]",
        """
        inverse[i], x[i] = np.linalg.inv(a[i]), np.linalg.solve(a[i], a[i, :, 1])
        out[0, i], out[1, i] = np.linalg.det(a[i]), np.linalg.norm(a[i])
        """,
    )
    dtype = getattr(spv, type)
    far = float(np.finfo(dtype).max) ** 0.7
    plain = np.array([np.eye(n)[::-1], *(random(8, n, n) + 3 * np.eye(n)[::-1])])
    rows = [[1] * 4, [far] * 4, [1 / far] * 4, [far, 1 / far, 1 / far, far], [1 / far, far, far, 1]]
    scales = np.repeat(np.array(rows)[:, :n], len(plain), axis=0)
    plain = np.tile(plain, (len(rows), 1, 1))
    a = np.array([*(plain * scales[..., None]), np.ones((n, n))], dtype)
    inverse, x, out = np.zeros_like(a), np.zeros((len(a), n), dtype), np.zeros((2, len(a)), dtype)
    k[len(a)](a, inverse, x, out)
    even, close = 3 * len(plain) // len(rows), 40 * np.finfo(dtype).eps
    found = inverse[:even] * scales[:even, :1, None]
    np.testing.assert_allclose(found, np.linalg.inv(plain[:even]), atol=close)
    np.testing.assert_allclose(x[:even], np.tile(np.eye(n)[1], (even, 1)), atol=close)
    with np.errstate(over="ignore", under="ignore"):
        expected = (np.linalg.det(plain) * scales.prod(1)).astype(dtype)
    np.testing.assert_allclose(out[0, :-1], expected, rtol=close)
    np.testing.assert_allclose(out[1], np.hypot.reduce(a.reshape(len(a), -1), 1), rtol=close)
    assert out[0, -1] == 0 and not np.isfinite(inverse[-1]).any()


@pytest.mark.usefixtures("simulator")
def test_a_matrix_that_is_not_finite_decomposes_to_nan(kernel):
    k = kernel(
        "a: Array[Mat3[f32]], out: Array[Vec3[f32]]",
        "out[2 * i], out[2 * i + 1] = np.linalg.svdvals(a[i]), np.linalg.eigh(a[i]).eigenvalues",
    )
    a, out = random(2, 3, 3), np.zeros((4, 3), np.float32)
    a[:, 2, 0] = np.nan, np.inf
    k[2](a, out)
    assert np.isnan(out).all()


def test_matrices_in_every_kind_of_memory(kernel):
    k = kernel(
        "a: Array[Mat2[f32]], total: Array[Mat2[f32]], plain: Array3D[f32], ps: Array[Particle]",
        """
        tile, own = spv.shared(Mat2[f32], 4), spv.local(Mat2[f32], 2)
        tile[i] = a[i]
        spv.barrier()
        own[i % 2] = tile[3 - i]
        own[i % 2][0, i % 2] += 10
        total[0] += own[0] + own[1]
        total[1, :, i % 2] += a[i][0]
        total[2] += a[i, 1, 1]
        plain[i] = a[i].T
        plain[i] += a[i]
        old = ps[i].strain
        ps[i].strain = a[i] @ old
        ps[i].strain[0, 1] += old[1, 0]
        """,
        "workgroup=4",
        before="""
        from dataclasses import dataclass

        @dataclass
        class Particle:
            mass: f32
            strain: Mat2[f32]
        """,
    )
    a, total = random(4, 2, 2), np.zeros((3, 2, 2), np.float32)
    plain, ps = np.zeros_like(a), np.zeros(4, spv.dtype(k.__wrapped__.__globals__["Particle"]))
    ps["strain"] = old = a[::-1]
    k[4](a, total, plain, ps)
    expected = [
        a.sum(0) + np.array([[20], [0]]),
        (a[:2, 0] + a[2:, 0]).T,
        np.full((2, 2), a[:, 1, 1].sum()),
    ]
    np.testing.assert_allclose(total, expected, atol=1e-5)
    np.testing.assert_array_equal(plain, a + a.mT)
    np.testing.assert_allclose(ps["strain"], a @ old + old.mT * [[0, 1], [0, 0]], atol=1e-6)


@pytest.mark.usefixtures("simulator")
def test_matrices_meet_arrays_whose_shape_only_the_launch_knows(kernel):
    k = kernel(
        "a: Array3D[f32], m: Mat3[f32], out: Array[Mat3[f32]]",
        "out[i] = m @ a[i] + a[i] * m + np.cross(a[i, 0] - a[i, 1], m[0]) + m.ravel()[5]",
    )
    a, m, out = random(2, 3, 3), random(3, 3), random(2, 3, 3)
    k[2](a, m, out)
    expected = m @ a + a * m + np.cross(a[:, 0] - a[:, 1], m[0])[:, None] + m[1, 2]
    np.testing.assert_allclose(out, expected, atol=1e-5)
    with pytest.raises(spv.Error, match="items to unpack"):
        k[2](random(2, 3, 4), m, out)


@pytest.mark.usefixtures("simulator")
def test_a_generic_kernel_takes_matrices_of_each_size_and_type(kernel):
    k = kernel(
        "a: Array[M], out: Array[f64]",
        "out[i] = np.trace(a[i] @ a[i])",
        before="from typing import TypeVar\nM = TypeVar('M', Mat2[f32], Mat3[f32], Mat3[f64])\n",
    )
    for a in (random(1, 3, 3), random(1, 2, 2), random(1, 3, 3, dtype=float)):
        k[1](a, out := np.zeros(1))
        np.testing.assert_allclose(out, np.trace(a[0] @ a[0]), rtol=8 * np.finfo(a.dtype).eps)


def test_a_matrix_prints_as_in_numpy(kernel, capfd):
    kernel("m: Mat2[f32]", "print(m, f'{m.T!r}')")[1](m := random(2, 2))
    assert capfd.readouterr().out == f"{m} {m.T!r}\n"


@pytest.mark.parametrize("line", ["out[i] = m[k, 0]", "out[i] = a[i, 0, k]", "a[i][k] = 1"])
def test_an_index_from_data_is_checked(kernel, line):
    k = kernel("a: Array[Mat2[f32]], m: Mat2[f32], k: int, out: Array[f32]", line)
    with pytest.raises(spv.OutOfBounds):
        k[1](random(2, 2, 2), np.eye(2), 2, random(1))


@pytest.mark.usefixtures("simulator")
def test_an_array_of_the_wrong_shape_is_refused(kernel):
    with pytest.raises(spv.Error, match=r"takes an array of shape \(n, 3, 3\), not \(2, 9\)"):
        kernel("a: Array[Mat3[f32]]", "a[i] = 0")[2](random(2, 9))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a[i] = m @ np.eye(2)", "the inner lengths differ"),
        ("a[i] = np.eye(2)", r"does not fit the shape \(3, 3\)"),
        ("a[i] = m[3, 0]", "has no row 3"),
        ("a[i] = np.linalg.inv(m[:2])", r"inv takes a square matrix, not Mat2x3\[f32\]"),
        ("a[i] = 1 if m else 0", "ambiguous"),
        ("a[i] = m * 1j", "hold real numbers"),
        ("m[0, 0] = 1", "is a copy, so this change is lost"),
        ("m += 1", "is a copy, so this change is lost"),
        ("row = m[0]; row[1] = 2; a[i] = m", "may change this array too"),
        ("n = np.eye(3); o = n; o[0] = 2; a[i] = n", "may change this array too"),
        ("n = i32(m); n += 0.5; a[i] = n", "holds i32, and this is f32"),
    ],
)
@pytest.mark.usefixtures("simulator")
def test_what_numpy_would_not_do_is_a_compile_error(kernel, line, message):
    with pytest.raises(spv.Error, match=message):
        kernel("a: Array[Mat3[f32]]", f"m = a[i]\n{line}")[1]


@pytest.mark.usefixtures("simulator")
def test_a_matrix_costs_no_more_instructions_than_its_scalars(kernel):
    def instructions(k):
        ignored = (Op.Line, Op.NoLine, Op.Label)
        module = reader.read(k.spirv)
        return sum(i.op not in ignored for f in module.bodies() for i in f.instructions())

    entries = [(r, c) for r in range(3) for c in range(3)]
    lines = [f"a{r}{c}, b{r}{c} = a[i, {r}, {c}], b[i, {r}, {c}]" for r, c in entries]
    for r, c in entries:
        product = " + ".join(f"a{r}{k} * b{c}{k}" for k in range(3))
        lines.append(f"b[i, {r}, {c}] = {product} + s * a{r}{c}")
    parameters, options = "a: Array[Mat3[f32]], b: Array[Mat3[f32]], s: f32", "bounds='off'"
    whole = kernel(parameters, "m = a[i]\nb[i] = m @ b[i].T + s * m", options)
    assert instructions(whole) <= instructions(kernel(parameters, "\n".join(lines), options))
