"""Operands that are hard for each maths function, and its error in units in the last place."""

import math

import numpy as np

ONE_OPERAND = """sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan
sinh cosh tanh arcsinh arccosh arctanh degrees radians"""
EXPRESSIONS = [
    *(f"np.{name}(a)" for name in ONE_OPERAND.split()),
    *(f"math.{name}(a)" for name in ("erf", "erfc", "gamma", "lgamma")),
    *(f"np.{name}(a, b)" for name in ("arctan2", "hypot", "logaddexp", "logaddexp2")),
    *("a / b", "a ** b", "math.log(a, b)"),
    *(f"a ** {power}" for power in (5, 6, 15, 0.5, -1, -1.5, -15.5)),
]


def of_every_size(rng, dtype, count):
    info = np.finfo(dtype)
    sizes = np.ldexp(rng.uniform(1, 2, count), rng.integers(info.minexp, info.maxexp, count))
    return np.minimum(sizes, info.max) * rng.choice([-1, 1], count)


def operands(dtype, count, seed=0):
    """Two arrays of about 12 times `count` normal numbers."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    reach = math.log(info.max)

    def spread(low, high):
        return rng.uniform(low, high, count)

    def tiny():
        return 2 ** spread(-info.nmant - 2, 0) * rng.choice([-1, 1], count)

    bases = [2 ** spread(-1, 1), 1 + tiny() / 2]
    edges = [info.tiny, info.max, 1, 2, 0.5, 3, 10, 4096, 2**20, 16367173 * 2.0**72, 252.898208618]
    if info.bits == 64:
        edges.append(math.ldexp(6381956970095103, 797))  # The nearest to a quarter turn.
    edges = np.array([*edges, *np.negative(edges)], float).clip(-info.max, info.max)
    with np.errstate(all="ignore"):
        pairs = [
            (of_every_size(rng, dtype, count), of_every_size(rng, dtype, count)),
            (of_every_size(rng, dtype, count), spread(-1, 1)),
            (spread(-1, 1), spread(-1, 1)),
            (spread(-4, 4), spread(-4, 4)),
            (spread(-30, 30), np.rint(spread(-20, 20))),
            (spread(-1.5 * reach, 1.5 * reach), spread(-10, 10)),
            (spread(-reach / 2, reach / 2), of_every_size(rng, dtype, count)),
            (tiny(), spread(-reach, 0)),
            (np.rint(spread(-8, 4)) + tiny(), 1 + tiny()),
            (np.rint(2 ** spread(0, min(info.nmant + 8, info.maxexp - 1))) * (np.pi / 2), tiny()),
            *((base, spread(-reach, reach) / np.log(base)) for base in bases),
            [grid.ravel() for grid in np.meshgrid(edges, edges)],
        ]
        a, b = (np.concatenate(each).astype(dtype) for each in zip(*pairs, strict=True))
    return a[keep := is_normal(a) & is_normal(b)], b[keep]


def is_normal(x, dtype=None):
    info = np.finfo(dtype or x.dtype)
    return (abs(x) >= info.tiny) & (abs(x) <= info.max)


class _Math:
    """`math` on arrays, with NaN where it raises."""

    def __getattr__(self, name):
        def one(*values):
            try:
                return getattr(math, name)(*values)
            except (ArithmeticError, ValueError):
                return math.nan

        return np.vectorize(one, [float])


def reference(expression, a, b):
    """The exact result: NumPy's in its longest floats, or `math`'s, good to a few ULP of an f64."""
    names = {"np": np, "math": _Math(), "a": np.longdouble(a), "b": np.longdouble(b)}
    with np.errstate(all="ignore"):
        return eval(expression, names)


def cancellation(expression, a, b, exact):
    """The size of the terms that may cancel, in the few cases where the error is in their ULP."""
    if "logaddexp" in expression:
        return np.where(np.maximum(a, b) < 0, exact - np.maximum(a, b), 0)
    return np.where(a < -2, 0.5, 0) if "lgamma" in expression else 0


def errors(found, exact, floor=0):
    """The errors, in ULP of the larger of `exact` and `floor`; 0 where `exact` is not normal."""
    info = np.finfo(found.dtype)
    with np.errstate(all="ignore"):
        unit = np.ldexp(
            np.longdouble(1), np.frexp(np.maximum(abs(exact), floor))[1] - 1 - info.nmant
        )
        error = np.nan_to_num(abs(found - exact) / unit, nan=np.inf, posinf=np.inf)
    return np.where(is_normal(exact, found.dtype), error, 0).astype(float)
