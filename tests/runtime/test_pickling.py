import pickle

import numpy as np
import pytest

import spvbuild as spv
from tests.support import tools
from tests.support.projects import shader

SCALED = shader(
    "a[i] *= N;",
    "layout(binding = 0) buffer A { uint a[]; }; layout(constant_id = 0) const uint N = 2;",
    size="4",
)
SPAWN = """
import concurrent.futures, multiprocessing, operator, pickle, numpy as np, spvbuild as spv
from demo import call

kernel = spv.load("demo", "k")
assert len(pickle.dumps(kernel[4])) < len(kernel.spirv) / 2
with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
    for launcher in (kernel[4], kernel.specialize(N=5).groups(1)):
        print(pool.submit(call, launcher, np.arange(4, dtype="u4")).result())
    error = pool.submit(call, kernel[8], np.arange(4, dtype="u4")).exception()
    print(type(error).__name__, error.index, error.length, error.line, error.kernel)
"""


def test_launchers_and_their_errors_cross_to_a_spawned_process(project):
    call = "def call(launcher, a):\n    launcher(a)\n    return a\n"
    project.write({"demo/k.comp": SCALED, "demo/__init__.py": call})
    lines = tools.python(SPAWN, cwd=project.root).splitlines()
    assert lines == ["[0 2 4 6]", "[ 0  5 10 15]", "OutOfBounds 4 4 6 demo/k"]


def test_a_worker_keeps_a_kernel_between_tasks_but_not_past_an_edit(project, monkeypatch):
    monkeypatch.syspath_prepend(project.root)
    results = []
    for source in (SCALED, SCALED.replace("*=", "+=")):
        project.write({"demo/k.comp": source})
        sent = pickle.dumps(spv.load("demo", "k")[4])
        assert pickle.loads(sent) is pickle.loads(sent)
        pickle.loads(sent)(a := np.full(4, 5, np.uint32))
        results.append(a[0])
    assert results == [10, 7]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda k: k[1](),
        lambda k: k[-1],
        lambda k: spv.zeros(1)[2],
        lambda k: spv.use_device(99),
        lambda k: spv.load("absent", "k").spirv,
        lambda k: pickle.dumps(spv.record()),
    ],
)
def test_every_error_pickles(saxpy, mistake):
    with pytest.raises(spv.Error) as caught:
        mistake(saxpy)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (caught.type, str(caught.value))
