"""Shaders whose control flow nests past Mesa's limit of 80 are right, or rejected."""

import numpy as np
import pytest

import spvbuild as spv
from spvbuild import ir
from spvbuild.analysis.nesting import Nesting
from spvbuild.loader.pipeline_passes import RUNNER
from spvbuild.transform import if_conversion
from spvbuild_plugins.workarounds.mesa import nesting_limit
from tests.support import deep_programs, random_loops, tools
from tests.support.modules import after, kernel_from, opcodes, registry, remarks
from tests.support.projects import shader

PASSES = [*(found.name for found in registry().passes()), "workarounds"]
A = "#extension GL_EXT_control_flow_attributes : require\nlayout(binding = 0) buffer A { uint a[]; };"
N, SIZE = 90, 128
I = np.arange(SIZE)  # noqa: E741
UNTIL_OWN = np.minimum(I, N)


def repeated(text, count=N):
    return "".join(text.replace("#", str(n)) for n in range(count))


DEEP = {
    "if": (repeated("if (i != #) { a[i]++;") + "}" * N, UNTIL_OWN),
    "else if": (repeated("if (i == #) a[i] = #; else ") + f"a[i] = {N};", UNTIL_OWN),
    "return": (repeated("if (i == #) return; a[i]++;"), UNTIL_OWN),
    "continue": (
        "for (uint k = 0; k <= i % 2; k++) {" + repeated("if (i == #) continue; a[i]++;") + "}",
        UNTIL_OWN * (1 + I % 2),
    ),
    "break": ("do {" + repeated("if (i == #) break; a[i]++;") + "} while (false);", UNTIL_OWN),
    "break in a case": (
        "switch (i >> 8) { case 0:" + repeated("if (i == #) break; a[i]++;") + "}",
        UNTIL_OWN,
    ),
    "unrolled": (
        f"[[unroll]] for (uint k = 0; k < {N}; k++) {{ if (i == k) break; a[i]++; }}",
        UNTIL_OWN,
    ),
    "unrolled to a minimum": (
        f"int n = min(int(i), {N}); [[unroll]] for (int k = 0; k < n; k++) a[i]++;",
        UNTIL_OWN,
    ),
    "unrolled from a variable": (
        f"[[unroll]] for (uint k = i; k < {N}; k++) a[i]++;",
        N - UNTIL_OWN,
    ),
    "unrolled unasked": (
        repeated("if (i != #) { a[i]++;", 60)
        + "for (uint k = 60; k < 90; k++) { if (i == k) break; a[i]++; }"
        + "}" * 60,
        UNTIL_OWN,
    ),
}


def result_of(kernel):
    kernel[SIZE](a := np.zeros(SIZE, np.uint32))
    return a.tolist()


@pytest.mark.parametrize("name", DEEP)
def test_each_kind_of_nesting_is_right(name):
    code, expected = DEEP[name]
    assert result_of(kernel_from(tools.glslc(shader(code, A)), *PASSES)) == expected.tolist()


@pytest.mark.mesa
@pytest.mark.parametrize("name", ["return", "unrolled unasked"])
def test_mesa_is_wrong_without_the_pass(name, monkeypatch):
    monkeypatch.setattr("tests.support.modules.RUNNER", RUNNER._replace(passes=[]))
    code, expected = DEEP[name]
    assert result_of(kernel_from(tools.glslc(shader(code, A)))) != expected.tolist()


def test_an_overrun_after_many_returns_is_reported():
    code = repeated("if (i == # + 2) return;") + "a[i + a[0] + 7] = 1;"
    with pytest.raises(spv.OutOfBounds, match=r"a\[8\] is outside"):
        kernel_from(tools.glslc(shader(code, A, size=2)), *PASSES)[2](np.zeros(8, np.uint32))


def test_loops_that_nest_too_deeply_are_rejected():
    code = repeated("uint k# = 0; do {", 81) + "a[i]++;" + "} while (a[i] < i);" * 81
    with pytest.raises(spv.Error, match="its loops nest more than 71 deep"):
        nesting_limit.run(after(tools.glslc(shader(code, A)), "normalize"))


def test_shallow_code_and_inner_loops_are_left_as_they_are():
    inner = "[[unroll]] for (uint k = 0; k < 200; k++) a[i] += k;"
    inner += "for (uint y = 0; y < i; y++) for (uint x = 0; x < i; x++) a[i] += x;"
    unit = after(tools.glslc(shader("if (i > 9) return;" + inner, A)), "normalize")
    before = unit.edit.changes
    nesting_limit.run(unit)
    assert unit.edit.changes == before

    unit = after(tools.glslc(shader(repeated("if (i == #) return;") + inner, A)), "normalize")
    nesting_limit.run(unit)
    assert "flattened" in remarks(unit)
    assert " Unroll" in ir.disassemble(unit.module) and "DontUnroll" not in ir.disassemble(
        unit.module
    )


def test_flattening_takes_work_in_proportion_to_the_chain():
    short, long = (
        after(tools.glslc(shader(repeated("if (i == #) a[i] = #; else ", n) + ";", A)), "normalize")
        for n in (70, 280)
    )
    assert Nesting(long.module.functions[0]).branch_depth <= if_conversion.MAX_DEPTH
    assert long.edit.changes < 5 * short.edit.changes
    assert len(opcodes(long)) < 5 * len(opcodes(short))


def test_random_deep_shaders_give_what_python_gives(slow_seed):
    program = deep_programs.DeepProgram(slow_seed)
    found = program.rows()
    kernel_from(tools.glslc(program.shader), *PASSES)[len(found)](found.reshape(-1))
    assert (found == program.expected()).all()


@pytest.mark.parametrize("kept", [0, 3])
def test_flattening_keeps_the_meaning_of_any_kernel(seeds, kept, simulator, monkeypatch):
    monkeypatch.setattr(if_conversion, "MAX_KEPT_LEVEL", kept)
    for seed in seeds[::10]:
        spirv = tools.glslc(random_loops.kernel(seed))
        unit = after(spirv, "normalize")
        if_conversion.if_convert(unit.module.functions[0], unit.edit)
        expected, found = np.uint32([[0] * 64 + [*range(8)]] * 2)
        kernel_from(spirv)[64](expected)
        kernel_from(ir.write(unit.module))[64](found)
        assert found.tolist() == expected.tolist(), seed
