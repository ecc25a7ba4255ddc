import re
import shutil

import pytest

from tests.support import tools


@pytest.mark.parametrize("page", ["launching.md", "images.md"])
def test_every_example_on_the_page_runs(page, tmp_path):
    text = (tools.ROOT / "docs" / page).read_text("utf-8")
    demo = shutil.copytree(tools.ROOT / "examples/glsl", tmp_path / "demo")
    for name, source in re.findall(r"```glsl\n// (\S+)\n(.*?)```", text, re.S):
        (demo / name).write_text(source)
    code = "".join(re.findall(r"```python\n(.*?)```", text, re.S))
    assert "assert" in code and tools.python(code, cwd=demo) == ""
