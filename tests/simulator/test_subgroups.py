import functools
import operator

import numpy as np
import pytest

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


def test_a_subgroup_size_that_no_device_has_is_an_error(simulator):
    with pytest.raises(ValueError, match=r"subgroup_size must be one of .*, not 24"):
        simulator.subgroup_size = 24
