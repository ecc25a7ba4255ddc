"""What MoltenVK's translator makes of exact arithmetic. No Metal compiler runs here."""

import re
import sys

import numpy as np
import pytest

from spvbuild.runtime.device.specialization import with_defaults
from tests.support import tools
from tests.support.metal import metal
from tests.support.modules import kernel_from
from tests.support.posing import posing_as
from tests.support.projects import shader
from tests.support.python_kernels import all_pairs, assert_same, kernel_text, module_from

MOLTENVK = "MoltenVK 1.4.1; Vulkan 1.4"
CALL = re.compile(r"optnone|spvF(Add|Sub|Mul)")


@pytest.mark.parametrize("name", ["f16", "f32"])
def test_exact_arithmetic_is_no_call_and_keeps_every_bit(tmp_path, name):
    body = f"""
        x, y = a[i], b[i]
        v = Vec2[{name}](x, y) * y - x
        out[0, i], out[1, i], out[2, i], out[3, i] = x * y, x - y, (x + y) - x + x * x, v.y
    """
    parameters = f"a: Array[{name}], b: Array[{name}], out: Array2D[{name}]"
    k, (x, y) = module_from(kernel_text(parameters, body), tmp_path).k, all_pairs(name, name)
    out, texts = np.zeros((4, len(x)), x.dtype), []
    for driver in ("other", MOLTENVK):
        with posing_as(driver) as device:
            k[len(x)](x, y, out)
        texts.append(metal(device.modules[-1]))
    with np.errstate(all="ignore"):
        for found, expected in zip(
            out, [x * y, x - y, (x + y) - x + x * x, y * y - x], strict=True
        ):
            assert_same(found, expected, [x, y], name)
    assert CALL.search(texts[0])
    assert not CALL.search(texts[1])
    assert texts[1].count("fma(") == 8
    assert "threadgroups_per_grid" in texts[1]
    assert not re.search(r"fma\(.*\d\.\d", texts[1]), "Metal would fold a literal"


def test_only_the_precise_operations_of_a_shader_change():
    code = "precise float p = a[0] * a[0] + a[1]; b[0] = p; b[1] = a[2] * a[2] + a[1];"
    buffers = (
        "layout(binding = 0) buffer A { float a[]; }; layout(binding = 1) buffer B { float b[]; };"
    )
    a, b = np.float32([1 + 2**-12, -1, 2]), np.zeros(2, "f4")
    with posing_as(MOLTENVK) as device:
        kernel_from(tools.glslc(shader(code, buffers, size=1)), "normalize", "workarounds")[1](a, b)
    assert b.tolist() == [a[0] * a[0] + a[1], 3]
    assert not CALL.search(text := metal(device.modules[-1]))
    assert (text.count("fma("), text.count(" * ")) == (2, 1)


def test_specialization_constants_become_the_defaults_of_metals_macros():
    def compiled(*values):
        declarations = """
            #extension GL_EXT_shader_explicit_arithmetic_types : require
            layout(constant_id = 7) const uint N = {}; layout(constant_id = 1) const bool B = {};
            layout(constant_id = 2) const int16_t S = {}s; layout(constant_id = 3) const uint64_t L = {}ul;
            layout(constant_id = 4) const float KEPT = 1.5;
            layout(binding = 0) buffer A {{ uint a[]; }}; shared uint s[2 * N];
        """.format(*values)
        return tools.glslc(shader("a[0] = B ? s[i] + S : uint(L) + uint(KEPT);", declarations))

    values = {7: np.uint32(9), 1: np.uint32(1), 2: np.int16(-3), 3: np.uint64(1 << 40)}
    spirv = with_defaults(compiled(4, "false", 5, 6), {k: v.tobytes() for k, v in values.items()})
    assert spirv == compiled(9, "true", -3, 1 << 40)
    assert "#define SPIRV_CROSS_CONSTANT_ID_7 9u" in metal(spirv)


def test_every_module_of_the_examples_converts():
    converted = tools.run(sys.executable, "-m", "tests.support.metal", cwd=tools.ROOT).decode()
    assert converted.count("\n") > 100 and "encoder.kernels.linear tile-128" in converted
