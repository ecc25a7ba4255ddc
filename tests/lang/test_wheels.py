"""Python kernels in built packages."""

import codecs
import json
import os
import sys
import zipfile
from pathlib import PurePosixPath

import pytest

import spvbuild as spv
from spvbuild.artifact.encoding import FORMAT
from spvbuild.artifact.manifest import checksum
from spvbuild.bundling.collecting import _built_alone
from spvbuild.files import write_atomically
from tests.support import tools
from tests.support.projects import wheel_contents
from tests.support.python_kernels import HEADER, kernel_text

RUN = """
import sys; sys.path.insert(0, sys.argv[1])
import numpy as np
def run(kernel, dtype=np.int32):
    kernel[1](out := np.zeros(1, dtype))
    return int(out[0])
{}
print([name for name in sys.modules if name.startswith(("spvbuild.builder", "spvbuild_plugins.python", "pluggy"))])
"""


def setting(value, before=""):
    return HEADER + before + kernel_text("out: Array[i32]", f"out[i] = {value}")


def installed(project, tmp_path):
    wheel = project.hook("build_wheel", tmp_path / "dist")
    wheel_contents(wheel)
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    return tmp_path / "site"


def built_names(project):
    return sorted(name.split("__spv__/")[1] for name in project.build() if name.endswith(".spv"))


def test_it_runs_with_no_compiler_no_sources_and_from_a_zip(project, tmp_path):
    more = """
from typing import TypeVar
T = TypeVar("T", i32, f16)
@spv.kernel
def generic(out: Array[T], n: Const[int] = 5) -> None:
    out[0] = n + out.itemsize
def make(n):
    @kernel(fastmath=True)
    def made(out: "Array[i32]"):
        out[0] = n
    return made
one, two = make(1), make(2)
"""
    project.write(
        {
            "demo/__init__.py": setting(7),
            "demo/inner/__init__.py": "",
            "demo/inner/kernels.py": setting("twice(TABLE[i])", "from ..helpers import *\n") + more,
            "demo/helpers.py": "import numpy as np\nTABLE = np.cumsum([4, 5], dtype='i4')\ndef twice(x):\n    return 2 * x\n",
        }
    )
    site = installed(project, tmp_path)
    code = RUN.format(
        "import demo, demo.inner.kernels as m\nprint(*map(run, (demo.k, m.k, m.one, m.two, m.generic)), run(m.generic, 'f2'))"
    )
    (wheel,) = (tmp_path / "dist").iterdir()
    assert tools.python(code, wheel) == "7 8 1 2 9 7\n[]"
    tools.python(
        "import compileall, sys; compileall.compile_dir(sys.argv[1], legacy=True, quiet=1)", site
    )
    for source in site.rglob("*.py"):
        source.unlink()
    assert tools.python(code, site) == "7 8 1 2 9 7\n[]"


def test_factories_and_decorators_from_another_module(project, tmp_path):
    common = (
        HEADER
        + """
gpu = spv.kernel(workgroup=1)
def make(op, options={"n": 5}):
    @spv.kernel
    def k(out: Array[i32]):
        out[0] = op(options["n"])
    return k
"""
    )
    project.write(
        {
            "demo/common.py": common,
            "demo/a.py": "def op(x): return x + 1",
            "demo/b.py": "def op(x): return x * 10",
            "demo/made.py": "from . import a, b, common\nfirst, second = common.make(a.op), common.make(b.op)",
            "demo/decorated.py": "from .common import gpu, Array, i32\n@gpu\ndef k(out: Array[i32]): out[0] = 3",
        }
    )
    code = RUN.format(
        "from demo import made, decorated\nprint(*map(run, (made.first, made.second, decorated.k)))"
    )
    assert tools.python(code, installed(project, tmp_path)) == "6 50 3\n[]"


def test_an_installed_helper_that_has_changed_is_not_run_stale(project, tmp_path):
    project.write(
        {
            "demo/k.py": setting("N", "from demo.near import N\n"),
            "demo/near.py": "from .far import N",
            "demo/far.py": "N = 1",
        }
    )
    site = installed(project, tmp_path)
    (site / "demo/far.py").write_text("N = 2")
    code = RUN.format("import demo.k\ntry: run(demo.k.k)\nexcept Exception as error: print(error)")
    assert tools.python(code, site).startswith("demo/far.py has changed since demo.k.k was built")


CONSTANTS = """
import os, pathlib
from . import far
HERE = pathlib.Path(__file__).parent
TABLE = np.loadtxt(HERE / "table.txt", i32)
HALVES = np.full(5, 0.5)
OPTIONS = {"home": str(HERE), "n": int(os.environ.get("DEMO_N", 10))}
"""


