"""Python kernels from text, and the values to try them on."""

import importlib.util
import itertools
import textwrap

import numpy as np

INTEGERS = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]
FLOATS = ["f16", "f32", "f64"]
HEADER = "import math; import numpy as np; import spvbuild as spv; from spvbuild import *\n"
"""One line, so that the text after it starts on line 2."""
_numbers = itertools.count()


def dtype_of(name):
    return np.dtype(bool if name == "bool" else f"{name[0]}{int(name[1:]) // 8}")


def name_of(dtype):
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


def module_from(text, folder, settings=None):
    """Imports the source as `k.py`, in a project with these settings if there are any."""
    folder = folder / str(next(_numbers))
    folder.mkdir()
    if settings is not None:
        (folder / "pyproject.toml").write_text(f"[tool.spvbuild]\n{settings}")
    (folder / "k.py").write_bytes((HEADER + textwrap.dedent(text).lstrip("\n")).encode())
    spec = importlib.util.spec_from_file_location("k", folder / "k.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def kernel_text(parameters, body, options=""):
    """A kernel's source, in which `body` starts on line 5 and `i` is the global id."""
    lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return (
        f"@spv.kernel({options})\ndef k({parameters}) -> None:\n    i = spv.global_id.x\n{lines}\n"
    )


def edge_values(name):
    dtype = dtype_of(name)
    if dtype.kind == "b":
        return np.array([False, True])
    rng, bits = np.random.default_rng(dtype.num), 8 * dtype.itemsize
    if dtype.kind == "f":
        info = np.finfo(dtype)
        plain = [0, 0.1, 0.25, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 7, 100, 255.5, 1e4, info.max, info.tiny]
        sizes = np.array([*plain, np.inf, *rng.random(4), *(30 * rng.random(3))], dtype)
        return np.array([*sizes, *-sizes, np.nan], dtype)
    info = np.iinfo(dtype)
    near = [
        0,
        1,
        2,
        3,
        4,
        7,
        9,
        bits - 1,
        bits,
        bits + 8,
        100,
        info.max // 2,
        info.max - 1,
        info.max,
    ]
    wanted = {*near, *(-n for n in near), info.min, info.max // 2 + 1}
    fitting = sorted(n for n in wanted if info.min <= n <= info.max)
    return np.array([*fitting, *rng.integers(info.min, info.max, 6, dtype).tolist()], dtype)


def all_pairs(*names):
    return [grid.ravel() for grid in np.meshgrid(*map(edge_values, names), indexing="ij")]


def evaluate(folder, expressions, inputs, dtypes, settings=None, options=""):
    """The device's value of each expression in `a`, `b` and `c`. Each must have its dtype."""
    names = "abc"[: len(inputs)]
    outputs = {dtype: np.zeros((dtypes.count(dtype), len(inputs[0])), dtype) for dtype in dtypes}
    parameters = [f"all_{n}: Array[{name_of(x.dtype)}]" for n, x in zip(names, inputs, strict=True)]
    parameters += [f"out_{name_of(dtype)}: Array2D[{name_of(dtype)}]" for dtype in outputs]
    lines, rows = [f"{name} = all_{name}[i]" for name in names], []
    for at, (expression, dtype) in enumerate(zip(expressions, dtypes, strict=True)):
        rows.append(outputs[dtype][row := dtypes[:at].count(dtype)])
        lines += [
            f"r = {expression}",
            f"assert r.dtype == np.dtype({dtype.str!r}), {expression!r} + f' is {{r.dtype}}'",
            f"out_{name_of(dtype)}[{row}, i] = r",
        ]
    text = kernel_text(", ".join(parameters), "\n".join(lines), options)
    module_from(text, folder, settings).k[len(inputs[0])](*inputs, *outputs.values())
    return rows


def assert_same(found, expected, inputs, what, tolerance=0.0, floor=0.0):
    """Asserts equality, signed zeros included, or else within `tolerance` and `floor`."""
    is_right = found == expected
    if found.dtype.kind == "f":
        tiny = np.finfo(found.dtype).tiny
        with np.errstate(all="ignore"):
            error = abs(found.astype(np.longdouble) - expected)
            is_near = np.isfinite(expected) & (error <= tolerance * abs(expected) + floor + tiny)
        is_right = (
            is_right | is_near
            if tolerance
            else is_right & (np.signbit(found) == np.signbit(expected))
        )
        is_right |= np.isnan(found) & np.isnan(expected)
        is_right |= (found == 0) & (abs(expected) < tiny) & (expected != 0)
    wrong = np.flatnonzero(~is_right)[:5]
    cases = [
        f"{[x[at].item() for x in inputs]}: {found[at]!r}, not {expected[at]!r}" for at in wrong
    ]
    assert not cases, f"{what} at " + "; ".join(cases)
