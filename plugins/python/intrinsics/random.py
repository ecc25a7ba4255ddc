"""The steps of `spv.Random` that check its arguments, and choose their types."""

from __future__ import annotations

import ast
from typing import Any

from spvbuild.lang import random
from spvbuild_plugins.python.errors import evaluated
from spvbuild_plugins.python.intrinsics.registry import implements
from spvbuild_plugins.python.model.convert import as_type, promote_all, typed
from spvbuild_plugins.python.model.types import I32, U32
from spvbuild_plugins.python.model.values import is_static
from spvbuild_plugins.python.model.views import integer
from spvbuild_plugins.python.syntax.walker import Walker


@implements(random.words_of)
def _words_of(w: Walker, value: Any, what: str) -> Any:
    if is_static(value := integer(value, what)):
        return evaluated(random.words_of, value, what)
    number = typed(w, value, what)
    return as_type(w, number, U32), as_type(w, w.binary(ast.RShift, number, 32), U32)


@implements(random.inclusive_bounds)
def _inclusive_bounds(w: Walker, low: Any, high: Any) -> Any:
    for bound in (low, high):
        integer(bound, "a bound")
    if is_static((low, high)):
        return evaluated(random.inclusive_bounds, low, high)
    bounds = promote_all(w, (low, w.binary(ast.Sub, high, 1)), "integers")
    return tuple(as_type(w, each, I32) if each.type.bits < 32 else each for each in bounds)


@implements(random.one_of)
def _one_of(w: Walker, value: Any, *rest: Any) -> Any:
    return evaluated(random.one_of, value if is_static(value) else "a computed value", *rest)
