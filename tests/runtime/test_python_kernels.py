"""What the runtime does for shaders, for each kind of Python kernel."""

import inspect
import os
import pickle
import shutil
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import spvbuild as spv
from tests.runtime.test_foreign_arrays import Tensor
from tests.support import projects, tools
from tests.support.python_kernels import module_from

f32 = np.float32
MANY = [f"s{n}" for n in range(33)]
SOURCE = f"""
from typing import TypeVar
T = TypeVar("T", f32, i32)

@spv.kernel
def plain(x: Array[f32], y: Array[f32], n: int) -> None:
    i = spv.global_id.x
    y[i] += x[i] * n

@spv.kernel
def generic(x: Array[T], y: Array[T], n: T) -> None:
    i = spv.global_id.x
    y[i] += x[i] * n

@spv.kernel
def constant(x: Array[f32], y: Array[f32], n: Const[int]) -> None:
    i = spv.global_id.x
    y[i] += x[i] * n

@spv.kernel(bounds="off")
def unchecked(x: Array[f32], y: Array[f32], n: int) -> None:
    i = spv.global_id.x
    y[i] += x[i] * n

@spv.kernel
def asserting(x: Array[f32], y: Array[f32], n: int) -> None:
    i = spv.global_id.x
    assert x[i] >= 0, "negative"
    y[i] += x[i] * n

@spv.kernel
def spilled(x: Array[f32], y: Array[f32], n: int, {", ".join(f"{s}: float = 0.0" for s in MANY)}) -> None:
    i = spv.global_id.x
    y[i] += x[i] * n + {" + ".join(MANY)}

@spv.kernel
def full(x: Array[f32], y: Array[f32], n: int, {", ".join(f"{s}: float = 0.0" for s in MANY[:28])}) -> None:
    i = spv.global_id.x
    y[i] += x[i] * n + {" + ".join(MANY[:28])}

@spv.kernel(workgroup=(2, 3))
def where(out: Array3D[i32]) -> None:
    x, y = spv.global_id.x, spv.global_id.y
    out[y, x, 0] = spv.group_id.x + 100 * spv.group_id.y
    out[y, x, 1] = spv.num_groups.x + 100 * spv.num_groups.y
    out[y, x, 2] = spv.grid_size.x + 100 * spv.grid_size.y

@spv.kernel
def speak(n: int) -> None:
    if spv.global_id.x % 300 == 0:
        print(n, spv.global_id.x)
"""


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "k", module := module_from(SOURCE, tmp_path_factory.mktemp("k")))
        yield module


@pytest.fixture(
    params=["plain", "generic", "constant", "unchecked", "asserting", "spilled", "full"]
)
def add(request, kernels):
    return getattr(kernels, request.param)


def test_a_python_kernel_is_launched_recorded_and_timed(add, device):
    x, y = spv.to_device(np.arange(300, dtype=f32)), spv.zeros(300)
    add[299](x, y, 1)
    with spv.record() as steps:
        add[299](x, y, 10), add[299](x, y, n=100)
    steps.run(), steps.run()
    assert spv.device_time(add[299], x, y, 1000) > 0
    np.testing.assert_array_equal(y, [*(1221 * np.arange(299)), 0])


def test_a_python_kernels_exact_grid_is_split(add, tiny):
    x, y = np.arange(3000, dtype=f32), np.zeros(3000, f32)
    add[2999](x, y, 2)
    np.testing.assert_array_equal(y, [*(2 * x[:-1]), 0])


def test_a_python_kernel_runs_twenty_million_invocations_unchecked(kernels):
    x, y = np.arange(20_000_000, dtype=f32), np.zeros(20_000_000, f32)
    assert not kernels.plain[len(x)].plan(x, y, 1).checked
    kernels.plain[len(x)](x, y, 1)
    assert (x == y).all()


