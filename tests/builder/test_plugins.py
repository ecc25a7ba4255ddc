import pytest

import spvbuild as spv
from spvbuild.builder.plugins import our_names
from spvbuild.builder.registry import Registry
from spvbuild.builder.settings import read_pyproject
from tests.support import tools
from tests.support.projects import constants_in, filling, python_kernel

HEADER = "from spvbuild.plugin import *\nfrom spvbuild.ir import *\n"


def with_passes(project, passes, code=""):
    plugin = f"{HEADER}{code}\n@hookimpl\ndef spvbuild_passes():\n    return [{passes}]\n"
    return project.configure('plugins = ["p.py"]').write(
        {"p.py": plugin, "demo/k.comp": filling(1)}
    )


def test_passes_run_by_stage_then_constraint_then_name(project):
    with_passes(
        project,
        'Pass("x_a", print, "legalize"), Pass("x_d", print, before=["x_b"]), Pass("x_b", print),'
        'Pass("x_c", print, after=["absent"]), Pass("x_e", print, "normalize")',
    )
    names = [found.name for found in Registry(project.root, ["p.py"]).passes()]
    assert [name for name in names if name.startswith("x_")] == ["x_e", "x_c", "x_d", "x_b", "x_a"]


def test_warnings_show_again_when_the_build_is_cached(project, capfd):
    with_passes(project, 'Pass("p", lambda unit: unit.warn("look out"))')
    project.build(), project.build()
    assert capfd.readouterr().err.count("demo/k.comp: warning: look out") == 2


def test_a_plugin_can_add_a_front_end(project):
    plugin = f"""{HEADER}
from tests.support.modules import compute_module

def compile_jobs(jobs):
    for job in jobs:
        constant = f"%n = OpConstant %u32 {{job.source.path.read_text()}}"
        yield assemble(compute_module("OpStore %at0 %n", constant))

@hookimpl
def spvbuild_front_ends():
    return [FrontEnd("numbers", [".number"], compile_jobs)]
"""
    project.write({"p.py": plugin, "demo/k.number": "4242"})
    assert not project.modules()
    assert 4242 in constants_in(project.configure('plugins = ["p.py"]').modules()["k.spv"])


def test_an_installed_plugin_runs_only_when_named(project, monkeypatch, capfd):
    with_passes(project, 'Pass("p", lambda unit: unit.warn("ran"))').configure("")
    project.write(
        {
            "site/eager_plugin.py": (project.root / "p.py").read_text(),
            "site/eager-1.dist-info/METADATA": "Name: eager\nVersion: 1\n",
            "site/eager-1.dist-info/entry_points.txt": "[spvbuild]\neager = eager_plugin\n",
        }
    )
    monkeypatch.syspath_prepend(project.root / "site")
    project.build()
    assert "ran" not in capfd.readouterr().err
    project.configure('plugins = ["eager"]').build()
    assert "ran" in capfd.readouterr().err
    before = Registry(project.root, ["eager"]).fingerprint
    project.write({"site/eager-1.dist-info/METADATA": "Name: eager\nVersion: 2\n"})
    assert Registry(project.root, ["eager"]).fingerprint != before


def test_each_of_our_plugins_has_its_entry_point():
    points = read_pyproject(tools.ROOT)["project"]["entry-points"]["spvbuild"]
    assert points == {name: f"spvbuild_plugins.{name}" for name in our_names()}


def test_a_failing_pass_is_named_with_the_python_kernel(project):
    with_passes(project, 'Pass("p", lambda unit: 1 / (not unit.is_python))')
    with pytest.raises(spv.Error, match=r"demo/m\.py: fill: the pass 'p' failed"):
        project.write({"demo/m.py": python_kernel(1, "fill")}).build()


def test_a_first_call_imports_only_what_it_needs_whatever_metadata_lies_about(project):
    script = python_kernel(5) + "import sys; k.spirv; print(*sys.modules)"
    project.write(
        {"../s.py": script, "../spvbuild.egg-info/PKG-INFO": "Name: spvbuild\nVersion: 0"}
    )
    loaded = set(tools.python("import s", cwd=project.root.parent).split())
    slow = {"importlib.metadata", "pathspec", "tomli", "subprocess", "spvbuild.frontend"}
    slow -= set(tools.python("import sys, numpy; print(*sys.modules)").split())
    assert "spvbuild_plugins.folding" in loaded and not loaded & slow


@pytest.mark.parametrize(
    ("passes", "code", "message"),
    [
        ('Pass("p", lambda unit: 1 / 0)', "", r"k.comp: the pass 'p' failed: ZeroDivision.*p.py:6"),
        (
            'Pass("p", lambda u: u.edit.erase(u.module.functions[0].entry.terminator))',
            "",
            "demo/k.comp: the pass 'p' broke the module",
        ),
        ('Pass("a", print, after=["b"]), Pass("b", print, after=["a"])', "", "cycle: . before"),
        ('Pass("a", print, before=["normalize"])', "", "cycle"),
        ('Pass("a", print, "optimise")', "", "no stage 'optimise'; did you mean 'optimize'"),
        ('Pass("normalize", print)', "", "two plugins have a pass named 'normalize'"),
        ("", "@hookimpl\ndef spvbuild_pases(): pass", "'p.py'.*did you mean 'spvbuild_passes'"),
        ("", "def spvbuild_rules(): pass", "'p.py' must mark spvbuild_rules with @hookimpl"),
        ("1 / 0", "", "spvbuild_passes of the plugin 'p.py' failed: ZeroDivisionError"),
        ("print", "", "plugin 'p.py' must return a list of Pass"),
        ('Pass("a", print, after="folding")', "", "'a' needs lists"),
        ('Pass("p", lambda unit: open("absent"))', "", "k.comp: the pass 'p' failed: FileNotFound"),
        ('Pass("p", lambda unit: exit())', "", "k.comp: the pass 'p' failed: SystemExit"),
        (
            'Pass("p", no)',
            "def no(unit): raise BuildError('no')",
            "k.comp: the pass 'p' failed: no",
        ),
        (
            'Pass("p", lambda u: setattr(u.module.functions[0].entry.terminator, "op", Op.Nop))',
            "",
            "demo/k.comp: the pass 'p' broke the module",
        ),
        (
            "",
            "@hookimpl\ndef spvbuild_front_ends(): return [FrontEnd('f', ['.comp'], lambda j: 1 / 0)]",
            "demo/k.comp: the front end 'f' failed: ZeroDivisionError",
        ),
        (
            'Pass("p", lambda u: u.add_alternative(("**", 2, 3)))',
            "",
            r"k.comp: a pass made an invalid Alternative\(condition=.*\*\*",
        ),
        (
            'Pass("p", lambda u: u.add_alternative(Value("grid", (7,), "w")))',
            "",
            r"k.comp: a pass made an invalid Value\(kind='grid'",
        ),
        (
            "",
            "@hookimpl\ndef spvbuild_front_ends(): return [FrontEnd('f', ['.comp'], scan=print)]",
            "demo/k.comp: the front end 'f' gave no Scan",
        ),
        (
            "",
            "@hookimpl\ndef spvbuild_front_ends(): return [FrontEnd('f', ['comp'])]",
            "the front end 'f' needs suffixes such as",
        ),
        ("", "import absent", "'p.py' failed to load: ModuleNotFoundError"),
    ],
)
def test_a_faulty_plugin_is_named(project, passes, code, message):
    with pytest.raises(spv.Error, match=message):
        with_passes(project, passes, code).build()
