import os
import shutil

import pytest


@pytest.fixture(params=["glslc", "glslangValidator"])
def compiler(request, tmp_path, monkeypatch):
    """Only that compiler is on the path."""
    (tmp_path / "bin").mkdir()
    for name in (request.param, "spirv-val"):
        place = shutil.copy if os.name == "nt" else os.symlink  # Windows restricts links.
        place(program := shutil.which(name), tmp_path / "bin" / os.path.basename(program))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
