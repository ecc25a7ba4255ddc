"""Arithmetic on what the host knows at launch, which builds the manifest's expressions."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import Any

from spvbuild.artifact.conditions import OPERATORS, Expression, Value, all_of

_IDENTITY = {"+": 0, "-": 0, "*": 1, "//": 1}


class Size:
    """A launch expression with operators. Comparisons give 0 or 1, and `&` and `|` join them."""

    __slots__ = ("expression",)

    def __init__(self, expression: Expression | Size) -> None:
        self.expression: Expression = getattr(expression, "expression", expression)  # type: ignore[arg-type]

    def __add__(self, other: Size | int) -> Size:
        return _apply("+", self, other)

    def __sub__(self, other: Size | int) -> Size:
        return _apply("-", self, other)

    def __mul__(self, other: Size | int) -> Size:
        return _apply("*", self, other)

    def __floordiv__(self, other: Size | int) -> Size:
        return _apply("//", self, other)

    def __rfloordiv__(self, other: int) -> Size:
        return _apply("//", other, self)

    def __le__(self, other: Size | int) -> Size:
        return _apply("<=", self, other)

    def __ge__(self, other: Size | int) -> Size:
        return _apply("<=", other, self)

    def __and__(self, other: Size | int) -> Size:
        both = (self.expression, Size(other).expression)
        return Size(0 if 0 in both else all_of(*both))

    def __or__(self, other: Size | int) -> Size:
        parts = [each for each in (self.expression, Size(other).expression) if each != 0] or [0]
        return Size(1 if 1 in parts else ("or", *parts) if parts[1:] else parts[0])

    def is_multiple_of(self, other: Size | int) -> Size:
        """The condition that the size is divisible by the other."""
        return _apply("==", self // other * other, self)

    def ceil_div(self, other: Size | int) -> Size:
        """The quotient, rounded up."""
        return (self + (other - 1)) // other

    def next_power_of_two(self) -> Size:
        """The least power of two that is not below the size."""
        return _apply("<<", 1, self.ceil_log2())

    def ceil_log2(self) -> Size:
        """The logarithm to base 2, rounded up."""
        return _apply("bits", self - 1)

    def min(self, other: Size | int) -> Size:
        """The smaller of the two sizes."""
        return _apply("min", self, other)

    def max(self, other: Size | int) -> Size:
        """The larger of the two sizes."""
        return _apply("max", self, other)

    __radd__, __rmul__ = __add__, __mul__


SUBGROUP_SIZE = Size(Value("subgroup size", (), "the subgroup's size"))


def product(sizes: Iterable[Size | Expression]) -> Size:
    """The product of the sizes; 1 if there are none."""
    return reduce(Size.__mul__, map(Size, sizes), Size(1))


def _apply(operator: str, *operands: Any) -> Size:
    if not all(isinstance(each, Size | int) for each in operands):
        return NotImplemented  # type: ignore[no-any-return]
    parts = [Size(each).expression for each in operands]
    if all(isinstance(part, int) for part in parts):
        return Size(int(OPERATORS[operator](*parts)))
    if parts[-1] == _IDENTITY.get(operator):
        return Size(parts[0])
    is_neutral = operator in "+*" and parts[0] == _IDENTITY[operator]
    return Size(parts[1] if is_neutral else (operator, *parts))
