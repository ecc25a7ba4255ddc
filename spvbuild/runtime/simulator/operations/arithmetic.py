"""Component-wise operations, as `ir.semantics` defines them, and integer dot products."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from spvbuild.ir import Decoration, Op
from spvbuild.ir.semantics import SEMANTICS, Components, Semantics, as_kind
from spvbuild.runtime.simulator.builder import RULES, Builder, Value, map_scalars, rule, scalars
from spvbuild.runtime.simulator.machine import BOOL, DType, Register
from spvbuild.runtime.simulator.operations.composites import bitcast
from spvbuild.runtime.simulator.reports import Unsupported

_TO_NEAREST = (0,)
_PAIRS = (Op.IAddCarry, Op.ISubBorrow, Op.UMulExtended, Op.SMulExtended)


def apply(
    build: Builder, semantics: Semantics, dtypes: Sequence[DType], *inputs: Register
) -> Value:
    """Emits a scalar operation. Returns one register, or a pair if there are two `dtypes`."""
    function, is_defined = _for_dtypes(semantics, tuple(r.dtype for r in inputs), tuple(dtypes))
    outputs = build.compute(function, inputs, dtypes, is_defined)
    return tuple(outputs) if dtypes[1:] else outputs[0]


@cache
def _for_dtypes(
    semantics: Semantics, given: tuple[DType, ...], results: tuple[DType, ...]
) -> tuple[Callable[..., Any], Callable[..., Any] | None]:
    """The semantics' `compute` and `is_defined`, adapted to the dtypes of registers."""
    compute, read_as = semantics.compute, tuple(semantics.dtypes(given))
    produced = [
        as_kind(dtype, semantics.gives) if dtype.kind == "u" else dtype for dtype in results
    ]

    def read(values: Sequence[Components]) -> Any:
        return values if read_as == given else map(np.ndarray.view, values, read_as)

    def function(*values: Components) -> Any:
        found = compute(*read(values))
        if results[1:]:
            return tuple(
                f.astype(m).view(r) for f, m, r in zip(found, produced, results, strict=True)
            )
        return found.astype(produced[0], copy=False).view(results[0])

    def is_defined(*values: Components) -> Any:
        return semantics.is_defined and semantics.is_defined(produced[0], *read(values))

    is_direct = read_as == given and not results[1:]
    is_direct = is_direct and compute(*(np.empty(0, dtype) for dtype in given)).dtype == results[0]
    return compute if is_direct else function, is_defined if semantics.is_defined else None


def componentwise(semantics: Semantics, build: Builder, *operands: Value) -> Value:
    """The rule for an operation that applies to each component of its operands."""
    if build.origin.decoration(Decoration.FPRoundingMode) not in (None, _TO_NEAREST):
        raise Unsupported("an FPRoundingMode other than RTE")
    return map_scalars(partial(apply, build, semantics, build.dtypes()[:1]), *operands)


def pairs(semantics: Semantics, build: Builder, dtypes: Sequence[DType], *operands: Value) -> Value:
    """Emits an operation with two results, and returns two scalars or two vectors."""
    found = map_scalars(partial(apply, build, semantics, dtypes), *operands)
    return found if isinstance(operands[0], Register) else tuple(zip(*found, strict=True))


def as_struct(semantics: Semantics, build: Builder, *operands: Value) -> Value:
    """The rule for an operation that returns a struct of two results."""
    dtypes = build.dtypes()
    return pairs(semantics, build, [dtypes[0], dtypes[-1]], *operands)


for _operation, _semantics in SEMANTICS.items():
    if _operation != Op.Select:
        RULES[_operation] = partial(
            as_struct if _operation in _PAIRS else componentwise, _semantics
        )


@rule(Op.MatrixTimesScalar)
def _scale(build: Builder, matrix: Value, factor: Register) -> Value:
    return build.rules[Op.FMul if factor.dtype.kind == "f" else Op.IMul](build, matrix, factor)


@rule(Op.Any, Op.All)
def _any_or_all(build: Builder, vector: Value) -> Value:
    semantics = SEMANTICS[Op.LogicalOr if build.origin.op == Op.Any else Op.LogicalAnd]
    return reduce(partial(apply, build, semantics, [BOOL]), vector)


def saturating_add(total: Components, more: Components) -> Components:
    """The sum of two integer arrays, clamped to the range of the first one's dtype."""
    limits = np.iinfo(total.dtype)
    exact = total.astype(object) + more.astype(object)
    return exact.clip(limits.min, limits.max).astype(total.dtype)  # type: ignore[no-any-return]


def _integer_dot(kinds: str, build: Builder, a: Value, b: Value, *rest: Any) -> Value:
    (dtype,) = build.dtypes()
    if isinstance(a, Register):
        a, b = (tuple(bitcast(build, [packed], np.dtype("u1"))) for packed in (a, b))

    def dot(*parts: Components) -> Any:
        wide = [part.astype(dtype) for part in parts]
        return sum(map(np.multiply, wide[: len(a)], wide[len(a) :]))

    semantics = Semantics(kinds[0] * len(a) + kinds[1], "u", dot)
    total = apply(build, semantics, [dtype], *scalars((a, b)))
    if rest and isinstance(rest[0], Register):
        return apply(build, Semantics(kinds[0], kinds[0], saturating_add), [dtype], total, rest[0])
    return total


for _name, _kinds in [("S", "ii"), ("U", "uu"), ("SU", "iu")]:
    for _ending in ("", "AccSat"):
        RULES[getattr(Op, f"{_name}Dot{_ending}")] = partial(_integer_dot, _kinds)
