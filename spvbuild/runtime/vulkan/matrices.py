"""Names the cooperative matrices and products that a module needs, once it is specialized.

They are read from the module itself, as a manifest lists them only for a Python kernel.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import NamedTuple

from spvbuild.artifact.function import matrix_feature, product_feature
from spvbuild.runtime.device.words import Words, instructions

_OP_TYPE_BOOL, _OP_TYPE_INT, _OP_TYPE_FLOAT, _OP_TYPE_MATRIX = 20, 21, 22, 4456
_OP_SPEC_OPERATION, _OP_FUNCTION, _OP_DECORATE, _OP_MULTIPLY_ADD = 52, 54, 71, 4459
_OP_EXTRACT, _OP_SELECT = 81, 169
_TRUTHS = {41: 1, 42: 0, 46: 0, 48: 1, 49: 0}
"""By opcode, the value of each constant that has no operand."""
_NUMBERS, _COMPOSITES = (43, 50), (44, 51)
_SPEC_ID, _SUBGROUP_SCOPE, _SATURATES = 1, 3, 16
_USES = dict(enumerate(["a", "b", "accumulator"]))
# fmt: off
_UNSIGNED: dict[int, Callable[..., int]] = {
    113: operator.pos, 126: operator.neg, 128: operator.add, 130: operator.sub, 132: operator.mul,
    134: operator.floordiv, 137: operator.mod, 164: operator.eq, 165: operator.ne,
    166: operator.or_, 167: operator.and_, 168: operator.not_, 170: operator.eq, 171: operator.ne,
    172: operator.gt, 174: operator.ge, 176: operator.lt, 178: operator.le, 194: operator.rshift,
    196: lambda a, b: a << min(b, 64), 197: operator.or_, 198: operator.xor, 199: operator.and_,
    200: operator.invert,
}
_SIGNED: dict[int, Callable[..., int]] = {
    114: operator.pos, 135: lambda a, b: int(a / b), 138: lambda a, b: a - b * int(a / b),
    139: operator.mod, 173: operator.gt, 175: operator.ge, 177: operator.lt, 179: operator.le,
    195: operator.rshift,
}
"""By opcode, the scalar operations of `OpSpecConstantOp`, by how they read their operands."""
# fmt: on


class _Matrix(NamedTuple):
    dtype: str
    scope: int
    rows: int
    columns: int
    use: int


def product_name(shape: tuple[int, ...], dtypes: tuple[str, ...], saturates: bool) -> str:
    """Name a product by M, N and K, and the dtypes of a, b, the accumulator and the result."""
    (m, n, k), (a, b, c, result) = shape, dtypes
    name = product_feature(m, n, k, a, b, c)
    if result != c:
        name += f", giving {result[0]}{8 * int(result[1:])}"
    return name + ", saturating" * saturates


def matrices_in(spirv: bytes, constants: Mapping[int, bytes]) -> list[str]:
    """Return a module's matrix types and then its products, as `Device.has` names them."""
    declared, types, products = _Declarations(constants), {}, []
    in_functions = False
    for opcode, words in instructions(spirv):
        in_functions |= opcode == _OP_FUNCTION
        if not in_functions:
            declared.add(opcode, words)
        if words[2:] and words[1] in declared.matrices:  # That word is then a result's type.
            types[words[2]] = declared.matrices[words[1]]
        if opcode == _OP_MULTIPLY_ADD:
            products.append(_product([types[id] for id in (*words[3:6], words[2])], *words[6:]))
    return list(dict.fromkeys([*map(_name, declared.matrices.values()), *products]))


def _name(matrix: _Matrix) -> str:
    use = _USES.get(matrix.use, f"use {matrix.use}")
    name = matrix_feature(use, matrix.rows, matrix.columns, matrix.dtype)
    return name if matrix.scope == _SUBGROUP_SCOPE else f"{name}, in a scope other than a subgroup"


def _product(matrices: list[_Matrix], flags: int = 0) -> str:
    """The instruction, and not an integer's type, says whether it is signed."""
    dtypes = tuple(
        each.dtype if each.dtype[0] == "f" else "ui"[flags >> at & 1] + each.dtype[1:]
        for at, each in enumerate(matrices)
    )
    a, b, *_ = matrices
    return product_name((a.rows, b.columns, a.columns), dtypes, bool(flags & _SATURATES))


class _Declarations:
    """A module's number types, matrix types and integer constants."""

    def __init__(self, constants: Mapping[int, bytes]) -> None:
        self._constants, self._given = constants, dict[int, int]()
        self._dtypes, self._widths = dict[int, str](), dict[int, int]()
        self._values, self._parts = dict[int, int](), dict[int, Words]()
        self.matrices: dict[int, _Matrix] = {}

    def add(self, opcode: int, words: Words) -> None:
        if opcode == _OP_DECORATE and words[2] == _SPEC_ID and words[3] in self._constants:
            self._given[words[1]] = int.from_bytes(self._constants[words[3]], "little")
        elif opcode in (_OP_TYPE_INT, _OP_TYPE_FLOAT):
            kind = "f" if opcode == _OP_TYPE_FLOAT else "ui"[words[3]]
            self._dtypes[words[1]], self._widths[words[1]] = f"{kind}{words[2] // 8}", words[2]
        elif opcode == _OP_TYPE_BOOL:
            self._widths[words[1]] = 1
        elif opcode == _OP_TYPE_MATRIX:
            numbers = (self._values.get(id, 0) for id in words[3:])
            self.matrices[words[1]] = _Matrix(self._dtypes[words[2]], *numbers)
        elif opcode in _COMPOSITES:
            self._parts[words[2]] = words[3:]
        elif opcode in _TRUTHS or opcode in _NUMBERS:
            default = _TRUTHS.get(opcode, sum(w << 32 * at for at, w in enumerate(words[3:])))
            self._set(words, self._given.get(words[2], default))
        elif opcode == _OP_SPEC_OPERATION:
            self._set(words, self._evaluate(words[3], words[4:]))

    def _set(self, words: Words, value: int) -> None:
        width = self._widths[words[2]] = self._widths.get(words[1], 32)
        self._values[words[2]] = value & (1 << width) - 1

    def _evaluate(self, opcode: int, operands: Words) -> int:
        """What is undefined, or is computed from whole vectors, is 0: no device has that size."""
        try:
            if opcode == _OP_EXTRACT:
                id = operands[0]
                for index in operands[1:]:
                    id = self._parts[id][index]
                return self._values[id]
            values = [self._values[id] for id in operands]
            if opcode == _OP_SELECT:
                return values[1] if values[0] else values[2]
            if opcode in _SIGNED:
                signs = (1 << self._widths[id] - 1 for id in operands)
                return _SIGNED[opcode](*((v ^ s) - s for v, s in zip(values, signs, strict=True)))
            return _UNSIGNED[opcode](*values)
        except (LookupError, ZeroDivisionError, ValueError):
            return 0
