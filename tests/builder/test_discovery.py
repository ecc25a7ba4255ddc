import pytest

import spvbuild as spv
from tests.support import tools
from tests.support.projects import constants_in, filling, shader


def test_shaders_are_found_and_headers_are_not(project):
    project.write(
        {
            "demo/a/k.comp": filling(101),
            "demo/b/k.comp": filling(102),
            "demo/LOUD.COMP": filling(1),
            "demo/no-stage.glsl": filling(1),
            "demo/header.glsl": "// void main() {}\nfloat twice(float x) { return 2 * x; }",
            "demo/types.comp": "#define T uint",
            "demo/template.glsl": filling("T(1)")[13:],
            "demo/instance.comp": '#version 450\n#include "types.comp"\n#include "template.glsl"',
            "demo/text.spvasm": tools.spirv_dis(tools.glslc(filling(1))),
            "demo/binary.spv": tools.glslc(filling(1)),
            "demo/.hidden/k.comp": "broken",
            "demo/left_out/__init__.py": "",
            "demo/left_out/k.comp": "broken",
            "elsewhere/k.comp": "broken",
        }
    )
    modules = project.modules()
    names = ["LOUD", "a/k", "b/k", "binary", "instance", "no-stage", "text"]
    assert sorted(modules) == [f"{name}.spv" for name in names]
    assert 101 in constants_in(modules["a/k.spv"]) and 102 in constants_in(modules["b/k.spv"])


def test_a_source_wins_over_its_old_binaries(project):
    project.write({"demo/k.comp": filling(77), "demo/k.spv": b"old", "demo/k.comp.spv": b"old"})
    modules = project.modules()
    assert list(modules) == ["k.spv"] and 77 in constants_in(modules["k.spv"])


@pytest.mark.parametrize(
    "glob", ["demo/old", "demo/old/**", "**/old/*.comp", "x.comp", "demo\\\\old"]
)
def test_exclude_skips_what_it_matches(project, glob):
    project.configure(f'exclude = ["{glob}"]')
    project.write({"demo/k.comp": filling(1), "demo/old/x.comp": "broken"})
    assert list(project.modules()) == ["k.spv"]


def test_an_include_that_an_sdist_would_lose_is_refused(project):
    project.write({"../outside.h": "", "demo/k.comp": shader("", '#include "../../outside.h"')})
    with pytest.raises(spv.Error, match=r"demo/k\.comp needs .*outside\.h, which is outside"):
        project.build()


def test_a_linked_folder_is_followed_but_a_loop_is_not(project):
    project.write({"shaders/k.comp": filling(1)})
    (project.root / "demo/linked").symlink_to(project.root / "shaders")
    (project.root / "demo/loop").symlink_to(project.root / "demo")
    assert list(project.modules()) == ["linked/k.spv"]


def test_two_sources_never_share_an_output(project):
    project.configure("variants.x = {}")
    project.write({"demo/k.comp": filling(1), "demo/k@x.comp": filling(2)})
    with pytest.raises(spv.Error, match="would both be built to"):
        project.build()
