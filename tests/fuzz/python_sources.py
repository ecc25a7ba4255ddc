"""Random sources of kernels, from a grammar of the whole language, with mistakes among them.

Each source must give modules that spirv-val accepts, or one `spv.Error` that names a line.
"""

import linecache
import re
import textwrap
import warnings

import spvbuild as spv
from spvbuild import lang
from tests.fuzz.choices import Choices
from tests.support.python_kernels import HEADER

BEFORE = """\
import collections, enum, functools, operator, typing
T = typing.TypeVar("T", f32, i32)
N, HALF, WIDE, UP = 4, 0.5, np.float64(0.1), Vec3[f32](0, 1, 0)
INTS, HASHES, FLOATS, PAIRS = (3, 1, 2), [0xDEADBEEF, 1], (0.1, 2, 1e300), ((1, 2), (3, 4))
TABLE, GRID, LONG = np.arange(8, dtype=i32), np.ones((3, 3), f32), tuple(range(40))
RECORD = np.dtype([("n", "i4"), ("v", "f4", 3), ("past", "i2", (2, 3)), ("on", "?")], align=True)
Pair, Mode = collections.namedtuple("Pair", "low high"), enum.IntEnum("Mode", "A B")
OPTIONS, ODD, ONE, NOTHING = {"n": 2, "f": abs}, {1, 3}, np.ones(1, RECORD), np.zeros(0)
class Config:
    n = 3
    def twice(self, x): return x + x
    @property
    def broken(self): return 1 // 0
config, add_one = Config(), functools.partial(operator.add, 1)
def same(x, *more, by=1): return x
def down(x, n): return x if n <= 0 else down(x + 1, n - 1)
"""
PARAMETERS = {
    "a": "Array[i32]", "b": "Array[u8]", "f": "Array[f32]", "d": "Array[f64]", "h": "Array[f16]",
    "bf": "Array[bf16]", "m": "Array2D[f32]", "c": "Array3D[i16]", "vs": "Array[Vec3[f32]]",
    "rs": "Array[RECORD]", "on": "Array[bool]", "g": "Array[T]", "n": "int", "u": "u32",
    "big": "i64", "K": "Const[int]", "vp": "Vec3[f32]",
}  # fmt: skip
START = {
    "i": "global_id.x", "j": "0", "x": "0.0", "y": "f[0]", "p": "False", "v": "Vec3(1.0, 2.0, x)",
    "s": "f[1:]", "z": "b[0]", "t": "(i, 2)", "q": "1", "r": "rs[0]", "own": "local(f32, (2, 4))",
    "tile": "shared(i32, 8)",
}  # fmt: skip

