"""Assignment to an array or a record, with NumPy's broadcasting."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.library import arrays
from spvbuild_plugins.python.model import access, sequences
from spvbuild_plugins.python.model.types import Type
from spvbuild_plugins.python.model.values import Number, describe, kind_of
from spvbuild_plugins.python.model.views import View, field

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker


def assign_to(w: Walker, target: View, value: Any) -> None:
    if target.axes:
        _fill(w, target, value)
    elif isinstance(target.element, np.dtype):
        _set_record(w, target, target.element.names or (), value)
    elif isinstance(value, View) and len(value.axes) == 1 and target.element.lanes > 1:
        access.store(w, target, tuple(sequences.unpacked(w, value, target.element.lanes)))
    else:
        access.store(w, target, value)


def _fill(w: Walker, target: View, value: Any) -> None:
    access.require_limits(w, target)
    # The same axes from another start are another row, or this very one.
    is_near = isinstance(value, View) and value.storage.key == target.storage.key
    if is_near and value.axes and not _are_rows(target, value):
        raise CompileError(
            "these two slices may overlap; copy them with a loop, in the right order"
        )
    is_record = isinstance(target.element, np.dtype) and isinstance(value, tuple)
    wanted, given = _rank(target), 0 if is_record else _rank(value)
    if given > wanted:
        raise CompileError(f"{describe(value)} has more axes than {describe(target)}; index it")
    if isinstance(value, Number) and given == wanted:
        value = tuple(w.lanes_of(value))
    w.call(arrays.fill if given < wanted else arrays.copy_into, target, value)


def _are_rows(a: View, b: View) -> bool:
    is_sliced = any("slice" in axis.part for axis in a.axes)
    return a.axes == b.axes and a.storage is b.storage and not is_sliced


def _rank(value: Any) -> int:
    """A vector's lanes are an axis, as they are on the host."""
    if isinstance(value, View):
        return len(value.axes) + (isinstance(value.element, Type) and value.element.lanes > 1)
    if isinstance(value, tuple | list):
        return 1 + max(map(_rank, value), default=0)
    if isinstance(value, Number):
        return int(value.type.lanes > 1)
    return value.ndim if isinstance(value, np.ndarray) else 0


def _set_record(w: Walker, place: View, names: tuple[str, ...], value: Any) -> None:
    if isinstance(value, View) and not value.axes and isinstance(value.element, np.dtype):
        value = tuple(w.read(field(w, value, name)) for name in value.element.names or ())
    elif isinstance(value, np.void):
        value = tuple(value[name] for name in value.dtype.names or ())
    elif kind_of(value):
        value = (value,) * len(names)
    if not isinstance(value, tuple) or len(value) != len(names):
        raise CompileError(
            f"this record takes a record or ({', '.join(names)}), not {describe(value)}"
        )
    for name, part in zip(names, value, strict=True):
        assign_to(w, field(w, place, name), part)
