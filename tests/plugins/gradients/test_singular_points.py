import numpy as np
import pytest

from tests.support.adjoints import backward
from tests.support.python_kernels import kernel_text, module_from

NORMS = {
    "np.hypot(r[0], r[1])": [0.6, 0.8],
    "abs(complex(r[0], r[1]))": [0.6, 0.8],
    "np.linalg.norm(r)": [0.6, 0.8],
    "np.linalg.norm(spv.Vec2(r[0], r[1]))": [0.6, 0.8],
    "np.linalg.norm(r, 3)": np.array([9, 16]) / 91 ** (2 / 3),
    "np.linalg.norm(spv.Vec2(r[0], r[1]), 3)": np.array([9, 16]) / 91 ** (2 / 3),
    "r.std()": [-0.5, 0.5],
}
"""Each with its gradient at (3, 4)."""


def test_a_norm_has_slope_zero_at_zero(simulator, tmp_path):
    body = "\n".join(f"r = x[i, {n}]; y[i, {n}] = {norm}" for n, norm in enumerate(NORMS))
    parameters = "x: spv.Array3D[spv.f32], y: spv.Array2D[spv.f32]"
    text = kernel_text(parameters, body, "differentiable=True")
    k = module_from(text, tmp_path, 'disable = ["tiling"]').k
    x = np.float32([[[0, 0]] * len(NORMS), [[3, 4]] * len(NORMS)])
    seed = np.ones(x.shape[:2], np.float32)
    (at_zero, elsewhere), _ = backward(k, 2, (x, seed), (np.zeros_like(x), seed))
    assert not at_zero.any()
    assert elsewhere == pytest.approx(np.array(list(NORMS.values())), rel=1e-4)


def test_a_shaders_distance_to_the_same_point_has_slope_zero(build, simulator):
    source = """#version 450
        layout(local_size_x = 2) in;
        layout(binding = 0) readonly buffer X { vec2 x[]; };
        layout(binding = 1) buffer Y { float y[]; };
        void main() {
            uint i = gl_GlobalInvocationID.x;
            y[i] = distance(x[i], x[0]) + length(x[i] - x[1]);
        }
    """
    k = build(source, 'differentiable = true\ndisable = ["tiling"]')
    x, seed = np.float32([[1, 1], [4, 5]]), np.ones(2, np.float32)
    found, _ = backward(k, 2, (x, seed), (np.zeros_like(x), seed))
    assert found == pytest.approx(np.array([[-1.2, -1.6], [1.2, 1.6]]), rel=1e-4)
