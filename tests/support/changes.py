"""Ways for the Python around a kernel to change.

Each is (the module's text, an expression, a harmless change, a change). The expression is 1 until
the last change is run, and then 2; the harmless change must not make the kernel compile.
"""

IMPORTS = """\
import collections, dataclasses, enum, functools, os, types
from typing import NamedTuple
"""


def _holder(body):
    return f"class C:\n    n, other = 1, 0\n{body}\nX = C()\n"


CHANGES = {
    "tiny_float": ("E = 1e-30", "int(E * 1.001e30)", "E = float('1e-30')", "E = 2e-30"),
    "tiny_beside_large": ("T = (1e9, 1e-20)", "int(T[1] * 1.1e20)", "", "T = (1e9, 2e-20)"),
    "long_table": ("T = np.ones(999, i32)", "T[i + 5]", "T = T.copy()", "T[5] = 2"),
    "nested_list": ("T = [[0], [1]]", "T[1][i]", "", "T[1][0] = 2"),
    "text_in_a_tuple": ("T = ('a', 0)", "1 if T[0] == 'a' else 2", "", "T = ('b', 0)"),
    "dict_item": ("D = {'n': 1, 'step': 0}", "D['n']", "D['step'] += 1", "D['n'] = 2"),
    "dict_by_type": ("D = {f32: 1}", "D[f32]", "", "D[f32] = 2"),
    "dict_key": ("D = {'a': 0}", "2 if 'b' in D else 1", "", "D['b'] = 0"),
    "set": ("S = {5}", "2 if i in S else 1", "", "S.add(0)"),
    "user_dict": ("D = collections.UserDict(n=1)", "D['n']", "", "D['n'] = 2"),
    "sentinel": ("A, B = object(), object()\nM = A", "1 if M is A else 2", "", "M = B"),
    "enum": (
        "M = enum.Enum('M', 'A B', module=__name__)\nm = M.A",
        "m.value if m == M.A else 2",
        "",
        "m = M.B",
    ),
    "replaced_object": (
        "@dataclasses.dataclass\nclass C:\n    n: int\n    step: int\nX = C(1, 0)\n"
        "def h(c): return c.n",
        "h(X)",
        "X = C(1, 5)",
        "X = C(2, 5)",
    ),
    "objects_in_a_list": (
        "L = [types.SimpleNamespace(n=1, step=0)]\ndef h():\n    s = 0\n"
        "    for each in L: s += each.n\n    return s",
        "h()",
        "L[0].step = 1",
        "L[0].n = 2",
    ),
    "closure": (
        "def make(c):\n    def h(): return c.n\n    return h\nX = types.SimpleNamespace(n=1)\n"
        "h = make(X)",
        "h()",
        "X.step = 1",
        "X.n = 2",
    ),
    "slot": ("class C:\n    __slots__ = 'n',\nX = C()\nX.n = 1", "X.n", "", "X.n = 2"),
    "hasattr": (_holder(""), "2 if hasattr(X, 'm') else 1", "X.other = 1", "X.m = 0"),
    "length": (
        _holder("    items = [0]\n    def __len__(self): return len(self.items)"),
        "len(X)",
        "X.other = 1",
        "X.items.append(0)",
    ),
    "truth": (
        _holder("    def __bool__(self): return self.n > 1"),
        "2 if X else 1",
        "X.other = 1",
        "X.n = 2",
    ),
    "item": (
        _holder("    def __getitem__(self, at): return self.n + at"),
        "X[0]",
        "X.other = 1",
        "X.n = 2",
    ),
    "property_of_a_global": (
        "G = types.SimpleNamespace(g=1)\n" + _holder("    @property\n    def p(self): return G.g"),
        "X.p",
        "X.other = G.other = 1",
        "G.g = 2",
    ),
    "property_of_the_environment": (
        _holder("    @property\n    def p(self): return int(os.environ.get('A_CHANGE', 1))"),
        "X.p",
        "",
        "os.environ['A_CHANGE'] = '2'",
    ),
    "property_that_makes_an_object": (
        _holder("    @property\n    def p(self): return types.SimpleNamespace(m=self.n)"),
        "X.p.m",
        "X.other = 1",
        "X.n = 2",
    ),
    "lazy_property": (
        _holder(
            "    _p = None\n    @property\n    def p(self):\n"
            "        if self._p is None: self._p = self.n\n        return self._p"
        ),
        "X.p",
        "X.p",
        "X._p = 2",
    ),
    "getattr": (
        _holder("    d = {'m': 1}\n    def __getattr__(self, name): return self.d[name]"),
        "X.m",
        "X.other = 1",
        "X.d['m'] = 2",
    ),
    "method": (
        _holder("    def m(self): return self.n\ndef new(self): return 2"),
        "X.m()",
        "X.other = 1",
        "C.m = new",
    ),
    "method_of_the_instance": (
        _holder("    def m(self): return 1\ndef new(): return 2"),
        "X.m()",
        "",
        "X.m = new",
    ),
    "class_method": (
        _holder("    @classmethod\n    def m(cls): return cls.n"),
        "X.m()",
        "C.other = 1",
        "C.n = 2",
    ),
    "method_of_a_value": (
        "class P(NamedTuple):\n    x: int\n    def m(self): return self.x + 1\n"
        "def new(self): return self.x + 2",
        "P(i).m()",
        "",
        "P.m = new",
    ),
    "property_of_a_value": (
        "class P(NamedTuple):\n    x: int\n    @property\n    def p(self): return self.x + 1\n"
        "def new(self): return self.x + 2",
        "P(i).p",
        "",
        "P.p = property(new)",
    ),
    "operator": (
        "def old(self, n): return self.x + 1\ndef new(self, n): return self.x + 2\n"
        "class P(NamedTuple):\n    x: int\n    __add__ = old",
        "old(P(i), 0) * (P(i) + 0)",
        "",
        "P.__add__ = new",
    ),
    "added_operator": (
        "class P(NamedTuple):\n    x: int\ndef new(self, n): return True",
        "2 if 5 in P(i) else 1",
        "",
        "P.__contains__ = new",
    ),
    "equality": (
        "@dataclasses.dataclass\nclass C:\n    n: int\nX, Y = C(1), C(1)",
        "1 if X == Y else 2",
        "X.other = 0",
        "Y.n = 2",
    ),
    "overridden_method": (
        "class B:\n    def m(self): return 1\nclass C(B): pass\nX=C()\ndef new(self): return 2",
        "X.m()",
        "",
        "C.m=new",
    ),
    "class_attribute_by_type": ("class B:\n    n=1\nX=B()", "type(X).n", "", "B.n=2"),
    "default_dict": ("D=collections.defaultdict(lambda:1)", "D['a']", "", "D['a']=2"),
    "property_that_makes_a_helper": (
        _holder(
            "    @property\n    def p(self):\n        n=self.n\n        def h(): return n\n        return h"
        ),
        "X.p()",
        "",
        "X.n=2",
    ),
    "property_through_super": (
        "class B:\n    @property\n    def p(self): return G\nclass C(B):\n    @property\n    def p(self): return super().p\nG=1\nX=C()",
        "X.p",
        "",
        "G=2",
    ),
    "object_in_a_set": ("A,B=object(),object()\nS={A}", "1 if A in S else 2", "", "S={B}"),
    "object_as_a_key": ("A,B=object(),object()\nS={A:1,B:2}\nK=A", "S[K]", "", "K=B"),
    "helper": ("def h(): return 1\ndef new(): return 2", "h()", "", "h = new"),
    "helper_in_a_tuple": (
        "def h(): return 1\ndef new(): return 2\nH = (h,)",
        "H[0]()",
        "H = (h,)",
        "h.__code__ = new.__code__",
    ),
    "keyword_default": ("def h(*, n=1): return n", "h()", "", "h.__kwdefaults__['n'] = 2"),
    "dotted_annotation": (
        "N = types.SimpleNamespace(T=u8)\ndef h():\n    x: N.T = 0\n    return x.itemsize",
        "h()",
        "",
        "N.T = u16",
    ),
}
