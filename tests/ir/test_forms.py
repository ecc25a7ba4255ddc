"""The binary and text forms, against SPIRV-Tools."""

import contextlib
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spvbuild as spv
from spvbuild import ir
from spvbuild.ir.writer import write
from tests.support import tools
from tests.support.modules import compute_module

VARIED = """#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(constant_id = 1) const int N = 3;
layout(binding = 0) buffer B { mat3 m; double d; int64_t big; float16_t h; int8_t s; vec4 v[]; };
layout(binding = 1) uniform sampler2D t;
shared float tile[N * 2];
float root(float x) { return x < 0 ? -1e-42 : sqrt(x); }
void main() {
    switch (int(big)) { case -2: d = 1e300lf; break; case 5: big = -(1l << 40); default: h = 0.1hf; }
    s = int8_t(-3);
    tile[N] = subgroupAdd(root(m[1].y));
    v[0] = textureLodOffset(t, v[1].yx, 1.5, ivec2(1, -2)) * tile[0] + 1.0 / 0.0;
}
"""


@pytest.fixture(scope="module")
def varied():
    return tools.glslc(VARIED, "-g")


def canonical(spirv):
    """The module as SPIRV-Tools sees it, with ids renumbered and no debug information."""
    command = ["spirv-opt", "--strip-debug", "--compact-ids", "-", "-o", "-"]
    text = tools.spirv_dis(tools.run(*command, input=spirv), "--no-header")
    lines = [line.strip() for line in text.splitlines()]
    return len(lines), [
        " ".join(w for w in x.split() if w[0] != "%") for x in lines if "Decorate" not in x
    ]


def test_reading_and_writing_preserve_semantics(varied):
    assert canonical(ir.write(ir.read(varied))) == canonical(varied)


@pytest.mark.parametrize("flags", [[], ["--raw-id"], ["--no-indent", "--offsets"]])
def test_what_spirv_dis_writes_is_read(varied, flags):
    assert ir.write(ir.assemble(tools.spirv_dis(varied, *flags))) == ir.write(ir.read(varied))


def test_what_we_write_is_read_by_spirv_as(varied):
    module = ir.read(varied)
    assert ir.write(ir.read(tools.spirv_as(ir.disassemble(module)))) == ir.write(module)


def test_a_big_endian_module_is_read(varied):
    swapped = np.frombuffer(varied, np.uint32).byteswap().tobytes()
    assert ir.write(ir.read(swapped)) == ir.write(ir.read(varied))


@pytest.mark.parametrize("width", [16, 32, 64])
def test_every_kind_of_float_survives_text(width):
    dtype, info = np.dtype(f"u{width // 8}"), np.finfo(f"f{width // 8}")
    edges = np.array([0, -0.0, np.inf, -np.inf, np.nan, info.max, info.tiny, 0.1], info.dtype)
    random = np.random.default_rng(0).integers(0, 1 << width, 500, dtype)
    patterns = [*edges.view(dtype).tolist(), 1, 3, (1 << width) - 1, *random.tolist()]
    module = ir.assemble(compute_module("", f"%f = OpTypeFloat {width}"))
    edit = ir.Editor(module)
    edit.set_capability(ir.Capability.Float64), edit.set_capability(ir.Capability.Float16)
    for bits in patterns:
        edit.constant(edit.declare(ir.Op.TypeFloat, None, width), bits)
    spirv = ir.write(module)
    assert write(ir.assemble(tools.spirv_dis(spirv))) == spirv
    assert write(ir.read(tools.spirv_as(ir.disassemble(module)))) == spirv


def test_decoration_groups_become_decorations():
    group = "OpDecorate %group Restrict  %group = OpDecorationGroup  OpGroupDecorate %group %buffer"
    (buffer,) = ir.assemble(compute_module("", annotations=group)).variables()
    assert buffer.is_decorated(ir.Decoration.Restrict)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("OpStor %at0 %c1", "unknown instruction 'Stor'; did you mean 'Store'"),
        ("OpStore %at0 %absent", "%absent is not defined"),
        ("OpStore %at0", "OpStore lacks its IdRef"),
        ("OpStore %at0 %c1 Volatile 7", "unexpected '7'"),
        ("%c1 = OpLoad %u32 %at0", "%c1 is defined twice"),
        ("OpLoad %u32 %at0", "OpLoad needs a result"),
        ("%x = OpConstant %u32 4294967296", "4294967296 does not fit in 32 bits"),
        ("%x = OpLabel", "a block does not end"),
    ],
)
def test_a_mistake_in_text_has_its_line(line, message):
    text = compute_module(line)
    number = text[: text.rindex(line)].count("\n") + 1
    with pytest.raises(spv.Error, match=f"^k.spvasm:{number}: {message}"):
        ir.assemble(text, "k.spvasm")


def test_a_module_truncated_anywhere_is_rejected(varied):
    for size in range(0, len(varied), 37):
        with pytest.raises(spv.Error, match=r"^k\.spv: "):
            ir.verify(ir.read(varied[:size], "k.spv"), "k.spv")


@given(st.data())
def test_a_damaged_word_gives_a_module_or_our_error(varied, data):
    words = list(struct.unpack(f"<{len(varied) // 4}I", varied))
    for _ in range(20):
        damaged = words[:]
        damaged[data.draw(st.integers(0, len(words) - 1))] = data.draw(st.integers(0, 200))
        with contextlib.suppress(spv.Error):
            module = ir.read(struct.pack(f"<{len(words)}I", *damaged))
            ir.verify(module)
            assert write(ir.read(write(module))) == write(module)


def test_a_vendors_own_names_have_the_specifications_numbers():
    assert ir.Op.SubgroupShuffleINTEL == 5571 and ir.Capability.SubgroupShuffleINTEL == 5568
