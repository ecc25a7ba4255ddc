import numpy as np
import pytest

import spvbuild as spv
from spvbuild import ir
from spvbuild.ir.types import bits_of
from tests.support import tools
from tests.support.modules import after, body, compute_module, kernel_from, opcodes, remarks
from tests.support.projects import shader

BUFFER = "layout(binding = 0) buffer A { uint a[]; };"


def normalized(code, declarations=BUFFER, *flags):
    return after(tools.glslc(shader(code, declarations), *flags), "normalize")


def first_bit(x):
    return next((k for k in range(8) if x >> k & 1), 99)


HELPERS = {
    "early return": (
        "uint f(uint x) { if (x < 3) return 7; if (x > 9) return 8; return x; }",
        lambda x: 7 if x < 3 else 8 if x > 9 else x,
    ),
    "return in a loop": (
        "uint f(uint x) { for (uint k = 0; k < 8; k++) if ((x >> k & 1) == 1) return k; return 99; }",
        first_bit,
    ),
    "return in a switch in two loops": (
        """uint f(uint x) {
            for (uint j = 0; j < 2; j++) for (uint k = 0; k < 4; k++)
                switch (x >> (4 * j + k) & 1) { case 1: return 4 * j + k; default: break; }
            return 99;
        }""",
        first_bit,
    ),
    "calls in a loop's condition and step": (
        """bool more(uint k, uint x) { if (k == 8) return false; return (x >> k & 1) == 0; }
        uint next(uint k) { if (k > 50) return 0; else return k + 1; }
        uint f(uint x) { uint k = 0; for (; more(k, x); k = next(k)) {} return k == 8 ? 99 : k; }""",
        first_bit,
    ),
    "out parameters and private globals": (
        """uint total = 5;
        void add(inout uvec2 v, uint x) { v.y += x; total++; }
        uint f(uint x) { uvec2 v = uvec2(1, 2); add(v, x); add(v, x); return v.x + v.y + total; }""",
        lambda x: 10 + 2 * x,
    ),
    "do while false": (
        "uint f(uint x) { do { if (x == 4) break; if (x == 5) continue; x += 9; } while (false); return x; }",
        lambda x: x if x in (4, 5) else x + 9,
    ),
    "swap in a loop": (
        "uint f(uint x) { uint p = 1, q = 2; while (x-- > 0) { uint t = p; p = q; q = t; } return p; }",
        lambda x: 1 + x % 2,
    ),
}


@pytest.mark.parametrize("name", HELPERS)
def test_calls_and_variables_go_and_results_stay(name):
    helper, expected = HELPERS[name]
    spirv = tools.glslc(shader("a[i] = f(i);", f"{BUFFER}\n{helper}"))
    unit = after(spirv, "normalize")
    assert len(unit.module.functions) == 1 and "Variable" not in opcodes(unit)
    for passes in ([], ["normalize"]):
        a = np.zeros(64, np.uint32)
        kernel_from(spirv, *passes)[64](a)
        assert a.tolist() == [expected(x) for x in range(64)]


def test_a_value_that_a_return_skips_still_reaches_its_use():
    callee = """
        %f = OpFunction %u32 None %takes_u32
        %x = OpFunctionParameter %u32
        %start = OpLabel                  OpBranch %head
        %head = OpLabel
        %k = OpPhi %u32 %c0 %start %next %latch
        %found = OpIEqual %bool %k %x
        OpLoopMerge %done %latch None     OpBranchConditional %found %early %latch
        %early = OpLabel                  OpReturnValue %c9
        %latch = OpLabel
        %next = OpIAdd %u32 %k %c1
        %place = OpAccessChain %to_u32 %buffer %c0 %next
        %again = OpULessThan %bool %next %c3
        OpBranchConditional %again %head %done
        %done = OpLabel
        OpStore %place %next              OpReturnValue %next
        OpFunctionEnd
    """
    call = "%in = OpLoad %u32 %at0  %out = OpFunctionCall %u32 %f %in  OpStore %at1 %out"
    text = compute_module(call, "%takes_u32 = OpTypeFunction %u32 %u32") + callee
    kernel = kernel_from(text, "normalize")
    for given, expected in [(1, [1, 9, 0, 0]), (7, [7, 3, 0, 3])]:
        a = np.array([given, 0, 0, 0], np.uint32)
        kernel[1](a)
        assert a.tolist() == expected


