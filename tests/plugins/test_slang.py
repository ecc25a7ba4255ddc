"""With slangpy's compiler. tests/packaging/matrix.py runs these again with slangc."""

import codecs
import inspect
import shutil
import sys

import numpy as np
import pytest

import spvbuild as spv
from spvbuild.builder.discovery import build_requirements
from tests.support.projects import constants_in, python_kernel, wheel_contents

KERNELS = """\
import maths.small_things;
StructuredBuffer<float> x;
RWStructuredBuffer<float> y;

[shader("compute")]
[numthreads(64, 1, 1)]
void saxpy(uint3 id : SV_DispatchThreadID, uniform float a, uniform uint n) {
    if (id.x < n) y[id.x] += a * twice(x[id.x]);
}

[numthreads(1, 1, 1)]
void fill(uint3 id : SV_DispatchThreadID, uniform RWStructuredBuffer<int> z) { z[id.x] = VALUE; }
"""
FILES = {
    "demo/my k.slang": KERNELS,
    "demo/maths/small-things.slang": '// déjà vu\n#include "../../factor.h"\n'
    "public float twice(float v) { return FACTOR * v; }\n",
    "factor.h": "#define FACTOR 2\n",
}
SPARE = """\
RWStructuredBuffer<float> spare;
RWStructuredBuffer<float> a;
uniform float value;
[numthreads(1, 1, 1)] void main() { a[0] = value; }
"""


@pytest.fixture
def slang(project):
    return project.configure("defines = { VALUE = 77 }").write(FILES)


def test_each_entry_point_runs_by_its_own_names(slang, monkeypatch):
    monkeypatch.syspath_prepend(slang.root)
    monkeypatch.delitem(sys.modules, "demo", raising=False)
    saxpy, fill = (spv.load("demo", "my k", entry=name) for name in ("saxpy", "fill"))
    assert list(inspect.signature(saxpy[3]).parameters) == ["x", "y", "a", "n"]
    x, y, z = np.arange(3, dtype=np.float32), np.ones(3, np.float32), np.zeros(2, np.int32)
    saxpy[3](x, y, 2.0, 3)
    fill[1](z=z)
    assert (y.tolist(), z.tolist()) == ([1, 5, 9], [77, 0])
    with pytest.raises(spv.OutOfBounds, match=r"(?s)x\[2\] is outside.*demo/my k\.slang:8"):
        saxpy[3](x[:2], y, 2.0, 3)


def test_an_unused_resource_and_a_loose_uniform_are_parameters(build):
    kernel, a = build(SPARE, 'target = "vulkan1.3"', name="my-k.v2.slang"), np.zeros(1, np.float32)
    kernel[1](spare=a.copy(), a=a, value=2.5)
    assert a[0] == 2.5


def test_registers_of_different_letters_are_different_resources(build):
    kernel = build(
        "StructuredBuffer<int> x : register(t0);\nRWStructuredBuffer<int> y : register(u0);\n"
        "RWTexture2D<float> z : register(u1);\n"
        "[numthreads(1, 1, 1)] void main() { y[0] = x[0] + 1; z[int2(0)] = 2; }",
        name="k.slang",
    )
    kernel[1](np.int32([4]), y := np.int32([0]), z := np.float32([[0]]))
    assert (y[0], z[0, 0]) == (5, 2)


def test_what_an_import_includes_is_followed(slang):
    assert list(slang.modules()) == ["my k.spv"]
    module = slang.write({"factor.h": "#define FACTOR 3\n"}).modules()["my k.spv"]
    assert np.float32(3).view(np.uint32) in constants_in(module)


def test_the_bytes_do_not_depend_on_the_folder_or_the_editor(slang, tmp_path, monkeypatch):
    clean = slang.build()
    slang.root = shutil.copytree(slang.root, tmp_path / "un autre dossier é")
    monkeypatch.setenv("SPVBUILD_CACHE", str(tmp_path / "cold"))
    saved = {name: codecs.BOM_UTF8 + t.replace("\n", "\r\n").encode() for name, t in FILES.items()}
    assert slang.write(saved).build() == clean


def test_an_error_names_the_users_line(slang):
    slang.write({"demo/a.slang": SPARE, "demo/my k.slang": KERNELS.replace("< n)", "< oops)")})
    with pytest.raises(spv.Error, match=r"(?s)^demo/my k\.slang does not compile.*oops") as caught:
        slang.build()
    assert "demo/my k.slang:8" in str(caught.value) and str(slang.root) not in str(caught.value)


def test_only_a_project_that_needs_slangpy_asks_for_it(project, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    project.write({"demo/m.py": python_kernel(1), "demo/header.slang": "", "docs/k.slang": SPARE})
    assert build_requirements(project.root) == []
    assert build_requirements(project.write({"demo/k.slang": SPARE}).root) == ["slangpy>=0.43"]
    wheel = project.hook("build_editable", tmp_path / "dist")
    metadata = wheel_contents(wheel)["demo-1.0.dist-info/METADATA"]
    assert b"\nRequires-Dist: slangpy>=0.43\n" in metadata
    (tmp_path / "slangc").touch(0o755)
    assert build_requirements(project.root) == []


def test_without_a_compiler_the_error_says_how_to_get_one(slang, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "slangpy", None)
    with pytest.raises(spv.Error, match=r"needs slangc.*pip install slangpy"):
        slang.build()


def test_an_order_that_the_compiler_would_ignore_is_refused(build):
    with pytest.raises(spv.Error, match=r"k\.slang:1: Slang ignores `row_major` on the array m;"):
        build("cbuffer C { row_major float2x2 m[2]; };\n" + SPARE, name="k.slang")


def test_an_unused_byte_address_buffer_is_refused_with_a_way_out(build):
    with pytest.raises(spv.Error, match=r"k\.slang declares a ByteAddressBuffer that it never"):
        build("RWByteAddressBuffer bytes;\n" + SPARE, name="k.slang")
