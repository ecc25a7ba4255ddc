"""Forms that give wrong results on Mesa 22.3 without the pass."""

import numpy as np
import pytest

import spvbuild as spv
from tests.support import tools
from tests.support.modules import kernel_from
from tests.support.projects import shader
from tests.support.python_kernels import kernel_text, module_from

PASSES = ("normalize", "folding", "workarounds")
DECLARATIONS = """#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(binding = 0) buffer A {{ {0} a[]; }}; layout(constant_id = 0) const {1} C = {1}(1);"""


def launched(code, element, a, type, constant, is_specialized):
    """`c` is the constant, in the source or given to the driver."""
    literal = f"{constant}l" if type == "int64_t" else constant
    start = f"{type} c = {'C' if is_specialized else literal};"
    source = shader(start + code, DECLARATIONS.format(element, type), size=len(a))
    kernel_from(tools.glslc(source), *PASSES).specialize(C=constant)[len(a)](a)
    return a


@pytest.mark.parametrize("is_specialized", [False, True])
@pytest.mark.parametrize("limit", [64, -2, 1 << 31, -(1 << 31), 1 << 40, -(1 << 40)])
def test_a_widened_integer_is_compared_rightly_with_a_constant(limit, is_specialized):
    tests = ["x < c", "x <= c", "x > c", "c > x"]
    code = "int64_t x = a[i]; a[i] = 0;"
    code += "".join(f"a[i] |= int({test}) << {bit};" for bit, test in enumerate(tests))
    values = [1, -1, 64, 65, -2, -3, 2**31 - 1, -(2**31)]
    found = launched(code, "int", np.int32(values), "int64_t", limit, is_specialized)
    assert found.tolist() == [9 * (x < limit) + 2 * (x <= limit) + 4 * (x > limit) for x in values]


@pytest.mark.parametrize("is_specialized", [False, True])
@pytest.mark.parametrize("divisor", [0.0, -0.0, 4.0])
@pytest.mark.parametrize(
    ("element", "dtype", "lanes"),
    [("float", "f4", 1), ("double", "f8", 1), ("float16_t", "f2", 1), ("vec2", "f4", 2)],
)
def test_a_float_divided_by_a_constant_zero_is_infinite(
    element, dtype, lanes, divisor, is_specialized
):
    a = np.array([1, -3, 0, np.inf], dtype).repeat(lanes).reshape(4, lanes)
    with np.errstate(all="ignore"):
        expected = a / np.array([divisor, 2][:lanes], dtype)
    code = f"a[i] /= {element}(c{', 2' * (lanes > 1)});"
    np.testing.assert_array_equal(
        launched(code, element, a, "float", divisor, is_specialized), expected
    )


@pytest.mark.parametrize("type", ["f16", "f32", "f64"])
@pytest.mark.parametrize("given", [0.0, -0.0, 2.0])
def test_a_constant_zero_keeps_nan_and_signs_in_python(tmp_path, type, given):
    expressions = ["x * 0", "0.0 * x", "0 / x", "x * c", "c * x", "c / x", "x / c"]
    body = "x = a[i]\n" + "\n".join(f"out[{n}, i] = {each}" for n, each in enumerate(expressions))
    parameters = f"a: Array[{type}], out: Array2D[{type}], c: Const[float]"
    x = np.array([np.nan, np.inf, -np.inf, -0.0, 0.0, -2, 4], getattr(spv, type))
    out = np.ones((len(expressions), len(x)), x.dtype)
    module_from(kernel_text(parameters, body), tmp_path).k[len(x)](x, out, given)
    with np.errstate(all="ignore"):
        expected = np.array([eval(each, {"x": x, "c": given}) for each in expressions])
    assert str(out.tolist()) == str(expected.tolist())  # As text, so that the signs count.
