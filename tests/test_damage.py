"""Invalid manifests, killed builds and full disks."""

import errno
import io
import json
import os
import subprocess
import sys
import time
import zlib

import pytest

import spvbuild as spv
from spvbuild.artifact.encoding import FORMAT
from tests.support.projects import filling, wheel_contents
from tests.support.python_kernels import HEADER, kernel_text

SOURCES = {f"demo/k{n}.comp": filling(n) for n in range(6)}
SOURCES["demo/kernels.py"] = HEADER + kernel_text("a: Array[i32]", "a[i] = 1")


def places_in(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from places_in(holder[key])


def with_checksum(content):
    text = json.dumps(content, separators=(",", ":"))
    return f'{{"format":{FORMAT},"checksum":{zlib.crc32(text.encode())},"content":{text}}}'


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(
            ("path", path)
            for path in ("../secret", "/etc/hostname", "a\\..\\..\\secret", "C:secret", "")
        ),
        ("variant", "/../../../secret"),
        ("dtype", "O8"),
        ("condition", ["__import__", "os"]),
        ("versions", []),
        ("stride", "4"),
        ("names", [1]),
        ("suffix", "/../../../secret"),
        ("place", [3]),
        ("pushed", [[2, 0]]),
        ("schedules", []),
    ],
)
def test_a_manifest_with_a_bad_path_type_or_condition_is_damaged(
    project, monkeypatch, field, value
):
    files = project.write({"demo/k.comp": filling(1)}).build()
    content = json.loads(files["demo/__spv__/k.json"])["content"]
    monkeypatch.syspath_prepend(project.root)
    project.write(files).write({"demo/__spv__/k.json": with_checksum(content)})
    assert spv.load("demo", "k").spirv
    holder = next(holder for holder, key in places_in(content) if key == field)
    holder[field] = value
    project.write({"demo/__spv__/k.json": with_checksum(content)})
    with pytest.raises(spv.Error, match="the manifest of demo/k is damaged"):
        _ = spv.load("demo", "k").spirv


def test_after_a_kill_at_any_point_the_next_build_is_right(project, tmp_path, monkeypatch):
    start = time.monotonic()
    expected = wheel_contents(project.write(SOURCES).hook("build_wheel", tmp_path / "whole"))
    duration, output = time.monotonic() - start, tmp_path / "killed"
    monkeypatch.setenv("SPVBUILD_CACHE", str(tmp_path / "another cache"))
    code = "import sys; sys.path.pop(0); import spvbuild.backend as b; b.build_wheel(sys.argv[1])"
    for share in (0.45, 0.6, 0.7, 0.55, 0.8):
        build = subprocess.Popen(
            [sys.executable, "-c", code, output], cwd=project.root, stdout=subprocess.DEVNULL
        )
        time.sleep(share * duration)
        build.kill()
        build.wait()
        assert all(wheel_contents(wheel) == expected for wheel in output.glob("*.whl"))
    assert wheel_contents(project.hook("build_wheel", tmp_path / "next")) == expected


@pytest.mark.parametrize("writes", [0, 3, 7, 9, 12])
def test_after_a_full_disk_the_next_build_is_right(project, tmp_path, monkeypatch, writes):
    expected = project.write(SOURCES).build()
    monkeypatch.setenv("SPVBUILD_CACHE", str(tmp_path / "another cache"))
    real_open, left = io.open, iter(range(writes))

    def open_on_a_full_disk(path, mode="r", *args, **kwargs):
        file = real_open(path, mode, *args, **kwargs)
        if "w" in mode and not isinstance(path, int) and next(left, None) is None:
            file.write(b"half" if "b" in mode else "half")
            file.close()
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return file

    with monkeypatch.context() as patch:
        patch.setattr(io, "open", open_on_a_full_disk)
        try:
            assert project.build() == expected
        except (OSError, spv.Error) as error:
            assert os.strerror(errno.ENOSPC) in str(error)
    assert project.build() == expected
