import sys

import numpy as np
import pytest

import spvbuild as spv
from tests.support import tools
from tests.support.python_kernels import HEADER, kernel_text, module_from

KERNEL = kernel_text(
    "a: Array[f32], n: int",
    """
    tile, own, pair = spv.shared(i32, 4), spv.local(f32, 2), Vec2(-i, n)
    tile[spv.local_id.x], own[i % 2] = -i, a[i]
    spv.barrier()
    for iteration in range(2):
        if i >= n:
            breakpoint()
        a[i] += 1
    """,
    "workgroup=4",
)


@pytest.fixture
def stops(monkeypatch):
    """The variables at each stop."""
    found = []

    def hook():
        variables = sys._getframe(1).f_locals
        found.append({name: np.array(value).tolist() for name, value in variables.items()})

    monkeypatch.setattr(sys, "breakpointhook", hook)
    return found


@pytest.fixture
def k(tmp_path):
    return module_from(KERNEL, tmp_path).k


def test_it_stops_for_the_first_to_arrive_or_for_the_chosen_invocation(simulator, k, stops):
    k[12](np.arange(12, dtype="f4"), 6)
    assert [(stop["i"], stop["iteration"]) for stop in stops] == [(6, 0), (6, 1)]
    assert stops[0]["a"] == list(range(12)) and stops[1]["a"] == list(range(1, 13))
    simulator.debugged = 9
    k[12](np.arange(12, dtype="f4"), 6)
    last = stops[3]
    assert (last["n"], last["pair"], last["tile"]) == (6, [-9, 6], [-8, -9, -10, -11])
    assert last["own"][1] == 9
    for simulator.debugged in (5, 12, (9, 1)):
        k[12](np.arange(12, dtype="f4"), 6)
    assert len(stops) == 4


def test_on_a_real_device_it_does_nothing(k, stops):
    spv.use_device(0)
    k[12](a := np.zeros(12, "f4"), 6)
    assert not stops and (a == 2).all()


def test_pdb_shows_the_kernels_line_and_can_change_an_array(tmp_path):
    launch = "spv.use_device('simulator'); k[4](a := np.zeros(4, 'f4'), 3); print(a)"
    (tmp_path / "example.py").write_text(HEADER + KERNEL + launch)
    commands = "p f'{i=:d} {pair.dtype}'\n!a[0] = 40\ncontinue\ncontinue\n"
    output = tools.python("import example", cwd=tmp_path, input=commands)
    assert "invocation 3 is at a breakpoint" in output
    assert "example.py(10)k()\n-> breakpoint()" in output and "i=3 int32" in output
    assert output.endswith("[42.  2.  2.  2.]")