@pytest.mark.needs("shaderFloat64")
def test_an_installed_kernel_never_runs_with_stale_constants(project, tmp_path):
    project.configure('[tool.setuptools.package-data]\ndemo = ["*.txt"]')
    text = setting("TABLE[i] + OPTIONS['n'] + far.Config.gain + int(HALVES[i])", CONSTANTS)
    far = "class Config:\n    gain = 100"
    project.write({"demo/k.py": text, "demo/far.py": far, "demo/table.txt": "7 2"}).build()
    site = installed(project.write({"demo/table.txt": "1 2"}), tmp_path)

    def printed(code, **variables):
        attempt = "try: print(run(m.k))\nexcept Exception as error: print(error)"
        code = RUN.format(f"import demo.k as m\n{code}\n{attempt}")
        return tools.python(code, site, env=os.environ | variables)

    assert printed("m.HALVES *= 1 + 2e-16") == "111\n[]"
    assert printed("", DEMO_N="20").startswith("121\n")
    assert printed("run(m.k); m.far.Config.gain = 200").startswith("211\n")
    (site / "demo/table.txt").write_text("3 2")
    assert printed("").startswith("113\n")
    tools.python(
        "import compileall, sys; compileall.compile_dir(sys.argv[1], legacy=True, quiet=1)", site
    )
    (site / "demo/k.py").unlink()
    assert printed("").startswith(
        "TABLE is not what it was when demo.k.k was built, and the kernel"
    )


SETTINGS = """
import collections, dataclasses, enum, functools, os
from spvbuild import halving_add as half
class Mode(enum.Enum):
    FAST = 1000
@dataclasses.dataclass
class Sizes:
    side: int
    home: str = __file__
    @functools.cached_property
    def twice(self):
        return 2 * self.side
    @property
    def area(self):
        print("ran")
        return self.side**2
MODE, SIZES = Mode.FAST, Sizes(int(os.environ.get("DEMO_N", 10)))
LOUD = collections.defaultdict(lambda: print("ran"))
def __getattr__(name):
    if name == "lazy":
        print("ran")
    raise AttributeError(name)
"""


def test_the_loader_runs_no_code_to_check_a_constant(project, tmp_path):
    project.write(
        {"demo/k.py": setting("MODE.value + SIZES.twice + SIZES.area + half(i, 2)", SETTINGS)}
    )
    site = installed(project, tmp_path)
    code = RUN.format("import demo.k\ntry: print(run(demo.k.k))\nexcept Exception as e: print(e)")
    moved = "import spvbuild as s; f = s.halving_add; f.__code__ = f.__code__.replace(co_firstlineno=1)\n"
    assert tools.python(moved + code, site) == "1121\n[]"
    assert "\n1016\n" in tools.python(code, site, env=os.environ | {"DEMO_N": "3"})

    file = site / "demo/__spv__/k.k.json"
    content = json.loads(file.read_bytes())["content"]
    frozen = "import sys; sys.frozen = True\n"  # Or the compiler would run the property.
    for route in ([":SIZES", ".area"], [":LOUD", "[1]"], ["@demo", "['k']", ".lazy"]):
        content["builds"][0]["entries"][0]["function"]["constants"] = [[route, "0"]]
        total = checksum(json.dumps(content, separators=(",", ":")).encode())
        file.write_text(json.dumps({"format": FORMAT, "checksum": total, "content": content}))
        printed = tools.python(frozen + code, site)
        assert printed.startswith(("SIZES.area is not", "LOUD[1] is not", "demo.k.lazy is not"))


SCRIPT = """
import enum, sys
class Sizes:
    FOUR = 4
class Mode(enum.IntEnum):
    TWO = 2
def make(holder, mode):
    @kernel
    def made(out: Array[i32]):
        out[0] = holder.FOUR + mode + Sizes.FOUR * KINDS[0].FOUR
    return made
KINDS = (Sizes,)
made = make(Sizes, Mode.TWO)
if __name__ == "__main__":
    made[1](out := np.zeros(1, i32))
    print(out[0], "spvbuild.builder" in sys.modules)
"""


def test_a_module_that_is_run_as_the_program_finds_its_built_kernels(project, tmp_path):
    project.write({"demo/__init__.py": "", "demo/tool.py": HEADER + SCRIPT})
    site = installed(project, tmp_path)
    assert tools.run(sys.executable, "-m", "demo.tool", cwd=site).split() == [b"22", b"False"]


def test_a_bundled_script_finds_the_kernels_built_under_its_files_name(tmp_path):
    (script := tmp_path / "app.py").write_text(HEADER + SCRIPT)
    bundled = _built_alone(script, PurePosixPath("__main__.py"))
    for place, data in bundled.items():
        write_atomically(tmp_path / place, data)
    assert tools.run(sys.executable, script).split() == [b"22", b"False"]


def test_a_lone_module(project, tmp_path):
    project.configure('[tool.setuptools]\npy-modules = ["solo", "aid"]')
    site = installed(
        project.write({"solo.py": setting("aid.N", "import aid\n"), "aid.py": "N = 3"}), tmp_path
    )
    assert tools.python(RUN.format("import solo; print(run(solo.k))"), site) == "3\n[]"


