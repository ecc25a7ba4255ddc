"""A forked child's exit, and a Ctrl-C at a place where Python drops exceptions."""

import os
import platform

import pytest

from tests.support import tools
from tests.support.projects import filling

FORKS = """
import atexit, ctypes, os, sys, spvbuild as spv
libc = ctypes.CDLL(None)
libc.strdup.restype = libc.fopen.restype = ctypes.c_void_p
# It stands for the handlers that a driver registers when it is loaded.
libc.__cxa_atexit(libc.puts, ctypes.c_void_p(libc.strdup(b"the driver's handler")), None)
{use}
if os.fork() == 0:
    print("buffered")
    atexit.register(print, "Python's handler")
    libc.fputs(b"buffered by C", ctypes.c_void_p(libc.fopen(sys.argv[1].encode(), b"w")))
    sys.exit(7)
print("status", os.waitstatus_to_exitcode(os.wait()[1]), spv.zeros(1)[0])
"""


@pytest.mark.vulkan
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
@pytest.mark.parametrize("use", ["spv.devices()", "a = spv.zeros(9)"])
def test_a_forked_child_exits_without_the_drivers_handlers(use, tmp_path):
    environment = os.environ | {"PYTHONWARNINGS": "ignore", "PYTHONUNBUFFERED": ""}
    output = tools.python(FORKS.format(use=use), tmp_path / "file", env=environment)
    assert output.splitlines() == [
        "buffered",
        "Python's handler",
        "status 7 0.0",
        "the driver's handler",
    ]
    assert (tmp_path / "file").read_text() == "buffered by C"


IMPORTS = """
import signal, sys, numpy as np, spvbuild as spv
signal.signal(signal.SIGINT, signal.default_int_handler)

def work():
    a = spv.zeros(4096, np.uint32)
    with spv.record() as steps:
        spv.load("demo", "k")[4096](a)
    spv.device_time(steps.run), spv.Image(np.ones((2, 2), np.float32))
    return a[::2].numpy()[0]

def interrupt(frame, event, _):
    # The import system's callback for a module's lock, once for each of our modules.
    name = frame.f_locals.get("name") if frame.f_code.co_name == "cb" else None
    if str(name).startswith("spvbuild.runtime") and name not in sent:
        sent.append(name)
        signal.raise_signal(signal.SIGINT)

sent, caught = [], 0
while True:
    try:
        sys.settrace(interrupt)
        result = work()
        break
    except KeyboardInterrupt:
        caught += 1
print(result, len(sent) - caught, caught > 20)
"""


def test_a_ctrl_c_at_the_end_of_any_lazy_import_is_raised(project):
    project.write({"demo/k.comp": filling(4)})
    assert tools.python(IMPORTS, cwd=project.root) == "4 0 True"


def test_other_dropped_exceptions_go_to_the_earlier_hook():
    code = """
import sys
sys.unraisablehook = lambda dropped: print(dropped.exc_type.__name__)
import numpy as np, spvbuild as spv

class Fails:
    def __init__(self, error): self.error = error
    def __del__(self): raise self.error

Fails(KeyboardInterrupt)
spv.device_time(lambda: Fails(ValueError))
try: spv.device_time(lambda: [Fails(KeyboardInterrupt)].clear())
except KeyboardInterrupt: print("raised")
"""
    assert tools.python(code).split() == ["KeyboardInterrupt", "ValueError", "raised"]
