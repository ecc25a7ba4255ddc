"""A variable's vector is a value. Other aliases mean what they do in NumPy, or are an error."""

import numpy as np
import pytest

import spvbuild as spv
from tests.support.as_python import assert_as_python

BEFORE = """
import copy, dataclasses
@dataclasses.dataclass
class Body:
    x: object
    @property
    def place(self):
        return self.x
@dataclasses.dataclass
class Cell:
    v: spv.Vec2[i32]
    m: spv.Mat2[i32]
ZERO = np.zeros(2, i32)
def doubled(m):
    m *= 2
    return m
"""
START = "u, w = np.array([a[0], a[1]]), np.array([a[2], a[3]]); m = np.array([u, w])\n"


@pytest.mark.parametrize(
    ("lines", "read"),
    [
        ("p = Body(u); p.x[0] = 3", "u + p.x"),
        ("p = Body(u + w); b = p.place; p.x += 1", "b + p.x"),
        ("p = Body(u + w); q = copy.copy(p); q.x += 1", "p.x + q.x"),
        ("b = m; b[0, 0] = 1", "(m + b)[0]"),
        ("b = m.T; m *= 2", "(m + b)[0]"),
        ("m[0], m[1] = m[1], m[0]", "m[1]"),
        ("b = m[0]; b *= 2", "m[0] + b"),
        ("for b in m: b *= 2; out[0, 0] += b[0]", "m[0]"),
        ("b = doubled(m)", "(m + b)[0]"),
        ("p = spv.local(Cell, 2)[a[0]]; b = p.v; p.v += 1", "p.v - b"),
        ("p = spv.local(Cell, 2)[a[0]]; b = p.v; p.v[0] += 1", "p.v - b"),
        ("p = spv.local(Cell, 2)[a[0]]; b = p.m; p.m[0, 1] = 1", "(p.m - b)[0]"),
        ("c = spv.local(Cell, 2); b = c[0].v; b += 1", "c[0].v - b"),
    ],
)
def test_a_change_that_numpy_would_share_is_refused(lines, read, kernel):
    body = f"{START}{lines}\nout[0, :2] = {read}"
    with pytest.raises(spv.Error, match="may change this array too"):
        kernel("a: Array[i32], out: Array2D[i32]", body, before=BEFORE)[1]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("b = u; b += 1", [3, -1, 4, 0]),
        ("b = u; u[0] = 1", [1, -1, 3, -1]),
        ("b = u = u + w; b *= 2", [7, 0, 14, 0]),
        ("b = u\nfor _ in range(a[0]): b += 1", [3, -1, 6, 2]),
        ("b = u if a[0] else w; b += 1", [3, -1, 4, 0]),
    ],
)
def test_each_variable_has_its_own_vector(lines, expected, kernel):
    body = f"{START}{lines}\nout[:2] = u\nout[2:] = b"
    out = np.zeros(4, np.int32)
    kernel("a: Array[i32], out: Array[i32]", body)[1](np.int32([3, -1, 4, 1]), out)
    assert out.tolist() == expected


def test_an_element_s_field_can_be_changed_and_stored_back(kernel):
    body = "p = c[0]; old = p.v.copy(); v = p.v; v += 2; p.v = v; p.v *= 3; c[1].v = p.v - old"
    cells = np.ones(2, [("v", np.int32, 2), ("m", np.int32, (2, 2))])
    kernel("c: Array[Cell]", body, before=BEFORE)[1](cells)
    assert cells["v"].tolist() == [[9, 9], [8, 8]]


def test_changes_that_no_other_name_sees(kernel):
    body = """
b, c, d = u.copy(), np.array(u), +u
u += 1
out[0, :2] = u + b + c + d
for _ in range(a[0]):
    u += w
    u, w = w, u
    last = u
    u = u * 2
    u += 1
    out[1, :2] = u - last
for _ in range(a[0]):
    total = ZERO
    for _ in range(a[3]):
        total = total + w
    e = total
    e += 1
    out[1] += e
m = doubled(doubled(m))
m[0][1] = 3
m[0], m[1] = m[1], m[0].copy()
x, y = m
x *= 2
y -= x
out[2, :2] = x + y
p = Body(u)
q = copy.deepcopy(p)
v = p.x
v += 1
p.x = v
out[3, :2] = p.x + q.x
"""
    arguments = {"a": np.array([3, -1, 4, 1], np.int32), "out": np.zeros((4, 2), np.int32)}
    assert_as_python(kernel, START + body, 1, arguments, before=BEFORE)
