import re
import traceback

import pytest

import spvbuild as spv
from tests.support.python_kernels import module_from

PARAMETERS = "a: Array[i32], m: Array2D[f32], u: u32, v: Vec3[f32]"
BEFORE = """\
import random
TABLE = (1, 2)
def sometimes(x):
    if x: return 1
def forever(x): return forever(x)
def lift(w): w.y = 1
def either(x): return 1 if x else (1, 2)
class Config:
    broken = property(lambda self: 1 // 0)
config = Config()
@spv.kernel
def other(): pass
"""


def error_of(kernel):
    with pytest.raises(spv.Error) as raised:
        kernel[1]
    return raised.value


@pytest.mark.parametrize(
    ("body", "underlined", "message"),
    [
        (
            "a[i] = m[0, 0]",
            "a[i]",
            "a holds i32, and this is f32; write i32(...) to cut off the fraction",
        ),
        ("a[i] += 0.5", "a[i] += 0.5", "a holds i32, and this is f32"),
        (
            "a[0] = u + i",
            "u + i",
            "u32 and i32 differ in sign; cast one of them, as in u32(...) or i32(...)",
        ),
        (
            "a[0] = i * 2654435761",
            "i * 2654435761",
            "2654435761 does not fit i32; work in a type that holds it, as in u32(...)",
        ),
        ("a[0] = u8(i) + 300", "u8(i) + 300", "300 does not fit u8"),
        (
            "a[i / 2] = 1",
            "a[i / 2]",
            "an index is an integer, not f32; write int(...), or // in place of /",
        ),
        ("a[0, 1] = 1", "a[0, 1]", "2 indices are too many for an array of i32"),
        ("a[0] = m[0] + 1", "a[0]", "a holds i32, and this is an array expression of f32"),
        (
            "a[0] = (i > 0) + (i > 1)",
            "(i > 0) + (i > 1)",
            "+ is not defined for bool; count with int(...)",
        ),
        ("a[0] = v.x & 1", "v.x & 1", "& takes integers, not f32"),
        ("a[0] = i ** -1", "i ** -1", "i32 cannot have a negative power"),
        (
            "if v > 0: pass",
            "v > 0",
            "the truth of a Vec3[bool] is ambiguous; use .any(), .all() or spv.select",
        ),
        ("m[0, 0] = v.w", "v.w", "a vector of 3 has no component w"),
        ("m[0, 0] = v", "m[0, 0]", "Vec3[f32] does not fit f32"),
        (
            "v += Vec2(1.0, 2.0)",
            "v += Vec2(1.0, 2.0)",
            "Vec3[f32] and Vec2[f32] have different numbers of components",
        ),
        ("v = Vec3(1, 2)", "Vec3(1, 2)", "Vec3 takes 3 values or one, not 2"),
        (
            "m[0, 0] = math.sin(v).x",
            "math.sin(v)",
            "math.sin takes scalars, not Vec3[f32]; NumPy's function takes vectors",
        ),
        (
            "if i: x = 1\na[0] = x",
            "x",
            "x may be used before it is assigned; assign it before the `if` or the loop",
        ),
        ("for j in range(i): pass\na[0] = j", "j", "j may be used before it is assigned"),
        ("a[0] = x\nx = 1", "x", "x is used before it is assigned"),
        (
            "x = i\nif i: x = v.x\na[0] = x",
            "x",
            "x may be i32 or f32 here; cast so that it has one type",
        ),
        ("x = i\nwhile x < 9: x += 0.5", "x", "x changes in the loop, and may be i32 or f32 here"),
        ("x = a if i else m[0]", "a if i else m[0]", "this may be a or m here"),
        (
            "x: u8 = 1\nx = i",
            "x",
            "x is declared u8, and this is i32; write u8(...) if that is meant",
        ),
        ("a[0] = tabel[0]", "tabel", "tabel is not defined"),
        ("a[0] = TABEL[0]", "TABEL", "did you mean 'TABLE'?"),
        ("a[0] = spv.barier()", "spv.barier", "spvbuild has no 'barier'; did you mean 'barrier'?"),
        ("a[0] = a.shpe[0]", "a.shpe", "an array of i32 has no 'shpe'; did you mean 'shape'?"),
        ("TABLE[0] = 1", "TABLE[0]", "TABLE is a tuple of 2, and cannot be changed"),
        ("a[0] = TABLE[2]", "TABLE[2]", "IndexError: tuple index out of range"),
        ("try: pass\nfinally: pass", "try: pass", "a kernel cannot have `try`; test with `if`"),
        (
            "x = [1, 2]\nx[0] = 3",
            "x[0]",
            "cannot be changed; write to np.array of it, or to spv.local",
        ),
        ("x: u8 = i", "x", "x is declared u8, and this is i32"),
        (
            "for w in m.view(Vec2[f32])[0]: w *= 2",
            "w *= 2",
            "w is a copy, so this change is lost; return it, or store it back",
        ),
        ("lift(v)\nm[0, 0] = v.y", "w.y", "w is a copy"),
        ("a[:] = u32", "a[:]", "a holds i32, and this is uint32"),
        ("a[:] = m", "a[:]", "a 2-D array of f32 has more axes than an array of i32"),
        (
            "m[0, 0] = m.view(Vec2[f32]).T[0, 0].x",
            "m.view(Vec2[f32]).T",
            "an array of vectors has no .T",
        ),
        ("a[0] = min(())", "min(())", "min takes at least one value"),
        ("for _ in (1, 2): local(f32, 9000)", "local(f32, 9000)", "local arrays, 72,000, are over"),
        (
            "raise ValueError",
            "raise ValueError",
            'a kernel cannot have `raise`; stop with `assert condition, "why"`',
        ),
        ("for x in 5: pass", "5", "a `for` loop takes a range, an array or a tuple, not 5"),
        ("for x in range(v.x): pass", "range(v.x)", "a range's bound is an integer, not f32"),
        ("return i", "return i", "a kernel returns nothing; store its result in an array"),
        ("x, y = v", "x, y", "2 names take 2 values, not 3"),
        (
            "a[0] = random.randint(0, 1)",
            "random.randint(0, 1)",
            "randint is not available in a kernel",
        ),
        (
            "other()",
            "other()",
            "a kernel cannot call a kernel; move the code that they share to a helper",
        ),
        ("a[0] = sometimes(i)", "sometimes(i)", "sometimes returns a value on some paths only"),
        ("a[0] = sometimes()", "sometimes()", "sometimes(x): missing a required argument: 'x'"),
        ("a[0] = forever(i)", "forever(x)", "forever calls itself without end"),
        ("a[0] = either(i)", "1 if x else (1, 2)", "this may be 1 or a tuple of 2 here"),
        ("a[0] = abs(1, i)", "abs(1, i)", "in a kernel, abs takes (x)"),
        (
            "a[0] = halving_add(v.x, 1)",
            "halving_add(v.x, 1)",
            "halving_add: expected integers, not float32",
        ),
        (
            "a[0] = bitcast(u8(i), i32)",
            "bitcast(u8(i), i32)",
            "u8 and i32 do not have the same bits",
        ),
        (
            "barrier()",
            "barrier()",
            "spv.barrier needs a workgroup of known size: write @spv.kernel(workgroup=64)",
        ),
        ("a[0] = local_id.x", "local_id.x", "spv.local_id needs a workgroup"),
        ("t = local(f32, i)", "local(f32, i)", "a length must be known before the launch"),
        ("t = local(4, f32)", "local(4, f32)", "the type comes first"),
        (
            "t = local(f32, 1 << 20)",
            "local(f32, 1 << 20)",
            "local arrays, 4,194,304, are over the limit of 65,536",
        ),
        (
            "atomic_add(a[i], 1)",
            "atomic_add(a[i], 1)",
            "in a kernel, atomic_add takes (array, index, value)",
        ),
        (
            "atomic_add(a.view(u8), 0, 1)",
            "atomic_add(a.view(u8), 0, 1)",
            "needs 32- or 64-bit elements, not u8",
        ),
        ("a[1:] = a[:-1]", "a[1:]", "the two sides of this assignment may overlap"),
        ("a[0] = a[::i][0]", "a[::i]", "a slice's step must be a constant"),
        ("print(a)", "print(a)", "an array of i32 cannot be shown"),
        ("print(f'{v.x:d}')", "f'{v.x:d}'", "Unknown format code 'd'"),
        ("a[0] = 1 << 99999999", "1 << 99999999", "this number is too large for any type"),
        ("a[0] = np.power(2**70, 10**9)", "np.power(2**70, 10**9)", "too large for any type"),
        ("a[0] = math.factorial(4000)", "math.factorial(4000)", "too large for any type"),
        ("a[0] = round(1, -10**9)", "round(1, -10**9)", "must be a constant from -22 to 22"),
        ("x, y = range(10**9)", "x, y", "this has more than 131,072 items"),
        ("a[0] = range(10**9)[i]", "range(10**9)[i]", "more than 131,072 items"),
        ("x = TABLE * 60000 * 60000", "TABLE * 60000 * 60000", "more than 131,072 items"),
        ("x = 1\nfor _ in TABLE * 16: x = (x, x)", "(x, x)", "more than 131,072 items"),
        ("print(f'{i:9999999999}')", "f'{i:9999999999}'", "this format is too wide"),
        ("a[0] = config.broken", "config.broken", "ZeroDivisionError"),
        ("x = 200 if i else u8(u)\na[0] = x + 100", "x + 100", "Python has 300, which u8 cannot"),
        ("a[0] = max(u8(u), 5) - 9", "max(u8(u), 5) - 9", "Python has -4, which u8 cannot"),
        ("x = 1 if i else u8(u)\na[0] = -x", "-x", "write u8(...) around the literal"),
        ("x = 0\nfor j in a:\n    x += 99\n    if j: x = u8(j)\n    x += 1", "x += 99", "has 299"),
        ("m[0, 0] = min(f16(u), 1e30)", "m[0, 0]", "Python has 1e+30, which f16 cannot"),
        ("z = zip(a, a)\nfor p in z: pass\nfor q in z: pass", "z", "can be used only once"),
        ("z = reversed(TABLE)\nwhile i:\n    for p in z: pass", "z", "can be used only once"),
        ("m[0, 0] = m[[0, 1]].sum()", "m[[0, 1]]", "a list cannot be an index"),
        ("x = [1]\nx += [2]", "x += [2]", "a list cannot be changed"),
        ("a[0] = [1, 2] == TABLE", "[1, 2] == TABLE", "a list and a tuple are never equal"),
        ("m[0, 0] = m.cumsum()", "m.cumsum", "has no 'cumsum'; keep a running total"),
        ("t = local(f32, 9000)\nt.copy()", "t.copy()", "local arrays, 72,000, are over"),
    ],
)
def test_it_names_the_location_and_the_remedy(kernel, body, underlined, message):
    first, line, caret, *_ = str(error_of(kernel(PARAMETERS, body, before=BEFORE))).splitlines()
    assert re.match(r"k\.py:\d+:\d+: ", first)
    assert message in first
    assert line[caret.index("^") : len(caret)] == underlined


