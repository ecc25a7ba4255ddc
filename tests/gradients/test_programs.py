"""Whole programs on a tape: random ones, rasptorch's shaders, the example and the manual's."""

import runpy
import shutil
from importlib.util import find_spec

import numpy as np

import spvbuild as spv
from spvbuild import Array, f64, i32
from tests.support import projects, rasptorch, tools
from tests.support.differences import check_gradients, differences
from tests.support.pages import examples

SIZE = 4


@spv.kernel(differentiable=True)
def blend(a: Array[f64], b: Array[f64], out: Array[f64], weight: f64):
    i = spv.global_id.x
    if a[i] > -0.3:  # Otherwise the output keeps its value.
        out[i] = weight * a[i] / (1 + b[i] * b[i])


@spv.kernel(differentiable=True)
def relax(x: Array[f64], towards: Array[f64], counts: Array[i32]):
    i = spv.global_id.x
    for _ in range(counts[i]):
        x[i] += 0.5 * (towards[counts[i]] - x[i]) / (1 + x[i] * x[i])


@spv.kernel(differentiable=True)
def spread(x: Array[f64], cells: Array[i32], out: Array[f64]):
    i = spv.global_id.x
    spv.atomic_add(out, cells[i], x[i] / (1 + x[i] * x[i]))


def launch(kernel, *args):
    """On the host the kernels are NumPy's, whose inputs are read before any output is written."""
    if isinstance(args[0], spv.DeviceArray):
        kernel[SIZE](*args)
    elif kernel is blend:
        a, b, out, weight = args
        out[:] = np.where(a > -0.3, weight * a / (1 + b * b), out)
    elif kernel is relax:
        x, towards, counts = args[0], args[1][args[2]], args[2]
        for step in range(SIZE):
            x += (step < counts) * 0.5 * (towards - x) / (1 + x * x)
    else:
        np.add.at(args[2], args[1], args[0] / (1 + args[0] ** 2))


def random_program(seed, is_varied):
    """Each kind of view or of operation costs a compile, so only a long run takes them all."""

    def program(*matrices):
        rng, matrices = np.random.default_rng(seed), list(matrices)
        is_on_device = isinstance(matrices[0], spv.DeviceArray)
        indices = (spv.to_device if is_on_device else np.array)(np.arange(SIZE, dtype=np.int32))

        def matrix():
            found = matrices[rng.integers(len(matrices))]
            return [found, found.T, found[::-1], found[:, ::-1]][rng.integers(4) * is_varied]

        def row():
            return matrix()[rng.integers(SIZE)]

        def replace(value):
            matrices[rng.integers(len(matrices))] = value

        def repeat():
            given = row(), row(), indices
            if not is_on_device:
                return launch(relax, *given), launch(relax, *given)
            with spv.record() as recording:
                launch(relax, *given)
            return recording.run(), recording.run()

        steps = [
            lambda: launch(blend, row(), row(), row(), rng.uniform(0.5, 2)),
            lambda: launch(relax, row(), row(), indices),
            lambda: launch(spread, row(), indices, row()),
            repeat,
            lambda: indices.__setitem__(..., rng.integers(0, SIZE, SIZE)),
            lambda: row().__setitem__(slice(1, 3), rng.uniform(-1, 1, 2)),
            lambda: np.copyto(row(), row() if is_on_device else row().copy()),  # NumPy's may alias.
            lambda: row().__imul__(row()),
            lambda: replace(matrix() * matrix()),
            lambda: replace(matrix() + matrix()),
            lambda: replace(matrix().copy()),
            lambda: row().fill(rng.uniform(-1, 1)),
            lambda: replace(np.sin(matrix()) - row()),
            lambda: replace(matrix() @ matrix() / SIZE),
            lambda: replace(matrix()[indices]),
            lambda: matrix().__setitem__(indices, matrix()),
            lambda: np.copyto(row(), matrix().mean(rng.integers(2))),
            lambda: replace(matrix().cumsum(rng.integers(2)) / SIZE),
            lambda: replace(np.where(row() > 0.1, matrix(), row()[:, None])),
            lambda: replace(np.concatenate([matrix()[:1], matrix()[1:]])),
            lambda: replace(matrix() + matrix().max()),
            lambda: row().__setitem__(1, row()[2]),
        ]
        for _ in range(14):
            steps[rng.integers(len(steps) if is_varied else 11)]()
        return np.concatenate(matrices)

    return program


def test_random_programs(seeds, request):
    is_varied = bool(request.config.getoption("seeds"))
    for seed in seeds:
        print("seed", seed)
        arrays = np.random.default_rng(seed).uniform(-1, 1, (3, SIZE, SIZE))
        check_gradients(random_program(seed, is_varied), *arrays, tolerance=1e-5)