def test_equal_pure_values_are_merged_but_buffer_loads_are_not():
    unit = normalized(
        """a[0] = a[9] + n * gl_GlobalInvocationID.x + a.length();
           a[1] = a[9] + gl_GlobalInvocationID.x * n + a.length();""",
        BUFFER + "layout(push_constant) uniform P { uint n; };",
    )
    found = opcodes(unit)
    assert (found.count("IMul"), found.count("ArrayLength"), found.count("Load")) == (1, 1, 4)


def test_dead_code_and_branches_go_but_effects_stay():
    unit = normalized(
        """bool never = false; uint unused = a[1] * 3; uint table[99]; table[i] = 1;
           if (never) a[2] = 2; while (never) a[3]++;
           uint pick = 2; switch (pick) { case 1: a[4] = 4; break; case 2: atomicAdd(a[5], 1); }
           uint ignored = v;""",
        BUFFER + "layout(binding = 1) volatile buffer V { uint v; };",
    )
    assert opcodes(unit) == ["AccessChain", "AtomicIAdd", "AccessChain", "Load", "Return"]


def test_an_array_with_a_computed_or_wrong_index_stays_in_memory():
    assert "Variable" in opcodes(normalized("uint t[2] = {1, 2}; a[0] = t[i];"))
    assert "Variable" in opcodes(normalized("uint t[2] = {1, 2}; int k = 5; a[0] = t[k];"))
    assert "Variable" not in opcodes(normalized("uint t[2] = {1, 2}; int k = 1; a[0] = t[k];"))


def test_names_lines_decorations_and_the_interface_survive():
    unit = normalized(
        "precise float product = f[0] * f[1];\nf[2] = product;",
        "layout(binding = 0) buffer F { float f[]; }; layout(binding = 3) buffer U { int u; } idle;"
        "layout(constant_id = 4) const int UNUSED = 1;",
        "-g",
    )
    (product,) = [i for i in body(unit) if i.op == ir.Op.FMul]
    assert (product.name, product.line.number) == ("product", 6)
    assert product.is_decorated(ir.Decoration.NoContraction)
    assert {"idle", "UNUSED"} <= {found.name for found in unit.module.globals}


@pytest.mark.parametrize("flag", ["-g", "-gVS"])
def test_source_text_and_absolute_paths_are_dropped(tmp_path, flag):
    (tmp_path / "k.comp").write_text(shader("a[0] = 1; // secret"))
    tools.run("glslangValidator", "-V", flag, tmp_path / "k.comp", "-o", tmp_path / "k.spv")
    original = (tmp_path / "k.spv").read_bytes()
    unit = after(original, "normalize")
    assert b"secret" in original and b"secret" not in ir.write(unit.module)
    assert bytes(tmp_path) not in ir.write(unit.module)
    assert "k.comp:6" in {str(i.line) for i in body(unit)}


def test_a_discard_cannot_be_inlined_into_a_continue_construct():
    source = """#version 450
        layout(location = 0) out float c;
        void check() { if (c > 3) discard; }
        void main() { for (c = 0; c < 9; check()) c += 1; check(); }"""
    unit = after(tools.glslc(source, stage="frag"), "normalize")
    assert opcodes(unit).count("FunctionCall") == 1 and "ends the invocation" in remarks(unit)


def test_a_long_and_deep_kernel_meets_no_recursion_limit():
    chain = "".join(f"uint f{n}(uint x) {{ return f{n - 1}(x) + 1; }}\n" for n in range(1, 1200))
    code = "if (i > 3) { i = i * 3 + 1;" * 300 + "}" * 300 + "if (i == 7) i++;" * 1500
    unit = normalized(
        f"{code} a[0] = f1199(i);", f"{BUFFER} uint f0(uint x) {{ return x; }} {chain}"
    )
    assert len(unit.module.functions) == 1


def test_inlining_that_would_explode_is_rejected_at_once():
    doubling = "".join(f"void f{n}() {{ f{n - 1}(); f{n - 1}(); }}" for n in range(1, 40))
    with pytest.raises(spv.Error, match="past the limit of 2000000 instructions"):
        normalized("f39();", f"{BUFFER} void f0() {{ a[0]++; }} {doubling}")


def test_an_index_that_turns_out_negative_is_not_written_as_a_signed_constant():
    unit = normalized("int k = -1; if (i == 99) a[k] = 1;")
    (store,) = [each for each in body(unit) if each.op == ir.Op.Store]
    index = store.operands[0].operands[-1]
    assert index.type is unit.edit.int_type(signed=False)
    assert bits_of(index) == 0xFFFFFFFF