def test_a_python_kernel_knows_where_it_is_in_a_split_grid(kernels, tiny):
    kernels.where.groups(5, 3)(out := np.zeros((9, 10, 3), np.int32))
    y, x = np.indices((9, 10))
    np.testing.assert_array_equal(out[..., 0], x // 2 + 100 * (y // 3))
    assert (out[..., 1:] == [305, 910]).all()


def test_faults_in_a_later_dispatch_name_the_true_invocation(kernels, tiny):
    x = np.ones(3000, f32)
    x[2500] = -1
    with pytest.raises(AssertionError, match=r"negative, in invocation \(2500, 0, 0\)"):
        kernels.asserting[3000](x, x.copy(), 1)
    with pytest.raises(spv.OutOfBounds, match=r"\[3000\] is outside its 3000"):
        kernels.full[4000](x, x.copy(), 1)


def test_lines_are_printed_in_order_when_split_or_replayed(kernels, tiny, capfd):
    with spv.record() as steps:
        kernels.speak[1000](1), kernels.speak[1000](2)
    assert not capfd.readouterr().out
    steps.run(), kernels.speak[1000](3), steps.run()
    lines = [f"{n} {i}" for n in (1, 2, 3, 1, 2) for i in range(0, 1000, 300)]
    assert capfd.readouterr().out.splitlines() == lines


def test_a_python_kernel_takes_tensors_and_buffers(add):
    x, y = np.arange(5, dtype=f32), np.zeros(5, f32)
    add[5](Tensor(x), memoryview(y), 3)
    assert y.tolist() == [0, 3, 6, 9, 12]


def test_a_tensors_dtype_and_shape_are_its_own(kernels):
    for dtype in (f32, np.int32):
        kernels.generic[2](Tensor(np.ones(2, dtype)), Tensor(y := np.ones(2, dtype)), 3)
        assert y.tolist() == [4, 4]
    kernels.where.groups(1)(Tensor(out := np.zeros((3, 2, 3), np.int32)))
    assert out[2, 1].tolist() == [0, 101, 302]


def test_a_python_kernel_pickles_by_reference(add):
    x, y = np.ones(128, f32), np.zeros(128, f32)
    assert pickle.loads(pickle.dumps(add)) is add
    for launcher in (add[128], add.groups(1)):
        copy = pickle.loads(pickle.dumps(launcher))
        assert inspect.signature(copy) == inspect.signature(launcher)
        copy(x, y, 2)
    assert y[0] == 4


def test_a_specialized_kernel_pickles_and_is_not_made_again(kernels):
    launcher = kernels.constant.specialize(n=7)[1]
    assert pickle.loads(pickle.dumps(launcher)) is launcher


def test_threads_share_a_kernel_and_each_gets_its_own_faults(add, kernels):
    def work(n):
        x, y = spv.to_device(np.ones(50, f32)), spv.zeros(50)
        for _ in range(20):
            add[50](x, y, n)
            kernels.plain[50 + n % 2](x, spv.zeros(50), 1)
            if n % 2:
                with pytest.raises(spv.OutOfBounds):
                    spv.synchronize()
        return {*y.numpy()}

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [{20 * n} for n in range(8)]


def test_the_cluster_example_runs_with_nothing_but_its_wheel(tmp_path):
    project = projects.Project(tmp_path / "project", package="life")
    shutil.copytree(tools.ROOT / "examples/cluster", project.root, dirs_exist_ok=True)
    with zipfile.ZipFile(project.hook("build_wheel", tmp_path / "wheels")) as wheel:
        wheel.extractall(site := tmp_path / "site")
    shutil.rmtree(project.root)
    # Without this module, neither the program nor its workers can compile a kernel.
    (site / "sitecustomize.py").write_text(
        "import sys; sys.modules['spvbuild.builder.live'] = None"
    )
    environment = os.environ | {"PYTHONPATH": str(site), "SPVBUILD_CACHE": str(tmp_path / "cache")}
    output = tools.run(sys.executable, "-m", "life", cwd=tmp_path, env=environment, timeout=300)
    tools.assert_layer_is_silent(output := output.decode())
    assert "agree with NumPy" in output and "index 4 is outside" in output
