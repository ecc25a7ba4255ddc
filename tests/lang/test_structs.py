"""Structs in arrays and as parameters, kernels as methods, and parameters that may be None."""

import copy
import dataclasses
import pickle
from collections import Counter
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np
import pytest

import spvbuild as spv
from spvbuild import Array, Array2D, Const, Mat2, Vec2, Vec3, f32, f64, i32, u8
from spvbuild.ir import reader
from tests.support.python_kernels import kernel_text, module_from

T = TypeVar("T", f32, i32)


class Tag(NamedTuple):
    kind: u8
    weight: float


@dataclass
class Spring:
    rest: Vec2[f32]
    frame: Mat2[f32]


@dataclass
class Particle:
    x: Vec3[f32]
    v: Vec3[f32]
    tag: Tag
    spring: Spring
    hits: int = 0

    def advance(self, dt):
        self.x += dt * self.v
        if self.x[0] > 20:
            self.hits += 1

    @property
    def momentum(self):
        return self.tag.weight * self.v

    def __matmul__(self, other):
        return self.x @ other.x


def particles(count):
    made = np.zeros(count, spv.dtype(Particle))
    made["x"], made["v"] = np.arange(6 * count).reshape(2, count, 3)
    made["tag"]["weight"], made["hits"] = np.arange(count) / 2, np.arange(count)[::-1]
    made["spring"]["frame"] = np.arange(4 * count).reshape(count, 2, 2)
    made["spring"]["rest"] = 1, 2
    return made


def test_the_dtype_is_the_one_that_numpy_would_align():
    tag = np.dtype([("kind", "u1"), ("weight", "f4")], align=True)
    spring = [("rest", "f4", 2), ("frame", "f4", (2, 2))]
    fields = [("x", "f4", 3), ("v", "f4", 3), ("tag", tag), ("spring", spring), ("hits", "i4")]
    assert spv.dtype(Particle) == np.dtype(fields, align=True)
    with pytest.raises(TypeError, match=r"Grid\.cells is .*which an array's element cannot hold"):
        spv.dtype(Grid)


def test_elements_change_in_place_and_have_their_methods():
    @spv.kernel
    def k(ps: Array[Particle], out: Array[f32], total: Array[Particle]) -> None:
        i = spv.global_id.x
        ps[i].v += Vec3[f32](1, 0, 2)
        p, before = ps[i], copy.copy(ps[i])
        p.advance(0.5)
        p.spring.rest = p.spring.frame @ p.spring.rest
        p.spring.frame[0, 1] += 10
        p.tag = p.tag._replace(kind=i)
        out[i] = before @ p + p.momentum.y
        total[0].hits += p.hits

    ps, out, total = particles(6), np.zeros(6, f32), particles(1)
    expected = ps.copy()
    k[6](ps, out, total)
    expected["v"] += np.float32([1, 0, 2])
    before, spring = expected["x"].copy(), expected["spring"]
    expected["x"] += 0.5 * expected["v"]
    expected["hits"] += expected["x"][:, 0] > 20
    spring["rest"] = spring["frame"] @ [1, 2]
    spring["frame"][:, 0, 1] += 10
    expected["tag"]["kind"] = range(6)
    assert (ps == expected).all() and total["hits"] == expected["hits"].sum()
    momentum = expected["tag"]["weight"] * expected["v"][:, 1]
    assert (out == (before * expected["x"]).sum(1) + momentum).all()


def test_whole_elements_are_stored_swapped_and_kept_in_local_arrays():
    @spv.kernel
    def k(ps: Array[Particle], tags: Array[Tag]) -> None:
        for i in range(len(ps)):
            for j in range(len(ps) - 1 - i):
                if ps[j].hits > ps[j + 1].hits:
                    ps[j], ps[j + 1] = ps[j + 1], ps[j]
        kept, heaviest = spv.local(Particle, 2), Tag(0, -1)
        kept[1] = dataclasses.replace(ps[0], hits=99)
        ps[0] = kept[1]
        for p in ps:
            if p.tag.weight > heaviest.weight:
                heaviest = p.tag
        tags[0] = heaviest

    ps, tags = particles(4), np.zeros(1, spv.dtype(Tag))
    expected = ps[::-1].copy()
    expected["hits"][0] = 99
    k[1](on_device := spv.to_device(ps), tags)
    assert (on_device.numpy() == expected).all() and tags.tolist() == [(0, 1.5)]


