"""An array of structs may be given as a list of dicts."""

import numpy as np
import pytest

import spvbuild as spv
from tests.support.projects import shader

TYPES = "struct G { float gain; }; struct L { vec3 at; G g[2]; int n; };"
PICK = "a[0] = s + l[1].at.z + 10 * l[0].g[1].gain + 100 * l[1].n;"
BLOCKS = {
    "uniform": "layout(binding = 1) uniform U { float s; L l[2]; };",
    "buffer": "layout(binding = 1) buffer U { float s; L l[]; };",
    "push": "layout(push_constant) uniform U { float s; L l[2]; };",
}
OUTPUT = "layout(binding = 0) buffer A { float a[]; };"


def lights():
    return [
        {"at": [0, 0, 0], "g": [{"gain": 0}, {"gain": 3}], "n": 0},
        {"n": 4, "at": (0, 0, 2), "g": ({"gain": 0}, {"gain": 0})},
    ]


@pytest.fixture(scope="module")
def move(build):
    code = "l[i].at.z += l[i].g[1].gain; l[i].n += 1;"
    return build(shader(code, TYPES + "layout(binding = 0) buffer B { L l[]; };", size="1"))


@pytest.mark.parametrize("block", BLOCKS)
def test_struct_lists_work_in_each_kind_of_block(build, block):
    kernel, a = build(shader(PICK, TYPES + OUTPUT + BLOCKS[block], size="1")), np.zeros(1, "f4")
    values = {"s": 0.5, "l": lights()}
    kernel[1](a, *(values.values() if block == "push" else [values]))
    assert a[0] == 432.5


def test_struct_lists_work_with_two_axes_and_inside_a_dict_of_columns(build):
    blocks = "layout(binding = 1) buffer U { G g[2][3]; }; layout(binding = 2) buffer V { L l[]; };"
    code = "a[0] = g[1][2].gain; a[1] = l[2].g[1].gain;"
    kernel, a = build(shader(code, TYPES + OUTPUT + blocks, size="1")), np.zeros(2, "f4")
    gains = [[{"gain": 10 * row + column} for column in range(3)] for row in range(3)]
    columns = {"at": np.zeros((3, 3), "f4"), "n": [0] * 3, "g": [row[:2] for row in gains]}
    kernel[1](a, gains[:2], columns)
    assert a.tolist() == [12, 21]


def test_what_is_written_is_updated_in_each_dict(move):
    move[2](given := lights())
    assert [(each["at"], each["n"]) for each in given] == [([0, 0, 3], 1), ([0, 0, 2], 5)]
    with pytest.raises(spv.OutOfBounds, match="outside its 0 elements"):
        move[1]([])


def test_an_error_names_the_struct(move):
    first, second = lights()
    for given, message in [
        ([first, second | {"g": [{"gain": 1}]}], r"l\[1\]\.g takes 2 structs, not 1"),
        ([first, second | {"n": 0.5}], r"l\[1\]\.n takes int32, not float"),
        ([first, {"at": [0, 0, 0]}], r"l\[1\] lacks g, n"),
        ([first, 3], r"l\[1\] takes a dict"),
        ([first] * 2, r"l\[0\]\.at and .*l\[1\]\.at are both written"),
    ]:
        with pytest.raises(spv.Error, match=message):
            move[2](given)


def test_a_python_kernel_takes_struct_lists_too():
    point = np.dtype([("x", "f4"), ("n", "i4")])

    @spv.kernel
    def count(points: spv.Array[point]) -> None:
        points[spv.global_id.x]["n"] = int(points[spv.global_id.x]["x"])

    count[2](points := [{"x": 1.5, "n": 0}, {"x": 2.5, "n": 0}])
    assert points == [{"x": 1.5, "n": 1}, {"x": 2.5, "n": 2}]
