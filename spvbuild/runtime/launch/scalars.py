"""Packs push constants and specialization constants."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from spvbuild.artifact.conditions import Value
from spvbuild.artifact.layout import Member, Scalar, extent
from spvbuild.artifact.manifest import Constant
from spvbuild.errors import ArgumentTypeError, suggestion
from spvbuild.runtime.arrays.packing import Packed

FORMATS = {np.dtype(code).str[1:]: code for code in "bBhHiIqQefd"} | {"b1": "B"}
REFUSALS = (struct.error, OverflowError, TypeError)
"""What `PushConstants.pack_quickly` raises for a value that does not fit."""


class PushConstants:
    def __init__(self, members: Sequence[Member], names: Sequence[str]) -> None:
        self._members, self._names = members, names
        format, end = "<", 0
        for _, offset, layout in members:
            code = FORMATS[layout.dtype] if isinstance(layout, Scalar) else f"{extent(layout)}s"
            format, end = f"{format}{offset - end}x{code}", offset + extent(layout)
        self._struct = struct.Struct(f"{format}{-end % 4}x")
        self.nbytes = self._struct.size
        self._are_scalars = all(isinstance(member.layout, Scalar) for member in members)
        self.pack_quickly: Callable[..., bytes] = (
            self._struct.pack if self._are_scalars else self.pack
        )

    def pack(self, *values: Any) -> bytes:
        """Like `pack_quickly`, but an error names the parameter."""
        if self._are_scalars:
            try:
                return self._struct.pack(*values)
            except REFUSALS:
                pass
        data = bytearray(self.nbytes)
        for (_, offset, layout), name, value in zip(
            self._members, self._names, values, strict=True
        ):
            size = extent(layout)
            data[offset : offset + size] = (
                Packed(layout, value, name, convert=True).bytes[:size].data
            )
        return bytes(data)


class Constants:
    """Specialization constants, given by name or by id."""

    def __init__(
        self, declared: Sequence[Constant], values: Mapping[str | int, Any], kernel: str
    ) -> None:
        known: dict[str | int, Constant] = {k: c for c in declared for k in (c.id, c.name or c.id)}
        self.packed: dict[int, bytes] = {}
        for key, value in values.items():
            if key not in known:
                hint = suggestion(str(key), [c.name or str(c.id) for c in declared])
                raise ArgumentTypeError(f"{kernel} has no specialization constant {key!r}{hint}")
            _, id, dtype = known[key]
            data = Packed(Scalar(dtype), value, f"{kernel}: {key}", convert=True).bytes.tobytes()
            self.packed[id] = data.ljust(4, b"\0") if dtype == "b1" else data

    def value_of(self, constant: Value) -> int:
        id, dtype, default = constant.place
        return int(
            struct.unpack(FORMATS[dtype], self.packed[id])[0] if id in self.packed else default
        )