class Side(IntEnum):
    LEFT, RIGHT = range(2)


@dataclass
class Link:
    ends: np.dtype((i32, 5))
    side: Side


@dataclass
class Joint:
    old: Link
    new: Link
    tag: Tag


def test_nested_structs_are_read_before_any_is_overwritten():
    @spv.kernel
    def k(joints: Array[Joint], side: Side) -> None:
        a, b = joints[0], joints[1]
        a.old, a.new = a.new, a.old
        joints[1] = Joint(b.new, b.old, Tag(b.old.side == side, b.tag[0]))

    joints = np.array([(((1,) * 5, 0), (range(5), 1), (7, 0))] * 2, spv.dtype(Joint))
    expected = np.array(
        [((range(5), 1), ((1,) * 5, 0), tag) for tag in ((7, 0), (1, 7))], joints.dtype
    )
    k[1](joints, Side.LEFT)
    assert (joints == expected).all()


class Window(NamedTuple):
    start: int
    gain: Vec2[f32]


@dataclass
class Grid:
    cells: Array2D[f32]
    window: Window
    rows: Const[int]
    bias: Array[f32] | None = None
    name: str = "unused"
    spare: Array[f64] = None
    OFFSET: ClassVar[int] = 100

    def at(self, y, x):
        return self.cells[y, x + self.window.start] * self.window.gain.y + self.OFFSET

    @spv.kernel
    def sums(self, out: Array[f32], scale: float = 1) -> None:
        x, column = spv.global_id.x, spv.local(f32, self.rows)
        for y in range(self.rows):
            column[y] = self.at(y, x)
        out[x] = scale * column.sum() + (0 if self.bias is None else self.bias[x])


class Flipped(Grid):
    def at(self, y, x):
        return -super().at(y, x)


def test_a_kernel_is_a_method_and_sees_the_fields_as_they_are_at_each_launch():
    cells, out = np.arange(12, dtype=f32).reshape(3, 4), np.zeros(3, f32)
    grid = Grid(spv.to_device(cells), Window(1, (0, 2)), 2)
    launch = grid.sums[3]
    launch(out)
    assert (out == (cells[:2, 1:] * 2 + 100).sum(0)).all()
    grid.rows, grid.bias, grid.window = 3, np.float32([1, 2, 3]), Window(0, (0, 1))
    launch(scale=2, out=out)
    assert (out == 2 * (cells[:, :3] + 100).sum(0) + [1, 2, 3]).all()
    Grid.sums[3](grid, again := np.zeros(3, f32), 2)
    assert (again == out).all() and "plain" in launch.schedules(out)
    pickle.loads(pickle.dumps(Flipped(cells, Window(0, (0, 1)), 1).sums))[3](out)
    assert (out == -100 - cells[0, :3]).all()


def test_a_plain_class_passes_its_annotated_attributes():
    class Decay:
        values: Array[f32]
        rate: float

        def __init__(self):
            self.values, self.rate = spv.to_device(np.float32([4, 8])), 0.5

        @spv.kernel
        def step(self) -> None:
            self.values[spv.global_id.x] *= self.rate

    decay = Decay()
    with spv.record() as twice:
        decay.step[2]()
        decay.step[2]()
    twice.run()
    assert decay.values.numpy().tolist() == [1, 2]


def test_each_optional_array_is_none_or_not_and_may_be_generic():
    @spv.kernel
    def k(out: Array[f32], a: Array[T] | None, b: Array[f32] | None = None) -> None:
        i = spv.global_id.x
        out[i] = a[i] if a is not None else -1
        if b is not None:
            b[i] += out[i]

    out, b = np.zeros(2, f32), np.ones(2, f32)
    k[2](out, None)
    assert out.tolist() == [-1, -1]
    k[2](out, np.int32([3, 4]), b)
    k[2](out, None, b=b)
    k[2](out, np.float32([0.5, 6]))
    assert (out.tolist(), b.tolist()) == ([0.5, 6], [3, 4])


