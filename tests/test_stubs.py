import re

import pytest

from spvbuild.cli import main
from tests.support import tools
from tests.support.projects import filling, shader

RICH = """
layout(binding = 0) buffer X { float x[]; };
layout(binding = 1) uniform U { float scale; int n; } in_;
layout(binding = 2, r32f) uniform image2D picture;
layout(push_constant) uniform P { float a; uint lambda; vec2 v; };
"""
SHADERS = {
    "demo/shaders/fill.comp": filling(7),
    "demo/a/k.comp": filling(1),
    "demo/b/k.comp": filling(2),
    "demo/2d-blur.comp": shader(
        "x[0] = a * in_.scale + v.y; imageStore(picture, ivec2(0), vec4(0));", RICH
    ),
    "demo/import.vert": "#version 450\nvoid main() { gl_Position = vec4(0); }",
    "demo/bare.spv": None,
}
CALLS = """\
import numpy as np
import spvbuild as spv
from demo import typed_shaders as s

u, f, picture = np.zeros(2, np.uint32), np.zeros(2, np.float32), np.zeros((1, 1), np.float32)
for kernel in (s.a_k, s.b_k, s.fill_half, s.fill):
    kernel[1](a=u)
s.bare[2](spv.to_device(u))
s.shader_2d_blur[1](f, {"scale": 2.0, "n": 1}, picture, a=3, lambda_=np.uint32(1), v=(0, 1.5))
print(u[0], f[0], bool(s.import_.spirv))

def wrong() -> None:
    s.fill[1](f)  # Caught
    s.fill[1]()  # Caught
    s.fill[1](b=u)  # Caught
    s.bare[1](arg0=u)  # Caught
    s.shader_2d_blur[1](f, {}, picture, 3, 1.5, (0, 1))  # Caught
"""


@pytest.fixture
def typed(project):
    project.configure('[tool.spvbuild.kernels."fill.comp"]\nvariants.half = {}')
    stripped = tools.run(
        "spirv-opt", "--strip-debug", "-", "-o", "-", input=tools.glslc(filling(3))
    )
    main(["types", str(project.write({**SHADERS, "demo/bare.spv": stripped}).root)])
    return project


def test_right_calls_run_and_mypy_catches_the_wrong_ones(typed):
    typed.write({"calls.py": CALLS})
    assert tools.python("import calls", cwd=typed.root) == "7 7.5 True"
    report = tools.mypy("calls.py", "demo", cwd=typed.root)
    expected = {f"calls.py:{n}" for n, line in enumerate(CALLS.splitlines(), 1) if "Caught" in line}
    # Users' mypy is silent about an installed package, whose errors vary with NumPy's version.
    assert set(re.findall(r"^((?:calls|demo)\S+): error", report, re.M)) == expected, report


def test_a_stale_module_is_reported_and_ones_own_is_kept(typed, tmp_path):
    main(["types", str(typed.root), "--check"])
    typed.write({"demo/new.comp": filling(1)})
    with pytest.raises(SystemExit, match=r"demo/typed_shaders\.py is out of date"):
        main(["types", str(typed.root), "--check"])
    assert "run `spvbuild types`" in typed.try_hook("build_wheel", tmp_path / "dist").stderr
    with pytest.raises(SystemExit, match="was not written by"):
        main(["types", str(typed.write({"demo/typed_shaders.py": "mine"}).root)])
    assert (typed.root / "demo/typed_shaders.py").read_text() == "mine"
