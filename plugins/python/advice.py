"""What to write in place of a function or a method that kernels do not have."""

from __future__ import annotations

from typing import Any

_ON_THE_HOST = "call it on the host, and pass the result as an argument"
_BY_NAMES = {
    "cumsum cumprod cumulative_sum cumulative_prod accumulate": (
        "keep a running total in a loop, or use spv.group_inclusive_sum across a workgroup"
    ),
    "sort sorted argsort partition argpartition median percentile quantile unique": (
        "for the best one use .argmax(), for a rank count (row < x).sum(), and otherwise sort in"
        " a loop, in spv.local(...) or in an array"
    ),
    "nonzero flatnonzero argwhere extract compress filter": (
        "its length would depend on the data; keep the shape with np.where(mask, x, 0), or take"
        " slots from a counter with spv.atomic_add"
    ),
    "append extend insert pop remove delete resize": (
        "a kernel's arrays have fixed lengths; use spv.local(T, most) and a count, or make a"
        " longer one with np.concatenate([v, [x]])"
    ),
    "isclose allclose": "write abs(a - b) <= atol + rtol * abs(b), with .all() for an array",
    "array_equal": "write (a == b).all()",
    "eig eigvals": "use np.linalg.eigh or eigvalsh, if the matrix is symmetric",
    "pinv lstsq matrix_rank cond": "derive it from np.linalg.svd",
    "cholesky qr slogdet": "use np.linalg's solve, inv, det or svd, or write it as a helper",
    "einsum tensordot kron": "write it with @, or as a product and .sum(axis=...)",
    "hstack dstack block": "assign each part to its own slice, or use np.concatenate",
    "array_split hsplit vsplit": "use np.split, or take slices",
    "tile repeat broadcast_to meshgrid": (
        "broadcast with x[:, None], or index with an expression, as in row[np.arange(n) // 2]"
    ),
    "pad roll": "join the parts with np.concatenate, as in np.concatenate([row[1:], row[:1]])",
    "tri": "compare indices, as in np.arange(n) <= i",
    "take take_along_axis choose": "index with the array, as in row[indices]",
    "put putmask place copyto": "assign to the array, as in row[:] = np.where(mask, x, row)",
    "transpose swapaxes moveaxis": "write .T, or choose the axes by indexing, as in a[:, h]",
    "squeeze expand_dims atleast_1d atleast_2d": "drop an axis with x[0], or add one with x[None]",
    "flip flipud fliplr": "take a slice, as in row[::-1]",
    "diff ediff1d": "subtract two slices, as in row[1:] - row[:-1]",
    "average": "write (x * weights).sum() / weights.sum()",
    "ptp": "write x.max() - x.min()",
    "linspace": "write start + step * np.arange(n)",
    "nansum nanmean nanmax nanmin nanstd nanvar nanargmax nanargmin nan_to_num": (
        "replace the NaNs first, as in np.where(np.isnan(x), 0, x)"
    ),
    "bincount histogram": "let each invocation count its own value, as in bins[v[i]] += 1",
    "searchsorted digitize bisect bisect_left bisect_right interp": (
        "count with (edges < x).sum(), or write a binary search with `while`"
    ),
    "convolve correlate": "multiply a window by the weights, as in row[i : i + n] @ weights",
    "softmax logsumexp log_softmax": "write it out, starting from np.exp(row - row.max())",
    "expit": "write 1 / (1 + np.exp(-x))",
    "erf erfc gamma gammaln": "use math's function, through np.vectorize for an array",
    "item tolist": "an element is already a number, and a row can be used as it is",
    "dict set frozenset": "make it at the top of the module, or use a tuple",
    "next iter": "write a `for` loop, with `break` after the first item",
    "reduce": "write a loop, or use sum, min, max or math.prod",
    "map": "write a generator expression, as in (f(x) for x in row)",
}
ADVICE = {name: advice for names, advice in _BY_NAMES.items() for name in names.split()}
"""The advice for each name."""
_BY_MODULES = {
    ("random", "numpy.random", "secrets"): "make a generator with spv.Random(seed, stream)",
    ("time", "datetime"): "a kernel has no clock; pass the time as an argument",
    ("numpy.fft",): "write the butterflies as loops, or transform on the host",
    ("itertools",): "write nested loops, or use itertools.product",
}


def advice_for(callee: Any, name: str, are_constants: bool) -> str:
    """The advice for a call. With `are_constants`, its arguments are known at compile time."""
    owner = getattr(callee, "__self__", None)
    modules = [f"{getattr(each, '__module__', '')}." for each in (callee, type(owner))]
    by_module = (
        advice
        for names, advice in _BY_MODULES.items()
        if any(module.startswith(f"{each}.") for each in names for module in modules)
    )
    if found := ADVICE.get(name) or next(by_module, ""):
        return found
    if are_constants:
        return f"compute it at the top of the module, or {_ON_THE_HOST}"
    return "write it as a helper, from arithmetic, NumPy's ufuncs and loops"
