import shutil

import pytest


@pytest.fixture(params=["glslc", "glslangValidator"])
def compiler(request, tmp_path, monkeypatch):
    """Only that compiler is on the path."""
    (tmp_path / "bin").mkdir()
    for name in (request.param, "spirv-val"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
