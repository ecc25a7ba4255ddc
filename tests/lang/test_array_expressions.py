import re

import numpy as np
import pytest

import spvbuild as spv
from tests.lang import transformer_drafts as drafts
from tests.support.as_python import assert_as_python, copied, parameters_for

rng = np.random.default_rng(1)


@pytest.fixture(autouse=True)
def _same_numbers_whatever_ran_before():
    rng.bit_generator.state = np.random.PCG64(1).state


def floats(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def pytest_generate_tests(metafunc):
    """A usual run takes every ninth draft, and one with `--seeds` takes them all."""
    if "name" in metafunc.fixturenames:
        step = 1 if metafunc.config.getoption("seeds") else 9
        metafunc.parametrize("name", list(drafts.DRAFTS)[::step])


def test_a_draft_of_a_transformers_kernel_matches_numpy(kernel, name):
    body = drafts.DRAFTS[name]
    used = {n: x for n, x in drafts.ARGUMENTS.items() if re.search(rf"\b{n}\b(?!\()", body)}
    launches = [used, used | {"causal": False}] if "causal" in used else [used]
    assert_as_python(kernel, body, drafts.ROWS, *launches, before=drafts.HELPERS)


def test_reductions_match_numpy_with_ties_and_nan(kernel, simulator):
    body = """
        r = a[i] * 2
        out[i] = (
            r.sum(), r.prod(), r.var(), a[i].std(ddof=1), r.min(), r.argmax(), np.argmin(a[i]),
            (r > 1).any(), np.all(r > -9), (r > 0).sum(), (r > 0).mean(), r @ a[i],
            np.linalg.norm(r, 1), np.linalg.norm(a[i], np.inf), Vec3(a[i, :3][0], 1, 0).argmax(),
        )
    """
    a = floats(3, 7)
    a[1], a[2, [2, 5]] = [1, 3, 3, -2, 0, -2, 3], np.nan
    assert_as_python(kernel, body, 3, {"a": a, "out": floats(3, 15)})


def test_masks_lists_and_shapes_match_numpy(kernel, simulator):
    body = """
        a[i, a[i] < -1] = 0
        e = np.ones(len(a[i])) + a[i, np.arange(6) // 2] * [1, 2, 3, 4, 5, 6]
        e[1::2] *= 3
        e = e.reshape(2, -1).T.ravel() if i else np.concatenate(np.split(e, 2)[::-1])
        out[i] = np.clip(e, a_min=None, a_max=a[i, a[i] >= 0].max()) - a[i, :1] + (0 in a[i])
    """
    assert_as_python(kernel, body, 2, {"a": floats(2, 6) * 2, "out": floats(2, 6)})


def test_elements_have_numpys_types(kernel, simulator):
    body = """
        assert (a[i] + 200).dtype == u8 and (a[i] * h).dtype == f16 and (h * 0.1).dtype == f16
        out[i] = (a[i] + 200) // 3 + (a[i] * 2).astype(i32).sum() + divmod(a[i], 7)[1] - (~a[i] >> 1)
    """
    a = rng.integers(0, 256, (2, 9), np.uint8)
    arguments = {"a": a, "h": np.ones(9, np.float16), "out": np.zeros((2, 9), np.int32)}
    assert_as_python(kernel, body, 2, arguments)


def test_lengths_of_1_broadcast_at_run_time_and_others_raise(kernel):
    shapes = [((2, 5), 5), ((2, 1), 5), ((2, 5), 1), ((2, 1), 1)]
    launches = [{"a": floats(*a), "b": floats(b), "out": floats(2, 5)} for a, b in shapes]
    k = assert_as_python(kernel, "out[i] = a[i] * 2 + b", 2, *launches)
    with pytest.raises(spv.Error, match=re.escape("together with shapes (5,) and (4,)")):
        k[2](floats(2, 5), floats(4), floats(2, 5))
    with pytest.raises(spv.Error, match=re.escape("shape (5,) into shape (1,)")):
        k[2](floats(2, 5), floats(5), floats(2, 1))


def test_lengths_from_data_broadcast_too(kernel, simulator):
    arguments = {"a": floats(6), "out": floats(4)}
    arguments["n"] = np.array([[3, 3], [1, 4], [5, 1], [0, 1]], np.int32)
    k = assert_as_python(kernel, "out[i] = (a[: n[i, 0]] - a[1:][: n[i, 1]]).sum()", 4, arguments)
    with pytest.raises(spv.Error, match=re.escape("shapes (2,) and (3,)")):
        k[1](floats(6), floats(1), np.array([[2, 3]], np.int32))


def test_an_assignment_may_read_its_target_where_that_changes_nothing(kernel, simulator):
    body = """
        a[0] = a[0] - a[0].mean()
        a[1] = a[1] * a[n] + a[0]
        a[2, :-1] = a[2, 1:] - a[2, :-1]
        a[3, ::2] += a[3, 1::2]
        a[:, 0] = a[:, 1] * 2
        a[0, :n] = a[0, n : 2 * n] + 1
        for _ in range(n):
            e = a[1] * 0.5
            a[1] = e / abs(e).max()
    """
    assert_as_python(kernel, body, 1, {"a": floats(4, 6), "n": 1}, {"a": floats(4, 6), "n": 3})


def test_one_array_for_an_input_and_an_output_gives_numpys_result(kernel, simulator):
    k = kernel("a: Array2D[f32], out: Array2D[f32]", "out[i] = a[i, ::-1] - a[i]")
    a = floats(2, 7)
    on_device, expected = spv.to_device(a), a[:, ::-1] - a
    k[2](a, a)
    k[2](on_device, on_device)
    np.testing.assert_array_equal([a, on_device.numpy()], [expected, expected])


def test_vectors_and_tables_are_arrays_too(kernel, simulator):
    k = kernel(
        "p: Array[Vec3[f32]], m: Array2D[f32], out: Array[Vec3[f32]]",
        "out[:] = (p - p.mean(axis=0)) * Vec3(1.0, 2.0, 3.0) + m * WEIGHTS[:, None]",
        before="WEIGHTS = np.arange(5) / 4\n",
    )
    k[1](p := floats(5, 3), m := floats(5, 3), out := floats(5, 3))
    expected = (p - p.mean(axis=0)) * [1, 2, 3] + m * np.arange(5)[:, None] / 4
    np.testing.assert_allclose(out, expected, atol=1e-6)


def test_updates_by_many_invocations_all_count(kernel):
    k = kernel("a: Array2D[i32], total: Array[i32]", "total += a[i] * a[i]")
    k[200](a := rng.integers(0, 9, (200, 5), np.int32), total := np.zeros(5, np.int32))
    np.testing.assert_array_equal(total, (a * a).sum(axis=0))


CHANGED, OVERLAP = "may change that first", "may overlap in a"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("e = a[i] * 2\na[i, 0] = 1\nb[i] = e.sum()", CHANGED),
        ("e = a[i] * 2\nif n: a[i, 0] += 1\nb[:] = e", CHANGED),
        ("e = a[i] * 2\nfor _ in range(n): a[i] = e", CHANGED),
        ("e = a[i] * 2\nfor j in range(n):\n    b[j] = e[j]\n    a[i, j + 1] = 0", CHANGED),
        ("for x in a[i] * 2: a[i, 1] = x", CHANGED),
        ("e = a[i] * 2\natomic_add(a, (i, 0), 1)\nb[:] = e", CHANGED),
        ("e = a[i] * 2\na.view(u32)[i, 0] = 1\nb[:] = e", CHANGED),
        ("a[0], a[1] = a[1] + 1, a[0] + 1", CHANGED),
        ("e = b.copy()\nb[0] = 1\na[i] = e", CHANGED),
        ("t = shared(f32, 8)\ne = t * 2\nbarrier()\nb[i] = e.sum()", "the barrier at"),
        ("a[i, 1:] = a[i, :-1] * 2", OVERLAP),
        ("a[i] += a[i, ::-1]", OVERLAP),
        ("a[i] = a[:, 0] + 1", OVERLAP),
        ("a[i] = a[i] - a[i, :1]", OVERLAP),
        ("a[:] = a - a[0]", OVERLAP),
        ("a[:] = a - a.mean(axis=0)", OVERLAP),
        ("a[:] = a.T * 2", OVERLAP),
        ("a[i] = a[i] @ a", OVERLAP),
        ("e = b * 2\nf = e\ne += 1\na[i] = f", "changed in place"),
        ("e = b * 2\nf = e[1:]\nf += 1\na[i] = e", "changed in place"),
        ("e = b * 2 if n else b\ne += 1", "may be a view"),
        ("e = b * 0\nfor row in a: e += row\nb[:] = e", "accumulate in a row"),
        ("b[i] = (local(f32, 5) + local(f32, 6)).sum()", "shapes (5,) and (6,)"),
        ("b[i] = a.sum(axis=2)", "axis is a constant from -2 to 1"),
        ("if b > 0: pass", "use .any() or .all()"),
        ("a[i] = np.cumsum(b)", "keep a running total"),
        ("a[i] = np.random.rand()", "spv.Random"),
    ],
)
def test_what_could_differ_from_numpy_is_a_compile_error(kernel, simulator, body, message):
    k = kernel("a: Array2D[f32], b: Array[f32], n: int", body, "workgroup=8")
    with pytest.raises(spv.Error, match=re.escape(message)):
        k[1]


def test_an_expression_has_the_schedules_and_traffic_of_a_written_loop(kernel, simulator):
    start = "mean = x[i].mean()\nscale = 1 / np.sqrt(x[i].var() + 1e-5)\n"
    loop = "for j in range(x.shape[1]):\n    out[i, j] = (x[i, j] - mean) * scale * w[j]"
    arguments = {"x": floats(4, 64), "w": floats(64), "out": floats(4, 64)}
    written, lazy = (
        kernel(parameters_for(arguments), start + end)[4]
        for end in (loop, "out[i] = (x[i] - mean) * scale * w")
    )
    assert lazy.schedules(**arguments) == written.schedules(**arguments)
    assert lazy.schedules(**arguments)[0] == "rows-in-registers"
    assert lazy.profile(**copied(arguments)).sectors == written.profile(**arguments).sectors
