import os
import subprocess
import sys

import pytest

import spvbuild as spv
from spvbuild.cli import main
from tests.support import tools
from tests.support.projects import filling


def cli(*arguments):
    main(list(map(str, arguments)))


def test_build_writes_the_wheels_tree_and_prunes_it(project, tmp_path):
    project.write({"demo/a.comp": filling(1), "demo/b.comp": filling(2)})
    cli("build", project.root, "-o", tmp_path / "out")
    (project.root / "demo/b.comp").unlink()
    cli("build", project.root, "-o", tmp_path / "out")
    assert sorted(os.listdir(tmp_path / "out/demo/__spv__")) == ["a.json", "a.spv"]


def test_build_takes_a_loose_folder_or_file(project, tmp_path):
    (project.root / "pyproject.toml").unlink()
    project.write({"shaders/a.comp": filling(1), "shaders/more/b.comp": filling(2)})
    cli("build", project.root / "shaders", "-o", tmp_path / "all")
    cli("build", project.root / "shaders/a.comp", "-o", tmp_path / "one")
    assert (tmp_path / "all/more/b.spv").exists()
    assert sorted(os.listdir(tmp_path / "one")) == ["a.json", "a.spv"]


def test_build_never_overwrites_a_source(project):
    original = tools.glslc(filling(1))
    project.write({"demo/k.spv": original})
    with pytest.raises(SystemExit, match=r"would overwrite demo/k\.spv"):
        cli("build", project.root / "demo/k.spv", "-o", project.root / "demo")
    assert (project.root / "demo/k.spv").read_bytes() == original


def test_build_does_not_put_into_a_package_what_would_go_stale_there(project):
    with pytest.raises(SystemExit, match="would go stale"):
        cli("build", project.write({"demo/k.comp": filling(1)}).root, "-o", project.root)


def test_a_failed_build_writes_nothing(project, tmp_path):
    project.write({"demo/a.comp": filling(1), "demo/b.comp": filling("nothing")})
    with pytest.raises(SystemExit, match=r"demo/b\.comp:6"):
        cli("build", project.root, "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_opt_goes_between_binary_and_text(tmp_path):
    (tmp_path / "in.spv").write_bytes(tools.glslc(filling(1)))
    cli("opt", tmp_path / "in.spv", "-o", tmp_path / "same.spvasm", "--passes", "none")
    cli("opt", tmp_path / "same.spvasm", "-o", tmp_path / "out.spv", "--passes", "normalize")
    assert "Function\n" in (tmp_path / "same.spvasm").read_text()
    assert "Function\n" not in tools.spirv_dis((tmp_path / "out.spv").read_bytes())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["opt", "missing.spv", "-o", "out.spv"], "No such file.*missing.spv"),
        (["opt", "text.spv", "-o", "out.spv"], "text.spv: not SPIR-V"),
        (["opt", "text.spv", "-o", "out.spv", "--passes", "normalise"], "did you mean 'normalize'"),
        (["build", "missing"], "missing does not exist"),
        (["build", "empty"], "there is no kernel in"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text.spv").write_text("hello")
    (tmp_path / "empty").mkdir()
    with pytest.raises(SystemExit, match=f"^spvbuild: error: .*{message}"):
        main(arguments)
    assert not (tmp_path / "out.spv").exists()


def test_devices_marks_the_one_in_use(capfd):
    cli("devices")
    assert f"* 0  {spv.devices()[0].name}" in capfd.readouterr().out


def test_devices_without_a_driver_says_how_to_get_one():
    nothing = dict.fromkeys(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"], os.devnull)
    command = [sys.executable, "-m", "spvbuild", "devices"]
    done = subprocess.run(command, env=os.environ | nothing, capture_output=True, text=True)
    assert done.returncode == 1
    assert "mesa-vulkan-drivers" in done.stderr and "Traceback" not in done.stderr
