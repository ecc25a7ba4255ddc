from tests.support import tools
from tests.test_docs import example


def test_the_race_in_the_docs_is_reported_as_shown(tmp_path):
    (tmp_path / "example.py").write_text(example("simulator.md", "python"))
    code = "import spvbuild\ntry: import example\nexcept spvbuild.Error as error: print(error)"
    assert tools.python(code, cwd=tmp_path) == example("simulator.md", "text").strip()
