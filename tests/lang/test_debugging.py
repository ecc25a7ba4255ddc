import pickle

import numpy as np
import pytest

import spvbuild as spv
from spvbuild import ir


def test_print_shows_what_python_would(kernel, capfd):
    line = 'print(f"{i:03d} {{}} %s é", a[i], f"{a[i]:.2f}", i64(-i) << 40, u8(200), i > 0, f16(0.1), f64(a[i]), (i, 2), Vec2(i, 1), sep="|", end="!\\n")'
    a = np.array([0.1, -np.inf], np.float32)
    kernel("a: Array[f32]", f"{line}\nprint()")[2](spv.to_device(a))
    on_device = capfd.readouterr().out
    for i in range(2):
        exec(
            f"{line}\nprint()",
            {name: getattr(spv, name) for name in spv.__all__} | {"a": a, "i": i},
        )
    assert on_device == capfd.readouterr().out


def test_lines_come_by_invocation_and_then_in_order(kernel, capfd, device):
    k = kernel("n: int", "for j in range(2):\n    print(n, global_id.y, i, j)")
    for n in range(2):
        k[70, 3](n)
    expected = [" ".join(map(str, each)) for each in np.ndindex(2, 3, 70, 2)]
    assert capfd.readouterr().out.splitlines() == expected


def test_a_full_log_says_so_and_loses_no_failure(kernel, capfd):
    with pytest.raises(AssertionError, match="bad "):
        kernel("", "print(i)\nassert i != 99_999, f'bad {i}'")[100_000]()
    out, err = capfd.readouterr()
    assert 50_000 < len(set(map(int, out.split()))) < 100_000
    assert "its log is full" in err


@pytest.mark.parametrize("options", ["", 'bounds="off"', 'bounds="zero"', "workgroup=8"])
def test_assert_raises_and_stops_the_invocation(kernel, options):
    k, a = (
        kernel("a: Array[i32]", "assert i < len(a), f'{i} is past {len(a)}'\na[i] = 1", options),
        np.zeros(3, np.int32),
    )
    with pytest.raises(AssertionError) as raised:
        k[8](a)
    assert (
        str(raised.value)
        == "3 is past 3, in invocation (3, 0, 0)\n  k.py:5 in k:  assert i < len(a), f'{i} is past {len(a)}'"
    )
    error = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(error, spv.Error)
    assert (error.kernel, error.file, error.line) == ("k", "k.py", 5)
    k[8](np.zeros(8, np.int32))


def test_a_queued_failure_is_raised_at_the_next_wait(kernel):
    kernel("a: Array[f32]", "assert a[i] > 0")[4](spv.zeros(4))
    with pytest.raises(AssertionError, match=r"a\[i\] > 0 is false"):
        spv.synchronize()


def test_a_failure_does_not_skip_a_barrier(kernel):
    k = kernel("a: Array[i32]", "assert i != 5\nbarrier()\na[i] = 1", "workgroup=64")
    with pytest.raises(AssertionError, match=r"invocation \(5, 0, 0\)"):
        k[64](np.zeros(64, np.int32))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("for j in range(0, 5, i): a[0] += 1", "step cannot be 0"),
        ("a[0] = 2 ** (i - 1)", "cannot have a negative power"),
        ("a[0] = max(a[:i])", "an empty array has no least"),
        ("x, y = a\na[0] = x + y", "does not have 2 items to unpack"),
    ],
)
def test_where_python_raises_so_does_the_device(kernel, body, message):
    with pytest.raises(spv.Error, match=f"(?s){message}.*k.py:5"):
        kernel("a: Array[i32]", body)[1](np.zeros(3, np.int32))


def test_variables_keep_their_names_and_lines(kernel):
    body = "tile = shared(f32, 8)\ntotal = 0.0\nfor x in a:\n    total += x\ntile[i] = total\nbarrier()\na[i] = tile[0]"
    module = ir.read(kernel("a: Array[f32]", body, "workgroup=8").spirv)
    assert {"a", "tile"} <= {variable.name for variable in module.variables()}
    named = {
        (each.name, each.line and each.line[:2]) for each in module.functions[0].instructions()
    }
    assert {("total", ("k.py", 8)), ("x", ("k.py", 7))} <= named


@pytest.mark.vulkan
def test_breakpoint_does_nothing_on_a_real_device(kernel):
    k, a = kernel("a: Array[i32]", "breakpoint()\na[i] = i"), np.zeros(3, np.int32)
    k[3](a)
    assert a.tolist() == [0, 1, 2]
    assert b"NonSemantic" not in k.spirv
