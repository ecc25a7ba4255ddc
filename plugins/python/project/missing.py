"""Stands in for what a module could not get while its package was built."""

from __future__ import annotations

from typing import Any, NoReturn


class MissingUsed(BaseException):
    """No `Exception`, so that the module's own handlers cannot put another value in its place."""


class Missing:
    def __init__(self, why: str) -> None:
        object.__setattr__(self, "_why", why)

    def why(self) -> str:
        return object.__getattribute__(self, "_why")  # type: ignore[no-any-return]

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise MissingUsed(Missing.why(self))


_USES = "getattr setattr call getitem setitem iter len bool str repr format index int float eq ne"
_OPERATORS = "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor"
for _use in (*_USES.split(), "lt", "le", "gt", "ge", "neg", "enter", "exit", "contains"):
    setattr(Missing, f"__{_use}__", Missing._refuse)
for _use in _OPERATORS.split():
    setattr(Missing, f"__{_use}__", Missing._refuse)
    setattr(Missing, f"__r{_use}__", Missing._refuse)
