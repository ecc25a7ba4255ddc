import functools
import operator

import numpy as np
import pytest

import spvbuild as spv
from spvbuild import ir
from spvbuild.ir.writer import write
from tests.support.modules import compute_module, kernel_from
from tests.support.projects import shader

KINDS = "basic vote arithmetic ballot shuffle shuffle_relative clustered quad"
EXTENSIONS = "".join(
    f"#extension GL_KHR_shader_subgroup_{kind} : require\n" for kind in KINDS.split()
)
SIZE = 72


def ballot(x):
    return sum(1 << lane for lane in x if x[lane] > 0)


def fold(combine, x, *start):
    return functools.reduce(combine, x.values(), *start)


def before(x, end):
    return {lane: x[lane] for lane in x if lane < end}


# From the values of a subgroup's active lanes, and a lane's own number.
CASES = {
    "gl_SubgroupInvocationID": lambda x, me: me,
    "subgroupAdd(x)": lambda x, me: sum(x.values()),
    "subgroupInclusiveAdd(float(x))": lambda x, me: sum(before(x, me + 1).values()),
    "subgroupExclusiveAdd(ivec2(x, -x)).y": lambda x, me: -sum(before(x, me).values()),
    "subgroupExclusiveMin(x)": lambda x, me: fold(min, before(x, me), 2**31 - 1),
    "subgroupMax(float(x))": lambda x, me: fold(max, x),
    "subgroupMin(uint(x)) % 100": lambda x, me: min(v % 2**32 for v in x.values()) % 100,
    "subgroupMul(x < 0 ? -1 : 1)": lambda x, me: (-1) ** sum(v < 0 for v in x.values()),
    "subgroupExclusiveAnd(x)": lambda x, me: fold(operator.and_, before(x, me), -1),
    "subgroupXor(x > 0)": lambda x, me: ballot(x).bit_count() % 2,
    "subgroupClusteredAdd(x, 4)": lambda x, me: sum(x[n] for n in x if n // 4 == me // 4),
    "subgroupElect()": lambda x, me: me == min(x),
    "subgroupAll(x > -45)": lambda x, me: fold(min, x) > -45,
    "subgroupAny(x > 45)": lambda x, me: fold(max, x) > 45,
    "subgroupAllEqual(x > -45)": lambda x, me: len({v > -45 for v in x.values()}) == 1,
    "subgroupBroadcastFirst(x)": lambda x, me: x[min(x)],
    "subgroupBroadcast(x, 2)": lambda x, me: x[2],
    "subgroupShuffleXor(x, 2)": lambda x, me: x[me ^ 2],
    "subgroupQuadSwapVertical(x)": lambda x, me: x[me ^ 2],
    "subgroupQuadBroadcast(x, 2)": lambda x, me: x[me // 4 * 4 + 2],
    "mix(subgroupShuffleUp(x, 2), 0, gl_SubgroupInvocationID % 8 < 2)": lambda x, me: (
        x[me - 2] if me % 8 > 1 else 0
    ),
    "b.x % 999 + b.y % 999": lambda x, me: ballot(x) % 2**32 % 999 + (ballot(x) >> 32) % 999,
    "subgroupBallotBitCount(b)": lambda x, me: ballot(x).bit_count(),
    "subgroupBallotExclusiveBitCount(b)": lambda x, me: ballot(before(x, me)).bit_count(),
    "subgroupBallotBitCount(b & gl_SubgroupLeMask)": lambda x, me: ballot(
        before(x, me + 1)
    ).bit_count(),
    "subgroupInverseBallot(b)": lambda x, me: x[me] > 0,
    "subgroupBallotBitExtract(b, 2)": lambda x, me: x[2] > 0,
    "subgroupBallotFindMSB(subgroupBallot(true))": lambda x, me: max(x),
    "subgroupBallotFindLSB(gl_SubgroupGeMask)": lambda x, me: me,
}


@pytest.fixture(scope="module")
def every_operation(build):
    code = (
        "if (i % 2 == 1 && i % 16 < 8) return; int x = given[i]; uvec4 b = subgroupBallot(x > 0);"
    )
    code += "".join(
        f"found[i * {len(CASES)} + {at}] = int({text});\n" for at, text in enumerate(CASES)
    )
    buffers = "layout(binding = 0) buffer G { int given[]; }; layout(binding = 1) buffer F { int found[]; };"
    return build(shader(code, EXTENSIONS + buffers, SIZE))


@pytest.mark.parametrize("size", [8, 32, 64])
def test_operations_among_the_active_lanes_of_whole_and_short_subgroups(
    simulator, every_operation, size
):
    simulator.subgroup_size = size
    given = np.random.default_rng(size).integers(-50, 50, 3 * SIZE, "i4")
    found = np.zeros((len(given), len(CASES)), "i4")
    every_operation[len(given)](given, found)
    for group in range(0, len(given), SIZE):
        for first in range(group, group + SIZE, size):
            members = range(first, min(first + size, group + SIZE))
            x = {i - first: int(given[i]) for i in members if not (i % 2 and i % 16 < 8)}
            for me in x:
                expected = {text: int(case(x, me)) for text, case in CASES.items()}
                assert dict(zip(CASES, found[first + me].tolist(), strict=True)) == expected


def test_a_subgroup_size_that_no_device_has_is_refused(simulator):
    with pytest.raises(ValueError, match=r"subgroup_size is one of .*, not 24"):
        simulator.subgroup_size = 24


MATRICES = """%c16 = OpConstant %u32 16  %c128 = OpConstant %u32 128  %c256 = OpConstant %u32 256
    %i8 = OpTypeInt 8 1  %i32 = OpTypeInt 32 1  %seven = OpConstant %i32 7
    %A = OpTypeCooperativeMatrixKHR %i8 %c3 %c8 %c16 %c0
    %B = OpTypeCooperativeMatrixKHR %i8 %c3 %c16 %c8 %c1
    %C = OpTypeCooperativeMatrixKHR %i32 %c3 %c8 %c8 %c2"""
PRODUCT = """%to_b = OpAccessChain %to_u32 %buffer %c0 %c128  %to_c = OpAccessChain %to_u32 %buffer %c0 %c256
    %a = OpCooperativeMatrixLoadKHR %A %at0 %c0 %c5  %b = OpCooperativeMatrixLoadKHR %B %to_b %c1 %c4
    %start = OpCompositeConstruct %C %seven  %c = OpCooperativeMatrixMulAddKHR %C %a %b %start
        MatrixASignedComponentsKHR|MatrixBSignedComponentsKHR
    %scaled = OpMatrixTimesScalar %C %c %seven  OpCooperativeMatrixStoreKHR %to_c %scaled %c0 %c8"""


@pytest.fixture
def product(monkeypatch):
    """As text, and not validated, since Debian 12's tools predate cooperative matrices."""
    monkeypatch.setattr(ir, "write", write)
    return kernel_from(compute_module(PRODUCT, MATRICES).replace("LocalSize 1", "LocalSize 64"))


def test_cooperative_matrices_of_bytes_in_an_array_of_words(simulator, product):
    words = np.random.default_rng(0).integers(0, 1 << 32, 320, "u4")
    a, b = words[:40].view("i1").reshape(8, 20)[:, :16], words[128:160].view("i1").reshape(8, 16).T
    for simulator.subgroup_size, simulator.sanitize in [(64, True), (32, False), (8, False)]:
        words[256:] = 0
        product[64](words)
        np.testing.assert_array_equal(words[256:].view("i4"), 7 * (a.astype(int) @ b + 7).ravel())
    with pytest.raises(spv.OutOfBounds, match="319 elements"):
        product[64](words[:-1])
