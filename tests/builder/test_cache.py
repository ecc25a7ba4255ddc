import os
import shutil

import pytest

import spvbuild as spv
from spvbuild import cache
from spvbuild.artifact.encoding import decode, encode
from spvbuild.artifact.manifest import Manifest
from tests.support.projects import constants_in, shader


@pytest.fixture
def compiler(project, tmp_path, monkeypatch):
    """A glslc that logs its runs: `compiler()` gives how many there were since last asked."""
    log, wrapper = tmp_path / "log", tmp_path / "bin" / "glslc"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\necho "$1" >> "{log}"\nexec "{shutil.which("glslc")}" "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}")
    project.write(
        {"demo/k.comp": shader("a[0] = N;", '#include "one.h"'), "demo/two.h": "#define N 11"}
    )
    project.write({"demo/one.h": '#include "two.h"\nlayout(binding = 0) buffer A { uint a[]; };'})
    project.build()

    def runs():
        count = log.read_text().split().count("-c")
        log.write_text("")
        return count

    assert runs() == 1
    runs.path = wrapper
    return runs


def test_file_times_decide_nothing(project, compiler):
    for path in project.root.rglob("*"):
        os.utime(path, (1, 1))
    project.build()
    assert compiler() == 0
    project.write({"demo/two.h": "#define N 22"})
    os.utime(project.root / "demo/two.h", (1, 1))
    assert 22 in constants_in(project.modules()["k.spv"])


def test_a_new_header_that_shadows_another_is_seen(project, compiler):
    (project.root / "demo/two.h").rename(project.root / "two.h")
    assert 11 in constants_in(project.configure('include-dirs = ["."]').modules()["k.spv"])
    project.write({"demo/two.h": "#define N 33"})
    assert 33 in constants_in(project.modules()["k.spv"])


def test_a_changed_define_compiler_or_plugin_rebuilds(project, compiler):
    project.configure("defines = { X = 1 }").build()
    assert compiler() == 1
    compiler.path.write_text(compiler.path.read_text() + "# patched\n")
    project.build()
    assert compiler() == 1
    project.configure('plugins = ["p.py"]').write({"p.py": "A = 1"}).build()
    project.write({"p.py": "A = 2"}).build()
    assert compiler() == 2


def test_a_module_that_the_compiler_cut_short_is_not_kept(project, compiler):
    whole = compiler.path.read_text()
    compiler.path.write_text(whole.replace("exec ", "") + "truncate -c -s 0 spvbuild*.spv\n")
    with pytest.raises(spv.Error, match=r"demo/k\.comp: the compiler did not finish.*full"):
        project.build()
    compiler.path.write_text(whole)
    assert 11 in constants_in(project.modules()["k.spv"])


def test_many_shaders_take_one_compiler_run(project, compiler):
    project.write({f"demo/{n}/k.comp": shader(f"a[0] = {n};") for n in range(12)})
    assert len(project.modules()) == 13 and compiler() == 1


@pytest.mark.parametrize("damage", [lambda d: b"", lambda d: d[:-4], lambda d: d[:-1] + b"x"])
def test_a_damaged_entry_is_built_again(project, compiler, tmp_path, damage):
    before = project.build()
    for entry in (tmp_path / "cache").glob("*/*"):
        entry.write_bytes(damage(entry.read_bytes()))
    assert project.build() == before and compiler() == 1


@pytest.mark.parametrize("content", [b"", b"{}\n3\n", b"{}\n[[1]]\n", b"{}\n[]\nA"])
def test_an_entry_of_another_form_is_built_again(project, compiler, tmp_path, content):
    before = project.build()
    for entry in (tmp_path / "cache").glob("*/*"):
        cache.Cache().write(entry.name, content)
    assert project.build() == before and compiler() == 1


def test_the_entries_unused_for_longest_are_dropped(project, compiler, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_SHARDS", 1)
    monkeypatch.setenv("SPVBUILD_CACHE", str(tmp_path / "small"))

    def compiles(number):
        project.write({"demo/two.h": f"#define N {number}"}).build()
        return compiler()

    assert compiles(20)
    (entry,) = (tmp_path / "small").glob("*/*")
    entry.with_name("notes.txt").write_text("not ours" * 1000)
    (draft := entry.with_name(".spvbuild-00ff")).write_text("a killed build left this" * 1000)
    os.utime(draft, (1, 1))
    monkeypatch.setattr(cache, "MAX_BYTES", entry.stat().st_size * 5 // 2)
    assert [compiles(number) for number in (21, 22, 20, 23, 20, 21)] == [1, 1, 0, 1, 0, 1]
    assert len(os.listdir(entry.parent)) == 4 and entry.with_name("notes.txt").exists()


def test_a_manifest_from_the_cache_is_what_its_types_encode_to(project, compiler):
    (data,) = [data for name, data in project.build().items() if name.endswith(".json")]
    assert compiler() == 0 and encode(decode(data, Manifest, "k.json")) == data


def test_a_cache_that_cannot_be_written_is_done_without(project, compiler, monkeypatch):
    monkeypatch.setenv("SPVBUILD_CACHE", str(project.root / "pyproject.toml" / "cache"))
    assert list(project.modules()) == ["k.spv"]
