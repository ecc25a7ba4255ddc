"""A class's special methods mean what they do in Python, or the kernel is refused."""

import numpy as np
import pytest

import spvbuild as spv
from tests.support.python_kernels import kernel_text, module_from

CLASSES = """
import enum, operator
from dataclasses import dataclass
from typing import NamedTuple
class Mod(NamedTuple):
    n: int
    def __add__(self, other):
        return Mod(self.n + other.n) if isinstance(other, Mod) else NotImplemented
    def __radd__(self, other): return Mod(self.n + 100 * other)
    def __iadd__(self, other): return Mod(self.n + 1000)
    def __sub__(self, other): return Mod(self.n - other)
    def __rmul__(self, other): return Mod(self.n * other)
    def __matmul__(self, other): return self.n * other.n
    def __rpow__(self, other): return self.n + other
    def __divmod__(self, other): return self.n, other
    def __neg__(self): return Mod(7 - self.n)
    def __invert__(self): return Mod(self.n + 1)
    def __abs__(self): return self.n * self.n
    def __eq__(self, other): return self.n % 3 == (other.n if isinstance(other, Mod) else other)
    def __lt__(self, other): return self.n % 3 < (other.n if isinstance(other, Mod) else other)
    def __bool__(self): return bool(self.n % 2)
    def __contains__(self, x): return x % 2
    def __float__(self): return float(self.n) / 2
    def __int__(self): return int(self.n) + 1
    def __round__(self, digits=9): return self.n + digits
    def __floor__(self): return self.n - 1
    def __call__(self, x, by=2): return self.n * x + by
    def __getattr__(self, name): return self.n + len(name)
class Child(Mod):
    def __radd__(self, other): return Mod(-5)
    def __gt__(self, other): return self.n > 2
    def __ne__(self, other): return self.n == 4
class Stack(NamedTuple):
    depth: int
    top: int
    def __len__(self): return self.depth
    def __getitem__(self, at): return self.top - at
    def __reversed__(self): return (self.top, 9)
class Other(NamedTuple):
    n: int
    def __radd__(self, other): return 42
    def __ge__(self, other): return self.n == 1
class Even:
    def __contains__(self, x): return x % 2 == 0
    def __eq__(self, x): return x % 2 == 0
    def __rmul__(self, x): return x * 2
    def __getitem__(self, x): return x * 2
    def __call__(self, x): return x + 2
    def __float__(self): return 2.0
class Sticky(int):
    def __add__(self, other): return 77
    def __rsub__(self, other): return 78
class Bits(enum.IntFlag):
    LOW = 1
class Backwards(NamedTuple):
    p: int
    q: int
    def __iter__(self): return iter((self.q, self.p))
    def __format__(self, spec): return "backwards"
class Sorted(Backwards):
    def __new__(cls, p, q): return super().__new__(cls, q if p else p, q)
class Hidden(NamedTuple):
    n: int
    def __getattribute__(self, name): return 5
class Circle(NamedTuple):
    r: int
    def area(self): return 3 * self.r
class Square(NamedTuple):
    r: int
    def area(self): return 4 * self.r
class Whole(NamedTuple):
    n: int
    def __index__(self): return self.n
@dataclass
class Settings:
    gain: int
class Quantity(np.ndarray):
    def __array_ufunc__(self, *args, **kwargs): return (9,)
SETTINGS, METRES = Settings(1), np.ones(2, f32).view(Quantity)
EVEN, STICKY, MODS = Even(), Sticky(1), (Mod(1), Mod(5))
"""
HONOURED = [
    "return (Mod(x) + Mod(2)).n + (3 + Mod(x)).n + (3 * Mod(x)).n + Mod(x) @ Mod(3) + 2 ** Mod(x)",
    "return (Mod(x) + Other(1)) + (Mod(x) + Child(1)).n + ((1, 2) + Other(x))",
    "m = Mod(x)\nm += 1\nm -= 2\nn = 1\nn += m\nreturn n.n",
    "m = Mod(x)\nfor _ in range(x):\n    m = ~-m if m else m - 3\nreturn m.n",
    "return sum((Mod(x), Mod(4))).n + operator.add(1, Mod(x)).n + divmod(Mod(x), 3)[0]",
    "return int(Mod(x) == Mod(1)) + 2 * int(1 == Mod(x)) + 4 * int(Mod(x) != Mod(1))",
    "return int(Mod(x) < 1) + 2 * int(1 > Mod(x)) + 4 * int(Mod(1) < Child(x))",
    "return int(Mod(1) != Child(x)) + 2 * int((5,) <= Other(x)) + 4 * int(0 < x > Mod(x))",
    "return int((Mod(x), 1) == (Mod(1), 1)) + 2 * int(Mod(1) in (Mod(x), Mod(2)))",
    "m = Mod(x)\nreturn int(m in (m,)) + 2 * int(x in Mod(1)) + 4 * int(x not in Mod(x))",
    "m = Mod(x)\nreturn int(bool(m)) + 2 * int(not m) + (m or Mod(9)).n * 4 + int(any((m,)))",
    "return min(Mod(x), Mod(4)).n + 10 * min((Mod(5), Mod(x))).n",
    "return abs(Mod(x)) + int(Mod(x)) + int(4 * float(Mod(x))) + round(Mod(x), 2)",
    "return math.floor(Mod(x)) + Mod(x)(2, by=x) + Mod(x).four",
    "s = Stack(x % 3, x)\nif x > 4:\n    s = Stack(1, 2)\nreturn len(s) + s[x] + s[0] + (50 if s else 0)",
    "n = 0\nfor v in reversed(Stack(1, x)):\n    n = n * 10 + v\nreturn n",
    "return int(x in EVEN) + 2 * int(EVEN == x) + 4 * int(x != EVEN) + x * EVEN",
    "return EVEN[x] + EVEN(x) + int(float(EVEN))",
    "return (STICKY + x) + (STICKY + 1) + (1 - STICKY) + STICKY * x + (x & Bits.LOW)",
    "(n,) = MODS[x % 2]\nreturn n + int(MODS[x % 2] == 2) + abs((Mod(x), Mod(1))[x % 2])",
    "for m in MODS:\n    if m == x:\n        return m.n\n    if x > 4:\n        break\nreturn 0",
    "n = 0\nfor m in MODS:\n    n += int(m == x % 3)\nreturn n",
]
REFUSED = [
    ("p, q = Backwards(i, 1)", "__iter__"),
    ("for v in Backwards(i, 1):\n    out[0] = v", "__iter__"),
    ("out[0] = sum(Backwards(i, 1))", "__iter__"),
    ("out[0] = Vec2(Backwards(i, 1)).x", "__iter__"),
    ("out[:2] = Backwards(i, 1)", "__iter__|Backwards"),
    ("print(f'{Backwards(i, 1)}')", "__format__"),
    ("out[0] = Sorted(i, 1).p", "__new__"),
    ("out[0] = Hidden(i).n", "__getattribute__"),
    ("out[0] = hasattr(Mod(i), 'four')", "__getattr__"),
    ("out[0] = np.add(1, Mod(i)).n", "np.add cannot call"),
    ("out[0] = (Mod(1), Child(1))[i] == 1", "a computed index cannot call"),
    ("out[0] = (STICKY, 2)[i] + 1", "Sticky defines __add__"),
    ("out[0] = SETTINGS < i", "has no __lt__"),
    ("out[0] = (i * METRES)[0]", "__array_ufunc__"),
    ("out[0] = (STICKY if i else 2) + 1", "Sticky defines __add__"),
    ("out[0] = (Circle(i) if i else Square(i)).area()", "a Circle or a Square"),
    ("out[0] = (Mod(i) if i else (i,)) == 1", "a Mod or a tuple"),
    ("out[0] = len(Mod(i) + (1,))", "has no __add__ that takes a tuple"),
    ("for j in range(Whole(i)):\n    pass", "is an integer, not a Whole"),
]


def test_they_mean_what_they_do_in_python(tmp_path):
    text = CLASSES
    for at, body in enumerate(HONOURED):
        text += f"def work{at}(x):\n" + "".join(f"    {line}\n" for line in body.splitlines())
    calls = "\n".join(f"out[{at}, i] = work{at}(i)" for at in range(len(HONOURED)))
    module = module_from(text + kernel_text("out: Array2D[i32]", calls), tmp_path)
    module.k[7](out := np.zeros((len(HONOURED), 7), np.int32))
    for at, body in enumerate(HONOURED):
        assert out[at].tolist() == [getattr(module, f"work{at}")(x) for x in range(7)], body


@pytest.mark.parametrize(("body", "problem"), REFUSED)
def test_misuse_is_a_compile_error(kernel, body, problem):
    with pytest.raises(spv.Error, match=problem):
        kernel("out: Array[i32]", body, before=CLASSES)[1](np.zeros(2, np.int32))


def test_a_tuple_prints_as_in_python(kernel, capfd):
    kernel("", "print(Circle(i), [i, 'a'], (i,))", before=CLASSES)[1]()
    assert capfd.readouterr().out == "Circle(r=0) [0, 'a'] (0,)\n"
