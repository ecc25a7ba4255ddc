"""The glslc that the tests keep running gives what a new one gives."""

import shutil
import sys

import pytest

from tests.support import glslc_server, random_kernels, tools
from tests.support.projects import filling


@pytest.mark.skipif(sys.platform != "linux", reason="it runs only on Linux")
def test_each_shader_gets_its_own_bytes_after_an_error_or_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(glslc_server, "_SHADERS_PER_PROCESS", 4)
    program, flags = shutil.which("glslc"), ("-c", "-g", "--target-env=vulkan1.1")
    for source in (random_kernels.kernel(0).encode(), filling(1).encode(), filling(2).encode()):
        (tmp_path / "own.comp").write_bytes(source)
        expected = tools.run(program, *flags, "own.comp", "-o", "-", cwd=tmp_path)
        assert glslc_server.compiled(program, flags, "own.comp", filling("x").encode()) is None
        assert glslc_server.compiled(program, flags, "own.comp", source) == expected
