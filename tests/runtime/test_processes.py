"""A forked child's exit."""

import os
import platform

import pytest

from tests.support import tools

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
