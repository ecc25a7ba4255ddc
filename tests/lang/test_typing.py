import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import tools

PROGRAM = Path(__file__).with_name("typed_program.py")
CHECKERS = {
    "mypy": ["--strict", "--follow-imports=silent"],
    "pyright": ["--pythonpath", sys.executable],
}


@pytest.mark.parametrize("checker", CHECKERS)
def test_kernels_pass_in_strict_mode_and_wrong_launches_do_not(tmp_path, checker):
    shutil.copy(PROGRAM, tmp_path)
    shutil.copytree(tools.ROOT / "spvbuild", tmp_path / "spvbuild")
    (tmp_path / "pyrightconfig.json").write_text('{"typeCheckingMode": "strict"}')
    command = [sys.executable, "-m", checker, *CHECKERS[checker], PROGRAM.name]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    refused = {int(line) for line in re.findall(r"program\.py:(\d+).*? error", report)}
    marked = {
        n for n, line in enumerate(PROGRAM.read_text().splitlines(), 1) if line.endswith("# wrong")
    }
    assert refused == marked, report