def test_the_whole_text_with_its_callers(tmp_path):
    text = """
        def halve(größe):
            return größe // 2 + "一"
        @spv.kernel
        def k(a: Array[i32]) -> None:
            名 = 1; a[0] = 1 + halve(名)
    """
    error = error_of(module_from(text, tmp_path).k)
    assert str(error) == (
        "k.py:3:12: + takes numbers, not a str\n"
        '    return größe // 2 + "一"\n'
        "           ^^^^^^^^^^^^^^^^^\n"
        "k.py:6:23: called from here, in k\n"
        "    名 = 1; a[0] = 1 + halve(名)\n"
        "                       ^^^^^^^^^"
    )
    shown = "".join(traceback.format_exception(error))
    assert "plugins" not in shown
    assert "During handling" not in shown


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        ("k(a)", "a needs a type, such as int, float"),
        ("k(a: np.ndarray)", "a cannot be np.ndarray; use int, float, u8, Vec3[f32], Array[f32]"),
        ("k(a: Array)", "a cannot be Array;"),
        ("k(a: Array[str])", "a cannot be Array[str];"),
        ("k(a: 'Array[f33]')", "NameError: name 'f33' is not defined"),
        ("k(*a: int)", "a kernel has a fixed number of parameters"),
        ("k() -> int", "a kernel returns nothing"),
        ("k(a: Const[Array[f32]])", "Const is for scalars"),
        ("k(a: Array[TypeVar('T')])", "needs its types listed, as in TypeVar('T', f16, f32)"),
        (
            "k(a: Array[np.dtype([('name', 'U3')])])",
            "a struct holds numbers and arrays of them, and 'name' is",
        ),
    ],
)
def test_a_wrong_signature(tmp_path, signature, message):
    text = f"from typing import TypeVar\n@spv.kernel\ndef {signature}: pass"
    assert re.match(
        rf"k\.py:4:\d+: .*{re.escape(message)}", str(error_of(module_from(text, tmp_path).k))
    )


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([64], {}, "give its options by name"),
        ([lambda: 0], {"workgroup": 0}, "workgroup is one, two or three positive integers"),
        ([lambda: 0], {"bounds": "no"}, "bounds is one of raise, zero, off"),
        ([lambda: 0], {"workgroups": 4}, "did you mean 'workgroup'?"),
    ],
)
def test_wrong_options(arguments, options, message):
    with pytest.raises(spv.Error, match=re.escape(message)):
        spv.kernel(*arguments, **options)


