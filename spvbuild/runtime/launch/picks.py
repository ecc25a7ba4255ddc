"""Which build of a generic kernel fits a call's arguments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from spvbuild.artifact.layout import Layout, Repeat, Scalar, Struct
from spvbuild.errors import ArgumentTypeError
from spvbuild.runtime.arrays.packing import layout_of
from spvbuild.runtime.launch.program import Loaded

_USUAL: dict[type, list[str]] = {float: ["f4", "f8", "f2"], bool: ["b1"]}
_USUAL[int] = ["i4", "i8", "u4", "u8", "i2", "u2", "i1", "u1", *_USUAL[float]]


class Pick(NamedTuple):
    """What one build takes for a parameter that chooses among the builds."""

    axes: int
    element: Layout

    @property
    def lanes(self) -> tuple[int | None, ...]:
        return (self.element.length,) if isinstance(self.element, Repeat) else ()

    def incompatibility(self, value: Any) -> tuple[bool, int] | None:
        """The less, the better. None for another dtype; a wrong shape gets its own error later."""
        element = self.element.element if isinstance(self.element, Repeat) else self.element
        shape = (len(value),) if isinstance(value, tuple | list) else getattr(value, "shape", ())
        is_misshapen = len(shape) < self.axes or shape[self.axes :] != self.lanes
        if isinstance(element, Scalar):
            dtypes = _dtypes_for(value)
            return (is_misshapen, dtypes.index(element.dtype)) if element.dtype in dtypes else None
        if not isinstance(dtype := getattr(value, "dtype", None), np.dtype):
            return None
        given = layout_of(dtype)
        return (is_misshapen, given != element) if _spelt(given) == _spelt(element) else None


def picks_of(build: Loaded) -> dict[str, Pick]:
    if not (function := build.build.entries[0].function):
        return {}
    taken = {each.name: Pick(0, each.layout) for each in function.scalars}
    taken |= {each.name: Pick(each.axes, each.element) for each in function.arrays}
    return {name: taken.get(name) or Pick(0, Scalar(dtype)) for name, dtype in function.picks}


def kind_of(value: Any, by_shape: bool) -> Any:
    """Equal for arguments that choose alike. `by_shape` is for builds that differ in lanes."""
    if (dtype := getattr(value, "dtype", None)) is not None:
        return (dtype, value.ndim, min(value.shape[-1:], (5,))) if by_shape else dtype
    if isinstance(value, tuple | list) and value:
        return len(value), kind_of(value[0], by_shape)
    return type(value)


def build_for(given: Mapping[str, Any], builds: Sequence[Loaded], kernel: str) -> Loaded:
    offers = list(map(picks_of, builds))
    misfits: list[Any] = [
        [offer[name].incompatibility(given[name]) for name in given] for offer in offers
    ]
    if fitting := [
        (incompatibility, at)
        for at, incompatibility in enumerate(misfits)
        if None not in incompatibility
    ]:
        return builds[min(fitting)[1]]
    offered = " or ".join(
        f"({', '.join(f'{name}: {_spelt(pick.element)}' for name, pick in offer.items())})"
        for offer in offers
    )
    have = ", ".join(f"{n}: {getattr(v, 'dtype', type(v).__name__)}" for n, v in given.items())
    raise ArgumentTypeError(f"{kernel} takes {offered}, not ({have})")


def _spelt(layout: Layout) -> str:
    """Without offsets, as a host array is repacked."""
    if isinstance(layout, Struct):
        return f"{{{', '.join(sorted(f'{m.name}: {_spelt(m.layout)}' for m in layout.members))}}}"
    if isinstance(layout, Repeat):
        return f"{_spelt(layout.element)}[{layout.length}]"
    return str(np.dtype(layout.dtype))


def _dtypes_for(value: Any) -> list[str]:
    """The best first."""
    if isinstance(value, tuple | list) and value:
        return _dtypes_for(value[0])
    if not isinstance(dtype := getattr(value, "dtype", None), np.dtype):
        return _USUAL.get(type(value), [])
    return ["u2" if dtype.name == "bfloat16" else dtype.str[1:]]