# Alternatives are split at " ¦ ", and <name> is a hole. Those with no hole end the growth.
GRAMMAR = {
    "int": """i ¦ j ¦ n ¦ K ¦ N ¦ 0 ¦ 1 ¦ -1 ¦ 3 ¦ 200 ¦ local_id.x ¦ global_id.flat ¦ lane_id ¦ Mode.B
        ¦ config.n ¦ OPTIONS['n'] ¦ r.n ¦ a[<index>] ¦ tile[<index>] ¦ INTS[<int>] ¦ TABLE[<index>]
        ¦ LONG[<int>] ¦ PAIRS[<int>][<int>] ¦ t[<int>] ¦ rs[<index>]['n'] ¦ len(<array>)
        ¦ (<int> <arithmetic> <int>) ¦ (<int> <arithmetic> <int>) ¦ (<int> <bitwise> <int>)
        ¦ <sign>(<int>) ¦ int(<number>) ¦ (<int> if <bool> else <int>) ¦ (<int> <logic> <int>)
        ¦ <extreme>(<int>, <int>) ¦ <extreme>(<tuple>) ¦ sum(<tuple>) ¦ round(<float>)
        ¦ math.floor(<float>) ¦ <on_ints>(<int>, <int>) ¦ clamp(<int>, <int>, <int>)
        ¦ select(<bool>, <int>, <int>) ¦ bitcast(f32(<number>), i32) ¦ (j := <int>) ¦ same(<int>)
        ¦ HELPER(<int>, <float>) ¦ down(<int>, 3) ¦ config.twice(<int>) ¦ add_one(<int>)
        ¦ Pair(<int>, <int>).high ¦ divmod(<int>, <int>)[1] ¦ <array>.shape[0] ¦ len(<range>)
        ¦ atomic_<atomic>(a, <index>, <int>) ¦ atomic_<atomic>(tile, <index>, <int>)
        ¦ subgroup_<across>(<int>) ¦ subgroup_shuffle(<int>, <int>) ¦ unchecked(a)[<int>]""",
    "other": """z ¦ q ¦ u ¦ big ¦ b[<index>] ¦ HASHES[<int>] ¦ c[<index>, <index>, <index>] ¦ g[<index>]
        ¦ r['past'][<int>, <int>] ¦ <type>(<number>) ¦ (<other> <arithmetic> <other>)
        ¦ (<other> <bitwise> <int>) ¦ (<other> <arithmetic> 100) ¦ (<other> if <bool> else 200)
        ¦ <extreme>(<other>, 100) ¦ <on_ints>(<other>, <other>) ¦ <sign>(<other>) ¦ popcount(<other>)
        ¦ saturating_cast(<type>, <number>) ¦ <array>.view(<type>)[<index>] ¦ <array>.<reduce>()
        ¦ mul_shift_right(<other>, <other>, <int>) ¦ <number>.astype(<type>)""",
    "float": """x ¦ y ¦ 0.1 ¦ -2.0 ¦ 1e30 ¦ HALF ¦ math.pi ¦ math.inf ¦ v.x ¦ f[<index>] ¦ bf[<index>]
        ¦ <array>[<index>] ¦ m[<index>, <index>] ¦ FLOATS[<int>] ¦ GRID[<int>, <int>] ¦ <vector>[<int>]
        ¦ (<float> <arithmetic> <float>) ¦ (<float> <arithmetic> <number>) ¦ (<int> / <int>)
        ¦ -<float> ¦ float(<number>) ¦ <on_float>(<float>) ¦ <on_floats>(<float>, <float>)
        ¦ (<float> if <bool> else <float>) ¦ <extreme>(<float>, <float>) ¦ <extreme>(<array>)
        ¦ sum(<array>) ¦ <vector>.<reduce>() ¦ (<vector> @ <vector>) ¦ np.dot(<array>, <array>)
        ¦ fma(<float>, <float>, <float>) ¦ round(<float>, 2) ¦ np.where(<bool>, <float>, <float>)
        ¦ atomic_<atomic>(f, <index>, <float>) ¦ subgroup_<across>(<float>) ¦ math.modf(<float>)[0]""",
    "number": "i ¦ y ¦ WIDE ¦ <int> ¦ <int> ¦ <float> ¦ <other> ¦ d[<index>] ¦ h[<index>] ¦ <bool>",
    "bool": """p ¦ True ¦ i ¦ r.on ¦ on[<index>] ¦ (<number> <compare> <number>) ¦ (<int> <compare> <int>)
        ¦ (<int> <compare> <int> <compare> <int>) ¦ (<bool> <logic> <bool>) ¦ (not <number>)
        ¦ (<int> in <tuple>) ¦ (<number> not in <range>) ¦ (<int> in ODD) ¦ (<tuple> == <tuple>)
        ¦ (<vector> > <float>).any() ¦ math.isnan(<float>) ¦ any(<array>) ¦ subgroup_any(<bool>)
        ¦ (<number> is None) ¦ isinstance(<number>, <type>)""",
    "vector": """v ¦ vp ¦ UP ¦ r.v ¦ vs[<index>] ¦ Vec3(<float>, <float>, 1.0) ¦ Vec3[f32](<number>)
        ¦ (<vector> <arithmetic> <vector>) ¦ (<vector> <arithmetic> <float>) ¦ <vector>.zyx
        ¦ np.sqrt(<vector>) ¦ select(<vector> < 0, <vector>, <float>) ¦ f32(global_id.xyz)
        ¦ (<vector> if <bool> else <vector>) ¦ (own[<int>, :3] + 1) ¦ Vec3(<vector>.xy, <float>)""",
    "array": """f ¦ s ¦ m[<index>] ¦ m[:, <index>] ¦ m.T[<index>] ¦ own[<int>] ¦ <array>[<slice>]
        ¦ vs[:, 1] ¦ a.view(f32) ¦ GRID[<int>] ¦ own[0].copy() ¦ same(<array>) ¦ unchecked(<array>)""",
    "index": "i ¦ j ¦ 0 ¦ -1 ¦ z ¦ u ¦ big ¦ <int> ¦ <int>",
    "slice": ": ¦ 1: ¦ :-1 ¦ ::2 ¦ ::-1 ¦ <index>: ¦ <index>:<index> ¦ <int>:<int>:3",
    "tuple": """t ¦ INTS ¦ m.shape ¦ (<int>, <int>) ¦ [<int>, <int>] ¦ (*<tuple>, <int>) ¦ <tuple>[::-1]
        ¦ (<tuple> + <tuple>) ¦ Pair(<int>, <int>) ¦ (<tuple> * 2)""",
    "range": "range(3) ¦ range(<index>) ¦ range(<int>, <int>) ¦ range(<int>, <int>, <int>) ¦ range(9, <int>, -2)",
    "items": "LONG ¦ <range> ¦ <tuple> ¦ <array> ¦ <vector> ¦ reversed(<range>) ¦ reversed(<array>)",
    "simple": """pass ¦ j = <int> ¦ j <arithmetic>= <int> ¦ x = <float> ¦ x <arithmetic>= <float> ¦ x += 0.1
        ¦ y = <float> ¦ p = <bool> ¦ z = <other> ¦ z += 100 ¦ q = <number> ¦ q = <items> ¦ q: <type> = <number>
        ¦ v = <vector> ¦ v.xy = <vector>.yz ¦ v[<int>] <arithmetic>= <float> ¦ s = s[<slice>] ¦ s = <array>
        ¦ t = <int>, <int> ¦ j, *q = <items> ¦ x, y = y, x ¦ r = rs[<index>] ¦ r.v += <vector>
        ¦ a[<index>] = <int> ¦ a[<index>] = <int> ¦ f[<index>] = <float> ¦ d[<index>] += <number>
        ¦ d[<index>] = x ¦ h[<index>] = <number> ¦ bf[<index>] = <float> ¦ b[<index>] = <other>
        ¦ on[<index>] = <bool> ¦ g[<index>] = T(<number>) ¦ vs[<index>] = <vector> ¦ vs[<index>].y = <float>
        ¦ tile[<index>] = <int> ¦ <array>[<index>] = <float> ¦ <array>[<slice>] = <float> ¦ m[<index>] = <array>
        ¦ own[:] *= <float> ¦ <array>.fill(<number>) ¦ rs[<index>] = r ¦ q = r.copy() ¦ barrier()
        ¦ print(<number>, f'{<float>:.2f}', <tuple>) ¦ assert <bool>, f'{<number>}' ¦ breakpoint()
        ¦ q = local(<type>, (K, 2)) ¦ q = zip(<items>, <items>) ¦ atomic_compare_exchange(f, <index>, <float>, 1)""",
    "head": """if <bool>: ¦ if <bool>: ¦ while <bool>: ¦ while True: ¦ for j in <range>: ¦ for q in <items>:
        ¦ for j, q in enumerate(<items>): ¦ for q, _ in zip(<items>, <items>): ¦ for j, _ in PAIRS:""",
    "type": "i8 ¦ i16 ¦ i32 ¦ i64 ¦ u8 ¦ u16 ¦ u32 ¦ u64 ¦ f16 ¦ f32 ¦ f64 ¦ int ¦ float ¦ bool ¦ T",
    "arithmetic": "+ ¦ + ¦ - ¦ - ¦ * ¦ * ¦ // ¦ % ¦ **",
    "bitwise": "& ¦ | ¦ ^ ¦ << ¦ >>",
    "compare": "< ¦ <= ¦ == ¦ != ¦ > ¦ >=",
    "logic": "and ¦ or",
    "sign": "- ¦ ~ ¦ + ¦ abs ¦ np.sign",
    "extreme": "min ¦ max",
    "reduce": "sum ¦ min ¦ max ¦ any",
    "atomic": "add ¦ min ¦ max ¦ exchange",
    "across": "sum ¦ max ¦ first ¦ inclusive_sum",
    "on_ints": "math.gcd ¦ np.minimum ¦ pow ¦ halving_add ¦ saturating_sub ¦ rounding_shift_right",
    "on_float": "abs ¦ math.sqrt ¦ math.exp ¦ np.log ¦ math.sin ¦ np.tanh ¦ np.floor ¦ math.erf",
    "on_floats": "math.atan2 ¦ math.hypot ¦ np.maximum ¦ np.copysign ¦ math.fmod ¦ pow",
    "odd": """None ¦ ... ¦ 's' ¦ b'ab' ¦ 1j ¦ () ¦ math.nan ¦ 1e999 ¦ 2**31 ¦ -2**31 ¦ 2**64 ¦ 10**400 ¦ 2**10**9
        ¦ 10**9 ¦ -10**9 ¦ range(10**12) ¦ range(10**30) ¦ np ¦ spv ¦ global_id ¦ u8 ¦ bf16 ¦ Vec3 ¦ Vec2[f16]
        ¦ Array[f32] ¦ RECORD ¦ ONE ¦ ONE[0] ¦ NOTHING ¦ GRID ¦ TABLE ¦ PAIRS ¦ OPTIONS ¦ ODD ¦ Pair ¦ config
        ¦ config.broken ¦ same ¦ unknown ¦ m ¦ c ¦ vs ¦ rs ¦ r ¦ on ¦ bf ¦ own ¦ tile ¦ q ¦ print() ¦ f'{i}' ¦ v.sum
        ¦ lambda: 1 ¦ [e for e in a] ¦ {1: 2} ¦ zip() ¦ <int> ¦ <float> ¦ <other> ¦ <bool> ¦ <vector> ¦ <array>
        ¦ <tuple> ¦ <items> ¦ <type> ¦ zip(<items>, <odd>) ¦ (<odd>, <odd>) ¦ (*<odd>,) ¦ <odd>[<odd>]
        ¦ <odd>[<slice>] ¦ <odd>[<odd>, <odd>] ¦ <odd>[<odd>:<odd>:<odd>] ¦ <odd>.<attribute>
        ¦ <odd>.<attribute>() ¦ <odd>.<attribute>(<odd>) ¦ <odd>(<odd>) ¦ (<odd> <arithmetic> <odd>)
        ¦ (<odd> <compare> <odd>) ¦ (<odd> in <odd>) ¦ f'{<odd>!r:>{<odd>}}' ¦ <function>()
        ¦ <function>(<odd>) ¦ <function>(<odd>) ¦ <function>(<odd>, <odd>) ¦ <function>(<number>, <odd>)
        ¦ <function>(<odd>, <odd>, <odd>) ¦ <function>(<array>, <index>, <odd>) ¦ <function>(<odd>, key=<odd>)""",
    "strange": """print(<odd>) ¦ x = <odd> ¦ x += <odd> ¦ j, x = <odd> ¦ q: <odd> = <odd> ¦ assert <odd>, <odd>
        ¦ q = <odd> if i else <odd> ¦ while i: q = <odd> ¦ for q in <odd>: print(q) ¦ (<odd>)[<odd>] = <odd>
        ¦ (<odd>)[<index>] += <odd> ¦ (<odd>).<attribute> = <odd> ¦ <array>[<slice>] = <odd> ¦ rs[0] = <odd>
        ¦ x = <function>(<odd>) ¦ x = <function>(<odd>, <odd>) ¦ x = <function>(<number>, <number>)""",
    "attribute": """x ¦ xy ¦ w ¦ n ¦ T ¦ shape ¦ size ¦ dtype ¦ itemsize ¦ view ¦ copy ¦ fill ¦ sum ¦ max ¦ dot
        ¦ astype ¦ clip ¦ bit_count ¦ real ¦ flat ¦ _replace ¦ __class__""",
}  # fmt: skip
RULES = {name: re.split(r"\s+¦ ", text) for name, text in GRAMMAR.items()}
RULES["function"] = [
    *"abs all any bool chr divmod enumerate float hasattr int isinstance len max min ord pow print".split(),  # noqa: SIM905
    *"range repr reversed round str sum type zip Pair np.clip np.dot np.dtype np.iinfo np.where".split(),  # noqa: SIM905
    *(f"math.{name}" for name in ("comb", "factorial", "isclose", "ldexp", "log", "prod", "trunc")),
    *(f"np.{name}" for name in ("add", "frexp", "less", "logical_and", "max", "round", "sum")),
    *(name for name in dir(lang) if name in spv.__all__ and not name.startswith("matrix")),
]
_HOLE = re.compile(f"<({'|'.join(RULES)})>")
_EXPRESSIONS = {"int", "other", "float", "number", "bool", "vector", "array", "index", "tuple"}
_EXPRESSIONS |= {"range", "items", "type"}


