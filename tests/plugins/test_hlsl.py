import codecs
import inspect

import numpy as np
import pytest

import spvbuild as spv
from spvbuild.ir import Decoration
from spvbuild.ir.grammar import enum_name

SAXPY = """\
StructuredBuffer<float> x : register(t0);
RWStructuredBuffer<float> y : register(u0);
cbuffer Scalars : register(b0) { float a; uint n; };
struct Pushed { float b; };
[[vk::push_constant]] Pushed pushed;

[numthreads(64, 1, 1)]
void CSMain(uint3 id : SV_DispatchThreadID) {
    if (id.x < n) y[id.x] += a * x[id.x] + pushed.b;
}
"""
TWO_KERNELS = """\
RWStructuredBuffer<int> first;
RWStructuredBuffer<int> second;
int magnitude(int value) { return abs(value); }
[numthreads(1, 1, 1)] void fill(uint3 id : SV_DispatchThreadID) { second[id.x] = 7; }
[numthreads(2, 1, 1)] void copy(uint3 id : SV_DispatchThreadID) { second[id.x] = magnitude(first[id.x]); }
#ifdef NEVER
[numthreads(1, 1, 1)] void absent() { second[0] = 0; }
#endif
"""


def bindings(module):
    bound = [v for v in module.variables() if v.name and v.is_decorated(Decoration.Binding)]
    return {v.name: v.decoration(Decoration.Binding)[0] for v in bound}


def test_registers_of_different_letters_are_different_resources(build):
    saxpy = build(SAXPY, name="k.hlsl")
    assert list(inspect.signature(saxpy[3]).parameters) == ["x", "y", "Scalars", "b"]
    x, y = np.arange(3, dtype=np.float32), np.ones(3, np.float32)
    saxpy[3](x, y, {"a": 2.0, "n": 3}, 0.5)
    assert y.tolist() == [1.5, 3.5, 5.5]
    with pytest.raises(spv.OutOfBounds, match=r"(?s)x\[2\] is outside.*k\.hlsl:9"):
        saxpy[3](x[:2], y, {"a": 2.0, "n": 3}, 0.5)


@pytest.mark.parametrize(
    "block", ["struct { float b; } p;", "struct P\n{ float b; } p;", "ConstantBuffer<Q> p;"]
)
def test_push_constants_may_be_declared_as_for_dxc(build, block):
    source = (
        f"struct Q {{ float b; }};\n[[vk::push_constant]]\n{block}\nRWStructuredBuffer<float> y;"
    )
    kernel = build(source + "[numthreads(1, 1, 1)] void main() { y[0] = p.b; }", name="k.hlsl")
    kernel[1](y := np.zeros(1, np.float32), b=2.5)
    assert y[0] == 2.5


def test_stated_bindings_stay(project):
    apart = SAXPY.replace("t0", "t5").replace("u0", "u3")
    pinned = SAXPY.replace("RWStr", f"[[vk::binding(0)]] /* {'long ' * 20_000} */ RWStr")
    project.configure('bounds = "zero"').write({"demo/a.hlsl": apart, "demo/b.hlsl": pinned})
    found = list(map(bindings, project.modules().values()))
    assert found == [{"x": 5, "y": 3}, {"y": 0, "x": 1}]


def test_each_entry_point_of_a_file_runs(build):
    a, b = np.array([-3, 4], np.int32), np.zeros(2, np.int32)
    build(TWO_KERNELS, name="k.hlsl", entry="copy")[2](a, b)
    assert b.tolist() == [3, 4]
    build(TWO_KERNELS, name="k.hlsl", entry="fill")[1](second=b)
    assert b.tolist() == [7, 4]
    with pytest.raises(spv.Error, match="no entry point 'absent'"):
        build(TWO_KERNELS, name="k.hlsl", entry="absent")[1]


def test_headers_stages_and_files_saved_on_windows(project):
    files = {
        "demo/k.hlsl": SAXPY.replace("a * x[id.x]", "a * twice(x[id.x])").replace(
            "struct", '#include "aide é.hlsl"\nstruct'
        ),
        "demo/aide é.hlsl": "// déjà vu: void main() {}\nfloat twice(float v) { return 2 * v; }\n",
        "demo/paint.hlsl": "float4 main() : SV_Target { return 1; }",
        "demo/place.hlsl": '[shader("vertex")] float4 place() : SV_Position { return 0; }',
    }
    clean, modules = project.write(files).build(), project.modules()
    stages = {
        n: enum_name("ExecutionModel", m.entry_points[0].operands[0]) for n, m in modules.items()
    }
    assert stages == {"k.spv": "GLCompute", "paint.spv": "Fragment", "place.spv": "Vertex"}
    saved = {name: codecs.BOM_UTF8 + t.replace("\n", "\r\n").encode() for name, t in files.items()}
    assert project.configure("defines = { NOT_CACHED = 1 }").write(saved).build() == clean


def test_an_error_quotes_the_users_line(project):
    with pytest.raises(spv.Error, match=r"(?s)demo/k\.hlsl:9.*'oops'.*if \(id\.x < oops\)"):
        project.write({"demo/k.hlsl": SAXPY.replace("< n)", "< oops)")}).build()
