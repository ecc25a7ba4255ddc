import pytest

import spvbuild as spv
from tests.support import tools
from tests.support.projects import constants_in, filling


def test_a_glob_overrides_the_common_settings(project):
    project.configure(
        """
        defines = { P = 100, Q = 1 }
        [tool.spvbuild.kernels."demo/new/*"]
        defines = { Q = 2 }
        target = "vulkan1.3"
        """
    ).write({"demo/k.comp": filling("P + Q"), "demo/new/k.comp": filling("P + Q")})
    plain, new = project.modules().values()
    assert (plain.version, new.version) == ((1, 3), (1, 6))
    assert 101 in constants_in(plain) and 102 in constants_in(new)


def test_a_module_newer_than_the_target_gets_a_warning(project, capfd):
    project.write({"demo/k.spv": tools.glslc(filling(1), "--target-env=vulkan1.2")}).build()
    assert (
        "demo/k.spv: warning: it needs Vulkan 1.2, but `target` is vulkan1.1"
        in capfd.readouterr().err
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("include_dirs = []", "no setting 'include_dirs'; did you mean 'include-dirs'"),
        ('exclude = "x"', "tool.spvbuild.exclude must be a list of strings"),
        ('target = "1.2"', "target cannot be '1.2'; choose from vulkan1.0"),
        ('defines = ["A"]', "defines must be a table"),
        ('defines = { "-o x" = 1 }', "'-o x' is not a macro's name"),
        ('defines = { A = "1\\n#include <x>" }', "defines.A must be .* one line"),
        ('variants = { "../x" = {} }', "may hold only letters"),
        ("variants = { half = {}, Half = {} }", "differ only in case"),
        ("defines = { A = " + "9" * 5000 + " }", "pyproject.toml: "),
        ("variants = { half = 1 }", "variants.half must be a table"),
        ('kernels."*.comp".Target = 1', r'kernels."\*.comp" has no setting .*\'target\''),
        ('kernels."shaders/k.comp" = {}', "matches no file"),
        ('disable = ["normalize"]', "'normalize' cannot be disabled"),
        ('disable = ["nothing"]', "there is no pass 'nothing'"),
        ('plugins = ["absent"]', "'absent' is not installed.*build-system.requires"),
        ("defines = {", r"pyproject.toml: .*"),
    ],
)
def test_a_wrong_setting_is_named(project, settings, message):
    with pytest.raises(spv.Error, match=message):
        project.configure(settings).write({"demo/k.comp": filling(1)}).build()


def test_a_glob_cannot_make_matching_slow(project):
    project.write({f"demo/{'a' * 60}.comp": "not a shader"})
    assert project.configure(f'exclude = ["demo/{"*" * 200}.comp"]').build() == {}
    with pytest.raises(spv.Error, match="has over 6 stars"):
        project.configure(f'exclude = ["{"a*" * 30}b"]').build()