def test_device_functions_say_so_on_the_host():
    with pytest.raises(spv.Error, match=r"only inside a @spv\.kernel"):
        spv.barrier()
    with pytest.raises(spv.Error, match=r"only inside a @spv\.kernel"):
        _ = spv.global_id.x


def test_endless_work_at_compile_time_is_rejected(kernel, monkeypatch):
    monkeypatch.setattr("spvbuild_plugins.python.model.limits.MAX_STEPS", 5000)
    before = "def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)\n"
    error = error_of(kernel("a: Array[i32]", "a[0] = fib(40)", before=before))
    assert re.match(r"k\.py:3:.*exceeds 5,000 steps", str(error))


def test_too_long_a_sum_names_its_line(kernel):
    error = error_of(kernel("a: Array[i32]", "a[0] = i" + " + i" * 1800))
    assert re.match(r"k\.py:5:.*nested too deeply", str(error))


def test_a_kernel_that_grows_without_end_is_rejected(kernel, monkeypatch):
    monkeypatch.setattr("spvbuild_plugins.python.model.emitter.MAX_INSTRUCTIONS", 5000)
    before = "def twice(x, n):\n    return x + 1 if n == 0 else twice(twice(x, n - 1), n - 1)\n"
    assert "exceeds 5,000 instructions" in str(
        error_of(kernel("a: Array[i32]", "a[0] = twice(i, 40)", before=before))
    )