class _Writer:
    def __init__(self, data):
        self.random = Choices(data)
        self._mistakes = self.random.choice([0, 0, 0.01, 0.03, 0.15])

    def grown(self, name, depth):
        if name in _EXPRESSIONS and self.random.random() < self._mistakes:
            return f"({self.grown('odd', self.random.randint(0, 2))})"
        ends = [rule for rule in RULES[name] if depth <= 0 and not _HOLE.search(rule)]
        return _HOLE.sub(
            lambda hole: self.grown(hole[1], depth - self.random.randint(1, 2)),
            self.random.choice(ends or RULES[name]),
        )

    def block(self, depth, jumps):
        chance, lines = self.random.random, []
        for _ in range(self.random.randint(1, 3)):
            if depth and chance() < 0.4:
                head = self.grown("head", 3)
                inner = jumps if head.startswith("if") else [*jumps, "break", "continue"]
                lines += [head, _indented(self.block(depth - 1, inner))]
                if chance() < (0.5 if head.startswith("if") else self._mistakes):
                    lines += ["else:", _indented(self.block(depth - 1, jumps))]
            else:
                lines.append(self.grown("simple", 4))
        if chance() < 0.3:
            condition = f"if {self.grown('bool', 2)}: " * (chance() < 0.8)
            lines.insert(self.random.choice([0, len(lines)]), condition + self.random.choice(jumps))
        return "\n".join(lines)


