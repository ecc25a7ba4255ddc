"""Long constant tables reach the driver as a buffer."""

import gc

import numpy as np
import pytest

import spvbuild as spv
from spvbuild.runtime.launch.program import Program
from tests.support import tools
from tests.support.modules import kernel_from
from tests.support.projects import shader
from tests.support.python_kernels import FLOATS, INTEGERS, dtype_of, kernel_text, module_from

PASSES = ("normalize", "folding", "bounds", "workarounds")
OUT = "layout(binding = 0) buffer A { float a[]; };"


@pytest.fixture
def tables(monkeypatch):
    """The lengths of the constant buffers of the pipelines that are made."""
    found, make = [], Program.pipeline

    def watched(*arguments):
        compiled = make(*arguments)
        found[:] = [len(each.words) for each in compiled.buffers if each.is_constant]
        return compiled

    monkeypatch.setattr(Program, "pipeline", watched)
    return found


def look_up(values, folder, type):
    text = f"TABLE = np.frombuffer({values.tobytes()!r}, {values.dtype.str!r})\n"
    text += kernel_text(f"at: Array[i32], out: Array[{type}]", "out[i] = TABLE[at[i]]")
    return module_from(text, folder).k


@pytest.mark.parametrize("type", [*INTEGERS, *FLOATS, "bool"])
def test_a_python_table_of_any_type_keeps_its_values(tmp_path, tables, type):
    rng, dtype = np.random.default_rng(0), dtype_of(type)
    if dtype.kind in "iu":
        values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, 100, dtype)
    else:
        values = rng.normal(size=100).astype(dtype) if dtype.kind == "f" else rng.random(100) < 0.5
    at, out = rng.permutation(100).astype(np.int32), np.zeros(100, dtype)
    look_up(values, tmp_path, type)[100](at, out)
    assert out.tolist() == values[at].tolist()
    assert tables == [200 if dtype.itemsize == 8 else 100]


def test_every_schedule_reads_a_long_table_and_a_bad_index_raises(tmp_path, tables, device):
    values = np.arange(4000, dtype=np.float32) / 2
    at, launcher = np.arange(3999, 0, -7, np.int32), look_up(values, tmp_path, "f32")[572]
    for name in launcher.schedules(at, values[:572].copy()):
        launcher.using(name)(at, out := np.zeros(572, np.float32))
        assert out.tolist() == values[at].tolist() and tables == [4000]
    with pytest.raises(spv.OutOfBounds, match=r"TABLE\[4000\]"):
        launcher(at + 1, out)


def test_a_recording_keeps_the_table_of_a_kernel_that_is_gone(tmp_path):
    values = np.arange(100, dtype=np.float32)
    at, out = spv.to_device(np.int32([7, 99])), spv.zeros(2)
    with spv.record() as recording:
        look_up(values, tmp_path, "f32")[2](at, out)
    gc.collect()
    others = [spv.to_device(-values) for _ in range(20)]
    recording.run()
    assert out.numpy().tolist() == [7, 99] and len(others) == 20


@pytest.mark.parametrize("qualifier", ["const", ""])
def test_a_shaders_nested_table_is_read_in_parts_and_whole(tables, qualifier):
    values = np.arange(3 * 10 * 4).reshape(3, 10, 4)
    rows = ("{" + ", ".join("S(vec3({}, {}, {}), {})".format(*s) for s in r) + "}" for r in values)
    table = f"struct S {{ vec3 v; int n; }}; {qualifier} S T[3][10] = {{{', '.join(rows)}}};"
    code = "S s = T[i % 3][i % 10]; a[i] = s.v.z + 1000 * T[2][i % 7].v[i % 3] - T[i % 2][9].n;"
    source, a = shader(code, OUT + table), np.zeros(64, np.float32)
    kernel_from(tools.glslc(source), *PASSES)[64](a)
    i = np.arange(64)
    expected = values[i % 3, i % 10, 2] + 1000 * values[2, i % 7, i % 3] - values[i % 2, 9, 3]
    assert a.tolist() == expected.tolist() and tables == [values.size]


@pytest.mark.parametrize(
    ("length", "code", "first"), [(64, "", 0), (80, "T[uint(a[0])] = -1;", -1)]
)
def test_a_short_or_written_table_stays_in_the_module(tables, length, code, first):
    table = f"float T[] = {{{', '.join(map(str, range(length)))}}};"
    source = shader(f"{code} barrier(); a[i] = T[i];", OUT + table)
    kernel_from(tools.glslc(source), *PASSES)[64](a := np.zeros(64, np.float32))
    assert a.tolist() == [first, *range(1, 64)] and tables == []


@pytest.mark.vulkan
def test_a_table_stays_where_the_device_has_no_buffer_to_spare(tmp_path, tables, monkeypatch):
    device = spv.devices()[0]
    monkeypatch.setattr(
        device, "missing_requirements", lambda shader: ["one"] * (len(shader.entry.resources) > 3)
    )
    out = np.zeros(1, np.float32)
    look_up(np.arange(100, dtype=np.float32), tmp_path, "f32")[1](np.int32([42]), out)
    assert out == 42 and tables == []