def test_what_the_build_lacks_fails_no_kernel_that_does_without(project):
    before = """
import absent_torch, os
from . import _native, helpers
from absent_too import *
from importlib.metadata import version
try:
    import absent_three
    SIZE = 1
except ImportError:
    SIZE = 41
class Net(absent_torch.nn.Module): pass
@absent_torch.no_grad()
def train(x: absent_torch.Tensor): pass
DEVICE, VERSION = starred_in(), version("absent")
print("noise")
"""
    after = "out = np.zeros(1, i32)\nk[1](out)\nraise SystemExit(1)\n"
    project.write(
        {"demo/__init__.py": "import absent_torch\nfrom .k import k", "demo/helpers.py": "N = 1000"}
    )
    project.write({"demo/k.py": setting("SIZE + helpers.N", before) + after})
    assert 1041 in {c.operands[0] for c in project.modules()["k.k.spv"].globals if c.operands}


@pytest.mark.parametrize(
    "text",
    [
        setting("N", "import absent\nN = absent.size()\n"),
        setting("N", "from absent import N\n"),
        setting("T[i]", "import absent\nT = [1, 2]\nT[0] = absent.x\n"),
        setting("T[i]", "import absent\nT = [1]\nT.append(absent.x)\n"),
        setting("N", "import absent\ntry:\n    N = absent.x\nexcept Exception:\n    N = 1\n"),
        HEADER + "import absent\n" + kernel_text("", "pass", "workgroup=absent.size"),
        HEADER + "import absent\n" + kernel_text("a: Array[absent.T]", "pass"),
        HEADER + "import absent\n" + kernel_text("a: 'Array[absent.T]'", "pass"),
        HEADER + "import absent\nif absent.is_ready():\n    @spv.kernel\n    def k(): pass\n",
    ],
)
def test_a_kernel_that_needs_it_names_the_remedy(project, text):
    with pytest.raises(
        spv.Error, match=r"demo/k.py:\d+.*No module named 'absent'.*build-system.requires"
    ):
        project.write({"demo/k.py": text}).build()


def test_a_changed_constant_is_seen_whatever_the_files_size_and_time(project):
    project.write({"demo/k.py": setting("N", "from .far import N\n"), "demo/far.py": "N = 1"})
    tools.python("import compileall; compileall.compile_dir('.', quiet=1)", cwd=project.root)
    first, far = project.build(), project.root / "demo/far.py"
    times = far.stat()
    far.write_text("N = 2")
    os.utime(far, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert project.build()["demo/__spv__/k.k.spv"] != first["demo/__spv__/k.k.spv"]


def test_every_way_of_writing_it_is_found_and_nothing_else_is_imported(project):
    body = "def k(a: {0}Array[{0}f32], n: '{0}i32') -> 'None':\n    a[0] = n\n"
    project.write(
        {
            "demo/aliased.py": "from __future__ import annotations\nimport spvbuild as anything\n@anything.kernel()\n"
            + body.format("anything."),
            "demo/renamed.py": "from spvbuild import kernel as gpu, Array, f32, i32\n@gpu\n"
            + body.format(""),
            "demo/called.py": HEADER + body.format("") + "k = spv.kernel(k)\n",
            "demo/for_checkers.py": "from __future__ import annotations\nfrom .renamed import gpu as _, Array\nfrom .via import kernel\n@kernel\n"
            + body.format(""),
            "demo/via.py": "from spvbuild import kernel",
            "demo/others.py": "import os, taichi as ti\nos.abort()\n@ti.kernel\ndef k(): pass",
            "demo/aliased.comp": "#version 450\nvoid main() {}",
        }
    )
    assert built_names(project) == [
        "aliased.k.spv",
        "aliased.spv",
        "called.k.spv",
        "for_checkers.k.spv",
        "renamed.k.spv",
    ]


def test_a_file_as_people_save_it_builds_the_same(project):
    text = "# Größe\n" + setting("größe", "größe = 3\n")
    clean = project.write({"demo/k.py": text}).build()
    assert (
        project.write({"demo/k.py": codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()}).build()
        == clean
    )
    latin = text.replace("# Größe", "# coding: latin-1").encode("latin-1")
    assert (
        project.write({"demo/k.py": latin}).build()["demo/__spv__/k.k.spv"]
        == clean["demo/__spv__/k.k.spv"]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (setting("0.5"), "demo/k.py:5:5: out holds i32"),
        (setting("("), "demo/k.py:5:14: '(' was never closed"),
    ],
)
def test_a_broken_kernel_fails_the_build_with_no_traceback(project, tmp_path, text, message):
    done = project.write({"demo/k.py": text}).try_hook("build_wheel", tmp_path / "dist")
    # The wrapped backend runs first, and may have printed warnings of its own.
    assert f"\nspvbuild: error: {message}" in f"\n{done.stderr}"
    assert "Traceback" not in done.stderr
