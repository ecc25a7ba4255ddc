"""Objects that a kernel makes and changes behave as they do in Python, or are refused."""

import copy
import dataclasses
from dataclasses import InitVar, dataclass, field

import numpy as np
import pytest

import spvbuild as spv
from spvbuild import Array, Array2D, Vec3, f32, i32, u8
from tests.support.python_kernels import kernel_text, module_from


@dataclass
class Counter:
    count: int = 0
    step: int = 1

    def next(self):
        self.count += self.step
        return self.count

    def __iadd__(self, more):
        self.count += more
        return self

    @property
    def double(self):
        return 2 * self.count

    @double.setter
    def double(self, value):
        self.count = value // 2


@dataclass
class Pair:
    left: Counter = field(default_factory=Counter)
    right: Counter = field(default_factory=Counter)


@dataclass(frozen=True, order=True)
class Span:
    low: int
    width: InitVar[int] = 2
    high: int = field(init=False)

    def __post_init__(self, width):
        object.__setattr__(self, "high", self.low + width)

    def __matmul__(self, other):
        return self.low * other.high

    def __contains__(self, x):
        return self.low <= x < self.high


@dataclass(slots=True)
class Slotted:
    n: int


class Base:
    SCALE = 3

    def __init__(self, n):
        self.n = n

    def value(self):
        return self.n * self.SCALE


class Derived(Base):
    SCALE = 5

    def __init__(self, n):
        super().__init__(n + 1)

    def value(self):
        return super().value() + 1

    def __setitem__(self, key, value):
        self.n = key * value


NOTHING = Counter(-1, 0)
TABLE = (Counter(4, 1), Counter(7, 2), Counter(9, 3))


def skip_to(counter, limit):
    while True:
        if counter.next() > limit:
            return counter.count
        counter += 1


def first_above(i):
    for j in range(5):
        made = Counter(j * j)
        if made.next() > i:
            return made
    return Counter(-5, 2)


def aliases(i):
    a = b = Counter()
    pair = Pair(a)
    b.count = i
    pair.left.next()
    return a.count, pair.right.count, a is pair.left, a is pair.right


def order_of_evaluation(i):
    c = Counter(i)
    return c.count + c.next() * 10, c.next() if i % 2 else c.count, i > 3 and c.next() > 6, c.count


def helpers_in_loops(i):
    c, unchanged = Counter(), Counter(3)
    total = 0
    for j in range(i):
        total += skip_to(c, 3 * j)
        if total > 20:
            c.step = 2
            continue
        c += 1
    return total, c.count, c.step, (1, 2, 3, 4)[unchanged.count]


def rebinding(i):
    best = NOTHING
    for j in range(i):
        found = first_above(j)
        found.step += j
        if found.count % 3 != 1:
            best = found
    chosen = Counter(1) if i % 2 else Counter(2)
    same = chosen
    same.next()
    return best.count, best.step, chosen.count, 0


def nested_rebinding(i):
    pair = Pair()
    for j in range(i):
        pair.left.next()
        if j % 2:
            pair = Pair(Counter(pair.right.count), Counter(pair.left.count + j))
        else:
            pair.right = Counter(pair.right.count * 2)
    return *dataclasses.astuple(pair.left), *dataclasses.astuple(pair.right)


def copies(i):
    a = Counter(i)
    b, c, d = copy.copy(a), dataclasses.replace(a, step=4), copy.copy(NOTHING)
    b.double += 6
    return a.count, b.count, c.next(), d.next()


def deep_copies(i):
    shared = Counter(i)
    original = Pair(shared, shared)
    deep, shallow = copy.deepcopy(original), copy.copy(original)
    deep.left.count += 10
    shallow.left.count += 1
    return original.left.count, deep.left.count, deep.right.count, shallow.right.count


def frozen(i):
    a, b = Span(i), Span(3, width=i)
    return a @ b, 4 in a, (a == b) + 2 * (a < b) + 4 * (a >= b) + 8 * (a != b), max(a, b).high