@dataclass
class Line:
    slope: float
    values: Array[f32]


def test_a_wrong_argument_is_named():
    @spv.kernel
    def k(line: Line) -> None:
        line.values[spv.global_id.x] *= line.slope

    class Other(Line):
        pass

    for given, problem in [
        (None, "line must be exactly a Line, not a NoneType"),
        (Other(1, np.zeros(2, f32)), "line must be exactly a Line, not a .*Other"),
        (Line(1, np.zeros(2, i32)), r"line\.values.*int32"),
        (Line("a", np.zeros(2, f32)), r"line\.slope"),
    ]:
        with pytest.raises(spv.Error, match=problem):
            k[2](given)
    with pytest.raises(spv.OutOfBounds, match=r"line\.values"):
        k[3](Line(1, np.zeros(2, f32)))


@dataclass
class State:
    position: float
    speed: float

    def step(self, line):
        self.speed += line.slope
        if self.position > 3:
            self.speed = -self.speed
        self.position += self.speed


def test_a_struct_costs_the_instructions_of_its_scalars():
    @spv.kernel
    def with_structs(line: Line, steps: int) -> None:
        state = State(line.values[spv.global_id.x], 0.0)
        for _ in range(steps):
            state.step(line)
        line.values[spv.global_id.x] = state.position

    @spv.kernel
    def written_out(slope: float, values: Array[f32], steps: int) -> None:
        position, speed = values[spv.global_id.x], 0.0
        for _ in range(steps):
            speed += slope
            if position > 3:
                speed = -speed
            position += speed
        values[spv.global_id.x] = position

    ours, theirs = (
        Counter(each.op for f in reader.read(k.spirv).functions for each in f.instructions())
        for k in (with_structs, written_out)
    )
    assert ours == theirs


CLASSES = """
import copy
from dataclasses import dataclass
@dataclass
class P:
    x: int
@dataclass(frozen=True)
class F:
    x: int
@dataclass
class Model:
    n: int
    label: str
    SCALE = 2
"""


@pytest.mark.parametrize(
    ("parameters", "body", "problem"),
    [
        ("a: Array[F]", "a[i].x = 1", "a F cannot be changed"),
        ("a: Array[F]", "a[i].x += 1", "a F cannot be changed"),
        ("a: Array[P]", "a[i] = F(1)", "this element is a P, and cannot take a F"),
        ("a: Array[P]", "t = a[0]\na[0] = a[1]\na[1] = t", "t refers to an element of a that"),
        ("a: Array[P]", "t = a[0] if i else P(1)", "a local P or an array's element.*copy.copy"),
        ("a: Array[Model]", "pass", r"Model\.label is str"),
        ("m: Model", "m.n = 1", "this Model is a kernel's argument, and cannot be changed"),
        ("m: Model", "print(m.label)", r"Model\.label cannot be passed to a kernel"),
        ("m: Model", "print(m.SCALE)", "ClassVar"),
        ("m: P | None", "pass", "cannot be None"),
        ("a: Array[f32] | None", "a[i] = 1", "where a is None, "),
    ],
)
def test_misuse_is_a_compile_error(tmp_path, parameters, body, problem):
    module = module_from(CLASSES + kernel_text(parameters, body), tmp_path)
    with pytest.raises(spv.Error, match=problem):
        module.k[1]


def test_a_change_to_a_class_compiles_the_kernel_again(tmp_path):
    text = """
    from dataclasses import dataclass, field
    from typing import ClassVar
    START = 1
    def start():
        return START
    @dataclass
    class Inner:
        n: int = field(default_factory=start)
    @dataclass
    class Cell:
        n: int
        GAIN: ClassVar[int] = 10
        def value(self):
            return self.GAIN * Inner().n
    @spv.kernel
    def k(cells: Array[Cell]) -> None:
        cells[0].n = cells[0].value()
    """
    module = module_from(text, tmp_path)

    def result():
        module.k[1](cells := np.zeros(1, spv.dtype(module.Cell)))
        return cells["n"][0]

    assert result() == 10
    module.START = 2
    assert result() == 20
    module.Cell.GAIN = 100
    assert result() == 200
    module.Cell.value = module.start
    with pytest.raises(spv.Error, match="too many positional"):
        result()
