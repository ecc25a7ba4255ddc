import os
import signal
import subprocess
import sys
import time

import pytest

from spvbuild.builder import build
from spvbuild.errors import BuildError
from tests.support.projects import shader

PLUGIN = """
import os, pathlib, time
from spvbuild.plugin import Pass, hookimpl

def run(unit):
    pathlib.Path(__file__).with_name(f"pid-{os.getpid()}").touch()
    unit.warn(f"saw {unit.name}")
    %s

@hookimpl
def spvbuild_passes():
    return [Pass("mine", run)]
"""


@pytest.fixture
def many(project, monkeypatch):
    monkeypatch.setenv("SPVBUILD_JOBS", "2")
    monkeypatch.setattr(build, "_MIN_TASKS_PER_PROCESS", 2)
    # An early return makes blocks whose labels have lines, which name a staged file.
    loop = "if (a[1] > 9) return; for (uint i = 0; i < a[0]; i++) a[i] = {};"
    project.write({f"demo/k{n}.comp": shader(loop.format(n)) for n in range(4)})
    return project.configure('plugins = ["p.py"]').write({"p.py": PLUGIN % "pass"})


def processes(project):
    return [int(path.name[4:]) for path in project.root.glob("pid-*")]


def test_workers_give_the_bytes_and_warnings_of_one_process(many, monkeypatch, tmp_path, capfd):
    shared = many.build(), capfd.readouterr().err
    assert len(processes(many)) == 2 and "saw demo/k3.comp" in shared[1]
    monkeypatch.setenv("SPVBUILD_JOBS", "1")
    monkeypatch.setenv("SPVBUILD_CACHE", str(tmp_path / "another"))
    assert (many.build(), capfd.readouterr().err) == shared
    assert len(processes(many)) == 2


def test_a_workers_error_is_raised_once_with_its_cause(many, capfd):
    many.write({"p.py": PLUGIN % "1 / (unit.name != 'demo/k3.comp')"})
    with pytest.raises(BuildError, match=r"k3\.comp: the pass 'mine' failed") as caught:
        many.build()
    assert isinstance(caught.value.__cause__, ZeroDivisionError) and not capfd.readouterr().err


def test_what_a_dead_worker_left_is_still_built(many):
    many.write({"p.py": PLUGIN % f"os.getpid() == {os.getpid()} or os._exit(1)"})
    assert len(many.modules()) == 4 and len(processes(many)) == 2


def test_a_traced_build_counts_every_module(many, monkeypatch, capfd):
    monkeypatch.setenv("SPVBUILD_TIMES", "1")
    many.build()
    assert "4 modules" in capfd.readouterr().err


def test_a_wrong_number_of_jobs_is_refused(many, monkeypatch):
    monkeypatch.setenv("SPVBUILD_JOBS", "0")
    with pytest.raises(BuildError, match="SPVBUILD_JOBS must be a number"):
        many.build()


@pytest.mark.skipif(os.name == "nt", reason="it sends a signal")
def test_an_interrupt_leaves_no_worker_and_no_file(many, tmp_path):
    many.write({"p.py": PLUGIN % "time.sleep(60)"})
    many.write({f"demo/more{n}.comp": shader(f"a[0] = {n};") for n in range(32)})
    (temporary := tmp_path / "temporary").mkdir()
    with subprocess.Popen(
        [sys.executable, "-m", "spvbuild", "build", many.root],
        env={**os.environ, "TMPDIR": str(temporary)},
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        while len(processes(many)) < 2 and command.poll() is None:
            time.sleep(0.05)
        command.send_signal(signal.SIGINT)
    assert len(processes(many)) == 2 and not os.listdir(temporary)
    for number in processes(many):
        with pytest.raises(ProcessLookupError):
            os.kill(number, 0)
