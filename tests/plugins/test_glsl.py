import codecs

import pytest

import spvbuild as spv
from spvbuild.ir.grammar import enum_name
from tests.support.projects import constants_in, filling, shader

HELPER = "// déjà vu\nuint twice(uint x) {\n    return 2 * x;\n}\n"
BUFFER = "layout(binding = 0) buffer A { uint a[]; };"
USES_HELPER = shader("a[0] = twice(a[1]);", f'#include "dossier é/aide.glsl"\n{BUFFER}')


def test_lines_name_the_users_files(project, compiler):
    project.write({"demo/k.comp": USES_HELPER, "demo/dossier é/aide.glsl": HELPER})
    body = project.modules()["k.spv"].functions[0].instructions()
    lines = {str(i.line) for i in body}
    assert {"demo/k.comp:7", "demo/dossier é/aide.glsl:3"} <= lines


def test_a_file_saved_on_windows_gives_the_same_bytes(project, tmp_path, monkeypatch):
    files = {"demo/k.comp": USES_HELPER, "demo/dossier é/aide.glsl": HELPER}
    clean = project.write(files).build()
    saved = {name: codecs.BOM_UTF8 + t.replace("\n", "\r\n").encode() for name, t in files.items()}
    monkeypatch.setenv("SPVBUILD_CACHE", str(tmp_path / "cold"))
    assert project.write(saved).build() == clean
    project.write({"demo/dossier é/aide.glsl": HELPER.encode("cp1252")})
    assert project.build()["demo/__spv__/k.spv"] == clean["demo/__spv__/k.spv"]


def test_an_error_quotes_the_users_line(project, compiler):
    broken = HELPER.replace("2 * x", "2 * y")
    project.write({"demo/a.comp": filling(1), "demo/k.comp": USES_HELPER})
    with pytest.raises(spv.Error) as caught:
        project.write({"demo/dossier é/aide.glsl": broken}).build()
    message = str(caught.value)
    assert message.startswith("demo/k.comp does not compile:")
    assert "demo/dossier é/aide.glsl:3:" in message and "return 2 * y;" in message
    assert "spvbuild" not in message


def test_a_missing_include_is_an_error_only_where_it_is_reached(project, compiler):
    project.write({"demo/k.comp": shader("", '#ifdef MORE\n#include "absent.h"\n#endif')}).build()
    with pytest.raises(spv.Error, match=r"(?s)with MORE=1:.*demo/k\.comp:3.*absent\.h"):
        project.configure("defines = { MORE = true }").build()


def test_includes_are_found_in_include_dirs_and_may_be_circular(project, compiler):
    guarded = "#ifndef {0}\n#define {0} 50\n#include <{1}.h>\n#endif\n".format
    project.configure('include-dirs = ["include"]')
    project.write({"include/a.h": guarded("X", "b"), "include/b.h": guarded("Y", "a")})
    project.write({"demo/k.comp": shader("a[0] = X + Y;", f'#include "a.h"\n{BUFFER}')})
    assert 100 in constants_in(project.modules()["k.spv"])


def test_a_cycle_of_includes_with_no_guard_is_an_error(project, compiler):
    project.write({"demo/a.h": '#include "b.h"', "demo/b.h": '#include "a.h"'})
    with pytest.raises(spv.Error, match=r"demo/a\.h: .*it includes itself"):
        project.write({"demo/k.comp": shader("", '#include "a.h"')}).build()


def test_comments_reach_the_compiler_as_they_are(project, compiler):
    macros = '#define NEVER /* two\nlines */ a[1] = 111;\n/* #include "absent.h"\n*/ a[0] = 222;'
    constants = constants_in(project.write({"demo/k.comp": shader(macros)}).modules()["k.spv"])
    assert 222 in constants and 111 not in constants


def test_a_define_stays_text(project, compiler):
    project.configure("""defines = { V = "(40 + 2) /* $(touch x) `y` \\" */" }""")
    assert 42 in constants_in(project.write({"demo/k.comp": filling("V")}).modules()["k.spv"])


STAGES = {
    "a.vert": ("", "Vertex"),
    "b.frag": ("", "Fragment"),
    "c.geom": ("layout(points) in; layout(points, max_vertices = 1) out;", "Geometry"),
    "d.tesc": ("layout(vertices = 3) out;", "TessellationControl"),
    "e.tese": ("layout(triangles) in;", "TessellationEvaluation"),
    "f.rgen": ("#extension GL_EXT_ray_tracing : require", "RayGenerationKHR"),
    "g.mesh": (
        "#extension GL_EXT_mesh_shader : require\n"
        "layout(triangles, max_vertices = 3, max_primitives = 1) out;",
        "MeshEXT",
    ),
    "h.frag.glsl": ("", "Fragment"),
    "i.glsl": ("#pragma shader_stage(fragment)", "Fragment"),
    "j.glsl": ("void place() { gl_Position = vec4(0); }", "Vertex"),
    "k.glsl": ("", "GLCompute"),
}


def test_every_stage_compiles(project):
    project.configure('target = "vulkan1.2"')
    project.write(
        {f"demo/{n}": f"#version 460\n{s[0]}\nvoid main() {{}}" for n, s in STAGES.items()}
    )
    models = [module.entry_points[0].operands[0] for module in project.modules().values()]
    assert [enum_name("ExecutionModel", m) for m in models] == [s[1] for s in STAGES.values()]


def test_without_a_compiler_the_error_says_how_to_get_one(project, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(spv.Error, match=r"needs glslc or glslang.*apt install glslc"):
        project.write({"demo/k.comp": filling(1)}).build()


def test_utf16_is_refused_by_name(project):
    with pytest.raises(spv.Error, match=r"demo/k\.glsl is not UTF-8"):
        project.write({"demo/k.glsl": filling(1).encode("utf-16")}).build()