PAIRS = {
    **{name: (f"{name}_backward", "gx") for name in ["relu", "leaky_relu", "elu", "gelu", "silu"]},
    "softmax2d": ("softmax2d_backward", "yg"),
    "log_softmax2d": ("log_softmax2d_backward", "yg"),
    "layernorm2d": ("layernorm2d_backward", "xg"),
    "softmax_xent_loss_vec": ("softmax_xent_backward", "xt"),
    "im2col_nchw": ("col2im_nchw", "g"),
    "nchw2mat": ("mat2nchw", "g"),
}
"""Each forward shader's backward one, and what that reads: x, y, the gradient or the labels."""
IN_EVERY_RUN = ["gelu", "softmax2d", "layernorm2d", "im2col_nchw"]


def test_rasptorchs_shaders_get_the_gradients_of_its_backward_shaders(
    tmp_path, monkeypatch, request
):
    names = list(PAIRS) if request.config.getoption("seeds") else IN_EVERY_RUN
    texts, cases = rasptorch.download_shaders(tmp_path), rasptorch.cases()
    for package, settings, shaders in [
        ("theirs_forward", "differentiable = true", names),
        ("theirs_backward", "", [PAIRS[name][0] for name in names]),
    ]:
        project = projects.Project(tmp_path / package, package=package).configure(settings)
        project.write({f"{package}/{name}.comp": texts[name] for name in shaders})
        monkeypatch.syspath_prepend(project.root)
    for name in names:
        (grid, arguments, _), (other, reads) = cases[name], PAIRS[name]
        given = [spv.to_device(a) if isinstance(a, np.ndarray) else a for a in arguments]
        x, y = given[0], given[max(cases[name].expected)]
        seed = np.random.default_rng(0).standard_normal(y.shape, np.float32)
        if "t" in reads:  # Theirs is for the mean loss, with one label in each row.
            given[1][...] = np.eye(x.shape[1])[np.arange(len(x)) % x.shape[1]]
            seed = np.full_like(seed, 1 / len(x))
        with spv.Tape() as tape:
            spv.load("theirs_forward", name)[grid](*given)
        inputs = [{"x": x, "y": y, "g": seed, "t": given[1]}[letter] for letter in reads]
        scalars, wanted = cases[other].arguments[len(reads) + 1 :], np.empty(x.shape, np.float32)
        spv.load("theirs_backward", other)[cases[other].grid](*inputs, wanted, *scalars)
        found = tape.gradient(y, x, seed).numpy()
        np.testing.assert_allclose(found, wanted, atol=1e-5 * np.abs(wanted).max(), err_msg=name)


CHECK_EXAMPLE = """
import sys; sys.path.insert(0, sys.argv[1])
import numpy as np, fitting
print(*fitting.loss_and_gradient(np.linspace(0.7, 1.2, 10), np.float32(0.1))[1])
"""


def test_the_example_gives_numpys_gradient_from_its_wheel(tmp_path):
    def loss(parameters):
        x = np.linspace(0, 1, 64)
        stiffness = np.interp(x, np.linspace(0, 1, 9), parameters[:9])[1:-1]
        height, speed, errors = np.exp(-(((x - 0.35) / 0.1) ** 2)), np.zeros(62), []
        for _ in range(120):
            speed += 0.5 * (stiffness * np.diff(height, 2) - 0.02 * parameters[9] * speed)
            height[1:-1] += 0.5 * speed
            errors.append((height - 0.1) ** 2)
        return np.mean(errors[9::10])

    project = projects.Project(tmp_path / "empty")
    project.root = shutil.copytree(tools.ROOT / "examples/fitting", tmp_path / "project")
    wheel = project.hook("build_wheel", tmp_path / "dist")
    assert any(b'"adjoint"' in data for data in projects.wheel_contents(wheel).values())
    found = np.array(tools.python(CHECK_EXAMPLE, wheel, cwd=tmp_path).split(), float)
    np.testing.assert_allclose(found, *differences(loss, [np.linspace(0.7, 1.2, 10)]), atol=1e-6)


def test_the_examples_in_the_manual(tmp_path):
    """PyTorch's is run only where that is installed."""
    has_torch = find_spec("torch") is not None
    blocks = [
        each for each in examples("gradients.md", "python") if has_torch or "torch" not in each
    ]
    (page := tmp_path / "page.py").write_text(code := "".join(blocks))
    assert "assert" in code
    runpy.run_path(str(page))
