"""Arrays on which NumPy's functions are the worst device's.

Vulkan defines the accuracy of most operations by a formula. Run on these arrays, a formula inherits
the errors of its steps.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import Any, ClassVar

import numpy as np

from spvbuild.ir.semantics import Components
from spvbuild.runtime.simulator.pessimism.accuracy import BOUNDED, divide, sqrt
from spvbuild.runtime.simulator.pessimism.rounding import FloatControls, flush

_INHERITED: dict[Any, Callable[..., Any]] = {
    np.radians: lambda x: x * (np.pi / 180),
    np.degrees: lambda x: x * (180 / np.pi),
    np.tan: lambda x: np.sin(x) / np.cos(x),
    np.arcsin: lambda x: np.arctan2(x, np.sqrt(1 - x * x)),
    np.arccos: lambda x: np.arctan2(np.sqrt(1 - x * x), x),
    np.sinh: lambda x: (np.exp(x) - np.exp(-x)) * 0.5,
    np.cosh: lambda x: (np.exp(x) + np.exp(-x)) * 0.5,
    np.tanh: lambda x: np.sinh(x) / np.cosh(x),
    np.arcsinh: lambda x: np.log(x + np.sqrt(x * x + 1)),
    np.arccosh: lambda x: np.log(x + np.sqrt(x * x - 1)),
    np.arctanh: lambda x: np.log((1 + x) / (1 - x)) * 0.5,
    np.power: lambda x, y: np.exp2(y * np.log2(x)),
}


class _Inexact(np.ndarray[Any, Any]):
    functions: ClassVar[dict[Any, Callable[..., Components]]]

    def __array_ufunc__(self, ufunc: Any, method: str, *given: Any, **options: Any) -> Any:
        if ufunc in _INHERITED:
            return _INHERITED[ufunc](*given)
        plain = [np.asarray(x, self.dtype if np.isscalar(x) else None) for x in given]
        if (function := self.functions.get(ufunc)) is None:
            found = getattr(ufunc, method)(*plain, **options)
        elif method == "__call__":
            found = function(*plain)
        else:  # `reduce` or `accumulate`
            scan = list(accumulate(np.moveaxis(plain[0], options["axis"], 0), function))
            found = scan[-1] if method == "reduce" else np.stack(scan, options["axis"])
        is_float = isinstance(found, np.ndarray) and found.dtype.kind == "f"
        return found.view(type(self)) if is_float else found


@cache
def _array_type(controls: FloatControls) -> type[_Inexact]:
    def unless_exact(
        name: str, inexact: Callable[..., Components], exact: Any
    ) -> Callable[..., Components]:
        def compute(*values: Components) -> Components:
            is_exact = controls.is_exact(name, values[0])
            return flush(exact(*map(flush, values))) if is_exact else inexact(*values)

        return compute

    class Inexact(_Inexact):
        functions: ClassVar = BOUNDED | {
            np.add: controls.add,
            np.subtract: controls.subtract,
            np.multiply: controls.multiply,
            np.divide: unless_exact("division", divide, np.divide),
            np.sqrt: unless_exact("sqrt", sqrt, np.sqrt),
        }

    return Inexact


def inexactly(controls: FloatControls, formula: Callable[..., Any]) -> Callable[..., Any]:
    """`formula` as the worst device computes it. The function takes and gives plain arrays."""
    inexact = _array_type(controls)

    def compute(*values: Components) -> Any:
        found = formula(
            *(controls.flush(x).view(inexact) if x.dtype.kind == "f" else x for x in values)
        )
        if isinstance(found, tuple):
            return tuple(controls.flush(np.asarray(part)) for part in found)
        return controls.flush(np.asarray(found))

    return compute