def _indented(text):
    return textwrap.indent(text, "    ")


def _named_in(text, names):
    return [name for name in names if re.search(rf"(?<![.'\w]){name}\b(?!')", text)]


def _with_start(body, given=()):
    """Each variable that it names is set first."""
    for name in reversed(START):
        if name not in given and _named_in(body, [name]):
            body = f"{name} = {START[name]}\n{body}"
    return body


def source_from(data):
    """A module with the kernel `k`."""
    writer = _Writer(data)
    results = [f"return {writer.grown('int', 2)}" for _ in range(2)]
    helper = f"{writer.block(2, results)}\n{results[0]}".replace("HELPER", "same")
    helper = _with_start(helper, given=("j", "x"))
    passed = "".join(f"{name}, " for name in _named_in(helper, PARAMETERS))
    is_odd = writer.random.random() < 0.5  # One strange statement, which no other mistake hides.
    body = writer.grown("strange", 4) if is_odd else writer.block(3, ["return"])
    body += "\na[0], f[0] = j, x"
    body = _with_start(body.replace("HELPER(", f"helper({passed}"))
    parameters = ", ".join(f"{name}: {PARAMETERS[name]}" for name in _named_in(body, PARAMETERS))
    options = writer.random.choice(["", "fastmath=True, ", "bounds='zero', "])
    if re.search("tile|group|lane|local_id|barrier", helper + body) or writer.random.random() < 0.3:
        options += "workgroup=8"
    return (
        f"{HEADER}{BEFORE}def helper({passed}j, x):\n{_indented(helper)}\n"
        f"@spv.kernel({options})\ndef k({parameters}):\n{_indented(body)}\n"
    )


def python(data):
    source, names = source_from(data), {"__name__": "fuzzed"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            exec(compile(source, "<fuzzed>", "exec", dont_inherit=True), names)
        except SyntaxError:  # Python itself refuses it.
            return
    linecache.cache["<fuzzed>"] = (len(source), None, source.splitlines(True), "<fuzzed>")
    try:
        names["k"][1]
    except spv.Error as error:
        assert re.match(r"<fuzzed>:\d+", str(error)), f"it names no line: {error}"
        raise
