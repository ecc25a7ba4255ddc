"""Valid modules that are very deep or very long build, with work that grows as they do."""

import pytest

from spvbuild import ir, transform
from tests.support import tools
from tests.support.modules import after, kernel_from, registry, remarks
from tests.support.projects import shader

PASSES = [found.name for found in registry().passes()]
INPUTS = "layout(binding = 0) buffer A { uint a[]; }; layout(push_constant) uniform P { int s; };"


def repeated(text, count):
    return "".join(text.replace("#", str(n)).replace("@", str(n + 1)) for n in range(count))


def test_a_long_chain_of_tests_against_zero():
    chain = repeated("bool t# = s + @ > 0; c = c && t#;", 1200)
    spirv = tools.glslc(shader(f"bool c = s > 0; {chain} a[mix(1u, i, c)] = 1;", INPUTS))
    assert "write to a: proved at launch" in remarks(after(spirv, "normalize", "bounds"))


@pytest.mark.parametrize(
    "declaration",
    [
        "layout(binding = 0) buffer B { uint t[]DEEP; };",
        "layout(binding = 1) buffer B { uint t[]DEEP; };",
        "layout(constant_id = 0) const uint K = 1; shared uint t[2]DEEP[K];",
    ],
    ids=["a view", "a buffer", "shared"],
)
def test_an_array_of_a_thousand_axes(declaration):
    source = shader("t[a[0]] = t[1];", INPUTS + declaration.replace("DEEP", "[1]" * 1000))
    assert kernel_from(tools.glslc(source), *PASSES).spirv


def test_a_record_that_doubles_at_each_level_is_refused_at_launch():
    types = "struct S0 { uint v; };" + repeated("struct S@ { S# v, w; };", 16)
    source = shader(f"t{'.v' * 17} = 1;", types + "layout(binding = 0) buffer B { S16 t; };")
    (entry,) = kernel_from(tools.glslc(source), *PASSES)._loaded.build.entries
    assert "a type with more than 65536 members in all" in entry


NESTS = {
    "loops": lambda n: shader(
        repeated("for (int j# = 0; j# < s; j#++) {", n) + "a[0]++;" + "}" * n, INPUTS
    ),
    "calls": lambda n: shader(
        f"a[0] = f{n}(i);",
        INPUTS
        + "uint f0(uint x) { return x; }"
        + repeated("uint f@(uint x) { if (x == 3) return 1; return f#(x + 1) * 3; }", n),
    ),
}


@pytest.mark.parametrize("name", NESTS)
def test_a_nest_four_times_as_deep_takes_four_times_the_edits(name):
    shallow, deep = (after(tools.glslc(NESTS[name](n)), "normalize").edit.changes for n in (15, 60))
    assert deep < 4.5 * shallow


def test_branches_that_decide_each_other_take_no_round_apiece(monkeypatch):
    rounds, merge = [], transform.eliminate_common_subexpressions
    monkeypatch.setattr(
        transform, "eliminate_common_subexpressions", lambda *a: rounds.append(merge(*a))
    )
    chain = "if (c) { c = true; a[1] = i; } else { c = false; a[2] = i; }" * 100
    unit = after(tools.glslc(shader(f"bool c = true; {chain}")), "normalize", "folding")
    assert len(rounds) < 30 and "Branch" not in ir.disassemble(unit.module)
