"""What MoltenVK's translator makes of exact arithmetic. No Metal compiler runs here."""

import re

import numpy as np
import pytest

from tests.support import tools
from tests.support.modules import kernel_from
from tests.support.posing import posing_as
from tests.support.projects import shader
from tests.support.python_kernels import all_pairs, assert_same, kernel_text, module_from

MOLTENVK = "MoltenVK 1.4.1; Vulkan 1.4"
CALL = re.compile(r"optnone|spvF(Add|Sub|Mul)")


def metal(device):
    command = ["spirv-cross", "--msl", "--msl-version", "20300", "-"]
    return tools.run(*command, input=device.modules[-1]).decode()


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
        texts.append(metal(device))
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
    assert not CALL.search(text := metal(device))
    assert (text.count("fma("), text.count(" * ")) == (2, 1)
