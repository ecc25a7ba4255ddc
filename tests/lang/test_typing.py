import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import tools

PROGRAM = Path(__file__).with_name("typed_program.py")


def pyright(name, cwd):
    shutil.copytree(tools.ROOT / "spvbuild", cwd / "spvbuild")
    (cwd / "pyrightconfig.json").write_text('{"typeCheckingMode": "strict"}')
    command = [sys.executable, "-m", "pyright", "--pythonpath", sys.executable, name]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True).stdout


@pytest.mark.parametrize("checker", [tools.mypy, pyright])
def test_kernels_pass_in_strict_mode_and_wrong_launches_do_not(tmp_path, checker):
    shutil.copy(PROGRAM, tmp_path)
    report = checker(PROGRAM.name, cwd=tmp_path)
    refused = {int(line) for line in re.findall(r"program\.py:(\d+).*? error", report)}
    marked = {
        n for n, line in enumerate(PROGRAM.read_text().splitlines(), 1) if line.endswith("# wrong")
    }
    assert refused == marked, report
