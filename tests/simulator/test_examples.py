import os
import shutil

from tests.support import tools
from tests.test_docs import example

SANITIZING = {"SPVBUILD_DEVICE": "simulator", "SPVBUILD_SANITIZE": "1"}


def test_the_demo_gives_no_report(tmp_path):
    demo = shutil.copytree(tools.ROOT / "examples/demo", tmp_path / "demo")
    output = tools.python("import demo.__main__", cwd=demo, env=os.environ | SANITIZING)
    assert output.endswith("ran on simulator")


def test_the_race_in_the_docs_is_reported_as_shown(tmp_path):
    (tmp_path / "example.py").write_text(example("simulator.md", "python"))
    code = "import spvbuild\ntry: import example\nexcept spvbuild.Error as error: print(error)"
    assert tools.python(code, cwd=tmp_path) == example("simulator.md", "text").strip()
