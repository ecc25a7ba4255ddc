"""Runs a kernel's body as plain Python too, so that NumPy gives the expected values."""

import textwrap

import numpy as np

from tests.support.python_kernels import HEADER, name_of

_ARRAYS = {1: "Array", 2: "Array2D", 3: "Array3D", 4: "Array4D"}


def parameters_for(arguments):
    return ", ".join(
        f"{name}: {_ARRAYS[x.ndim]}[{name_of(x.dtype)}]"
        if isinstance(x, np.ndarray)
        else f"{name}: {type(x).__name__}"
        for name, x in arguments.items()
    )


def copied(arguments):
    return {name: x.copy() if isinstance(x, np.ndarray) else x for name, x in arguments.items()}


def run_as_python(body, count, arguments, before=""):
    """The arguments after `body` has run for each `i` below `count`."""
    lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    names, found = {}, copied(arguments)
    exec(f"{HEADER}{textwrap.dedent(before)}\ndef k(i, {', '.join(arguments)}):\n{lines}", names)
    with np.errstate(all="ignore"):
        for i in range(count):
            names["k"](i, **found)
    return found


def assert_as_python(kernel, body, count, *launches, before="", options=""):
    """Compiles `body` once, and compares every array with Python's after each launch."""
    k = kernel(parameters_for(launches[0]), body, options, before)
    for arguments in launches:
        expected, found = run_as_python(body, count, arguments, before), copied(arguments)
        k[count](**found)
        for name, x in found.items():
            tolerance = 2e-3 if getattr(x, "dtype", None) == np.float16 else 2e-5
            np.testing.assert_allclose(x, expected[name], tolerance, tolerance / 10, err_msg=name)
    return k
