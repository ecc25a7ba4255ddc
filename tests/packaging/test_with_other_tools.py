"""Kernels under tools that rewrite or reload Python functions."""

import pytest

from tests.lang.test_wheels import installed
from tests.packaging.test_stale_wheels import RUN, with_path
from tests.support import tools
from tests.support.python_kernels import HEADER

RELOADED = (
    HEADER
    + """
def helper(x):
    return np.abs(x) + 1
class Shape:
    def size(self):
        '''Its size.
        '''
        return 10
SHAPE = Shape()
def below():
    return 100
@spv.kernel
def k(out: Array[i32]):
    out[0] = helper(0) + SHAPE.size() + below() + 1000
"""
)
SESSION = """
import os, pathlib, time
from IPython import InteractiveShell
def cell(text):
    InteractiveShell.instance().run_cell(text).raise_error()
cell("%load_ext autoreload\\n%autoreload 2")
cell("import m, numpy as np\\nfrom m import k\\nheld, out = k[1], np.zeros(1, 'i4')")
file = pathlib.Path("m.py")
for at, edit in enumerate(EDITS):
    file.write_text(file.read_text().replace(*edit))
    os.utime(file, (time.time() + 10 * at,) * 2)
    cell("print(*{(launch(out), int(out[0]))[1] for launch in (m.k[1], k[1], held)})")
"""


def test_ipythons_autoreload(tmp_path):
    (tmp_path / "m.py").write_text(RELOADED)
    edits = {
        ("", ""): 1111,
        ("    return np.abs(x) + 1", "    x += 1\n\n    return np.abs(x) + 1"): 1112,
        ("return 10\n", "return 20\n"): 1122,
        ("    return 100", "    return new()\ndef new():\n    return 200"): 1222,
        ("+ 1000", "+ 2000"): 2222,
    }
    printed = tools.python(f"EDITS = {list(edits)}{SESSION}", cwd=tmp_path, env=with_path(tmp_path))
    assert printed.splitlines() == list(map(str, edits.values()))


CHECKED = (
    HEADER
    + """
from beartype import beartype
from typeguard import typechecked
@{0}
def helper(x: int) -> int:
    y: int = x + 1
    return y
class Shape:
    @{0}
    def size(self, scale: int = 10) -> int:
        return scale
SHAPE = Shape()
@spv.kernel
@{0}
def inside(out: Array[i32], n: Const[int] = 100, v: Vec2[f32] = (0, 0)) -> None:
    out[0] = helper(0) + SHAPE.size() + n
def make(step):
    @spv.kernel
    def made(out: "Array[i32]") -> None:
        out[0] = step(1)
    return made
made = make(helper)
"""
)
USE = """
import beartype.claw, typeguard
beartype.claw.beartype_package("demo.bear_hook")
typeguard.install_import_hook("demo.guard_hook")
for name in ("bear", "guard", "bear_hook", "guard_hook"):
    module = importlib.import_module(f"demo.{name}")
    print(run(module.inside), run(module.made), run(beartype.beartype(module.inside)))
print("spvbuild.builder" in sys.modules)
"""


@pytest.mark.parametrize("is_installed", [False, True])
def test_type_checkers_as_decorators_and_as_import_hooks(project, tmp_path, is_installed):
    plain = CHECKED.replace("    @{0}\n", "").replace("@{0}\n", "")
    project.write({"demo/bear_hook.py": plain, "demo/guard_hook.py": plain})
    project.write({"demo/bear.py": CHECKED.format("beartype")})
    project.write({"demo/guard.py": CHECKED.format("typechecked")})
    site = installed(project, tmp_path) if is_installed else project.root
    printed = tools.python(
        "import warnings; warnings.simplefilter('error')" + RUN + USE, env=with_path(site)
    )
    assert printed.splitlines() == [*["111 2 111"] * 4, str(not is_installed)]
