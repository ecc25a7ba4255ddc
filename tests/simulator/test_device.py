import os
import pickle
import tracemalloc

import numpy as np
import pytest

import spvbuild as spv
from spvbuild.runtime.simulator.reports import UncheckedAccess
from tests.support import tools
from tests.support.projects import filling, shader

A = "layout(binding = 0) buffer A { uint a[]; };"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("a[i] = 1;", r"a\[9\] is outside its 9 elements"),
        ("a[0] = a[int(i) - 1];", r"a\[-1\] is outside its 9 elements"),
        ("atomicAdd(a[i * i], 1);", r"a\[9\] is outside its 9 elements"),
        ("s[i][i] = 1; a[0] = s[0][0];", r"s\[4\] is outside its 4 elements"),
        ("uint t[3]; t[i] = 1; a[0] = t[a[1]];", r"t\[3\] is outside its 3 elements"),
        ("a[0] = (gl_GlobalInvocationID * 2)[i];", "index 3 is outside 3 elements"),
    ],
)
def test_it_checks_every_access_itself(simulator, build, code, message):
    kernel = build(shader(code, A + "shared uint s[64][4];"), 'bounds = "off"')
    with pytest.raises(UncheckedAccess, match=message) as caught:
        kernel[64](np.zeros(9, "u4"))
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, spv.OutOfBounds) and error.line == 6 and code in str(error)


def test_it_catches_a_false_proof(simulator, build, monkeypatch):
    monkeypatch.setattr("spvbuild.runtime.launch.launch_values.Evaluator.holds", lambda *_: True)
    with pytest.raises(UncheckedAccess, match="stopped invocation 63"):
        build(shader("a[i] = 1;"))[64](np.zeros(63, "u4"))


@pytest.mark.parametrize(
    ("code", "declarations", "named"),
    [
        (
            "a[i] = clock2x32ARB().x;",
            "#extension GL_ARB_shader_clock : require\n",
            "OpReadClockKHR",
        ),
        (
            "s[i] = 1; a[i] = s[1];",
            "shared uint s[1 << 20];",
            "maxComputeSharedMemorySize of 4194304",
        ),
    ],
)
def test_an_unsupported_feature_is_named(simulator, build, code, declarations, named):
    with pytest.raises(spv.Error, match=f"cannot run on the simulator: it needs {named}"):
        build(shader(code, declarations + A))[64](np.zeros(64, "u4"))


def test_device_arrays_are_sliced_copied_and_cleared(simulator, build):
    expected = np.arange(60, dtype="u4").reshape(6, 10)
    array = spv.to_device(expected.astype(">u4"))
    array[::2, 1:4], expected[::2, 1:4] = array[3:, 7:], expected[3:, 7:].copy()
    build(filling("a[i] + 100"))[64](array.T[3])
    expected[:, 3] += 100
    np.testing.assert_array_equal(array.numpy(), expected)
    del array
    assert not spv.zeros(60, "u4").numpy().any()


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("length", "few"), [(1, 1 << 19), (4000, 1 << 12)])
def test_memory_does_not_grow_with_the_grid(simulator, build, length, few):
    simulator.sanitize = False
    code = f"uint t[{length}]; t[i % {length}] = 1; atomicAdd(a[0], t[(i + a[1]) % {length}]);"
    kernel, a = build(shader(code)), np.zeros(2, "u4")
    small, large = (peak_bytes(lambda n=n: kernel[n](a)) for n in (few, 16 * few))
    assert a[0] == 17 * few and large < 1.2 * small and large < 80 << 20


def test_many_branches_narrow_the_batch(simulator, build):
    simulator.sanitize = False
    code = "".join(f"if (i % 7 != {n % 7}) a[i] += i + {n};" for n in range(100))
    launcher, a = build(shader(code))[1 << 18], spv.zeros(1 << 18, "u4")
    assert peak_bytes(lambda: launcher(a)) < 50 << 20


def test_arrays_that_are_gone_hold_no_memory(simulator, build):
    simulator.sanitize, kernel = False, build(filling(1))

    def launch_on_new_arrays():
        for length in range(40):
            kernel[1](spv.empty((4 << 20) + length, "u4"))

    assert peak_bytes(launch_on_new_arrays) < 100 << 20


RUN = """
import sys, warnings, numpy as np, spvbuild as spv
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    a = spv.zeros(3, "u4")
    for _ in range(2): spv.load("demo", "k")[3](a)
print(a.device.name, a.numpy(), "vulkan" in sys.modules, *(warning.message for warning in caught))
"""


@pytest.mark.parametrize("lacking", ["loader", "driver"])
def test_without_vulkan_it_is_the_default_with_one_warning(project, lacking):
    project.write({"demo/k.comp": filling("a[i] + i")})
    if lacking == "loader":
        project.write({"vulkan.py": "raise OSError('Cannot find Vulkan SDK version')"})
    nowhere = dict.fromkeys(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"], str(project.root / "none"))
    output = tools.python(RUN, cwd=project.root, env=os.environ | nowhere | {"SPVBUILD_DEVICE": ""})
    assert output.startswith("simulator [0 2 4]") and output.count("apt install libvulkan1") == 1


def test_the_environment_picks_it_in_silence_and_without_vulkan(project):
    project.write({"demo/k.comp": filling("a[i] + i")})
    output = tools.python(RUN, cwd=project.root, env=os.environ | {"SPVBUILD_DEVICE": "Simulator"})
    assert output == "simulator [0 2 4] False"


def test_it_is_listed_last_and_not_loaded_for_a_launch_on_vulkan():
    assert spv.devices()[-1].name == "simulator" != spv.devices()[0].name
    code = (
        "import sys, spvbuild as spv; spv.zeros(1); print([m for m in sys.modules if 'simul' in m])"
    )
    assert tools.python(code, env=os.environ | {"SPVBUILD_DEVICE": ""}) == "[]"


def test_the_pytest_option_fails_a_racing_test(project):
    test = "import numpy as np, spvbuild as spv\ndef test(): spv.load('demo', 'k')[64](np.zeros(1, 'u4'))"
    project.write({"demo/k.comp": shader("a[0] = 1;"), "test_k.py": test})
    code = "import sys, pytest; pytest.main(sys.argv[1:])"
    options = ["-p", "spvbuild.runtime.simulator.pytest_plugin", "--spvbuild-sanitize"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    output = tools.python(code, *options, cwd=project.root, env=environment)
    assert "a race on a[0]" in output and "1 failed" in output