def plain_classes(i):
    d, s = Derived(i), Slotted(i)
    before = d.value()
    d[2] = i
    s.n += 1
    return before, d.n + s.n, isinstance(d, Base), type(d) is Base


def tables(i):
    made = (Counter(i), Counter(2 * i), TABLE[0])
    chosen = spv.select(i > 2, made[0], made[1])
    return TABLE[i % 3].count, made[i % 3].count, chosen.count, sum((made[1].step, 1))


@pytest.mark.parametrize(
    "program",
    [
        aliases,
        order_of_evaluation,
        helpers_in_loops,
        rebinding,
        nested_rebinding,
        copies,
        deep_copies,
        frozen,
        plain_classes,
        tables,
    ],
)
def test_a_kernel_gives_what_python_does(program):
    @spv.kernel
    def k(out: Array2D[i32]) -> None:
        out[spv.global_id.x] = program(spv.global_id.x)

    k[9](out := np.zeros((9, 4), i32))
    assert out.tolist() == [list(map(int, program(i))) for i in range(9)]


@dataclass
class Body:
    position: Vec3[f32]
    tag: u8 = 250


def test_a_vector_in_a_field_changes_in_place_and_a_literal_takes_the_fields_type():
    @spv.kernel
    def k(out: Array[spv.Vec4[f32]]) -> None:
        i = spv.global_id.x
        holder = Base(Body(Vec3[f32](1, 2, 3)))
        for j in range(i):
            holder.n.position[j] *= 10
            holder.n.position.z += 1
            holder.n.tag += 3
        out[i] = spv.Vec4[f32](holder.n.position, holder.n.tag)

    k[3](out := np.zeros((3, 4), f32))
    assert out.tolist() == [[1, 2, 3, 250], [10, 2, 4, 253], [10, 20, 5, 0]]


CLASSES = """
from dataclasses import dataclass
from typing import NamedTuple
@dataclass
class P:
    x: int
@dataclass(frozen=True)
class F:
    x: int
class T(NamedTuple):
    x: int
FIXED = P(1)
"""
ALIASED = "P.x may have been changed through another name"


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("a, b = P(1), P(2)\nc = a if i else b\nc.x = 5\nout[i] = a.x", ALIASED),
        ("a, b = P(1), P(2)\nc = a if i else b\na.x = 5\nout[i] = c.x", ALIASED),
        ("a, b = P(1), P(2)\nfor j in range(i):\n a.x += 1\n a = b\nout[i] = b.x", ALIASED),
        ("a, b = P(1), P(2)\nfor j in range(i):\n a.x += 1\n out[i] = b.x\n a = b = P(j)", ALIASED),
        ("t = P(1), P(2)\nt[i].x = 3\nout[i] = t[0].x", ALIASED),
        ("a = P(1)\nb = a if i else P(2)\nout[i] = a is b", "only the device knows"),
        ("a = FIXED if i else P(2)\na.x = 3", "this P may be a constant, and cannot be changed"),
        ("FIXED.x = i", "FIXED is a constant|FIXED is a P, and cannot be changed"),
        ("F(i).x = 2", "a F cannot be changed; make another with dataclasses.replace"),
        ("t = T(i)\nt.x = 2", "a T cannot be changed; make another with _replace"),
        ("out[i] = P(i).y", "a P has no 'y'"),
        ("P(1, 2)", r"P\(x\): too many"),
        ("a = P(1) if i else F(1)", "may be a P or a F here"),
        ("a = P(i)\nif i:\n a.x = out\nout[i] = a.x", "P.x may be"),
    ],
)
def test_what_cannot_mean_the_same_is_refused(tmp_path, body, problem):
    module = module_from(CLASSES + kernel_text("out: Array[i32]", body), tmp_path)
    with pytest.raises(spv.Error, match=problem):
        module.k[2](np.zeros(2, i32))
