"""`print` and `assert`: each becomes a report, which the `log` pass expands."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from spvbuild.artifact.log import Field
from spvbuild.ir import Block, Op
from spvbuild.ir.intrinsics import REPORT
from spvbuild.transform.branches import set_terminator
from spvbuild.transform.reports import encode_message
from spvbuild_plugins.python import algebra
from spvbuild_plugins.python.errors import CompileError, evaluated
from spvbuild_plugins.python.model import dispatch, special_methods
from spvbuild_plugins.python.model.compounds import Complex
from spvbuild_plugins.python.model.convert import promote_all, typed
from spvbuild_plugins.python.model.pytrees import leaves
from spvbuild_plugins.python.model.types import BOOL, Compound
from spvbuild_plugins.python.model.values import (
    FixedList,
    Number,
    Text,
    class_of,
    describe,
    is_static,
    kind_of,
    tuple_items,
)

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker


class Log:
    """Writes a kernel's `print` and `assert` statements."""

    def __init__(self, w: Walker) -> None:
        self._w, self._emit = w, w.emit
        self._failures: list[Block] = []
        """The block that follows each failed assertion's report."""

    def parts_of(self, value: Any, conversion: str = "", spec: Any = "") -> list[Any]:
        """Split an f-string's field, or an argument of `print`, into text and numbers."""
        w = self._w
        if not isinstance(spec, str):
            raise CompileError("a format must be known at compile time")
        if re.search(r"\d{5}", spec):
            raise CompileError("this format is too wide")
        template = f"{{{conversion and '!'}{conversion}:{{}}}}"
        if is_static(value):
            return [evaluated(template.format, value, spec)]
        if isinstance(value, Text) and not spec:
            return value.parts
        if special_methods.has_generated_text(value) and not spec:
            return self._parts_of_dataclass(value)
        special_methods.reject(value, "printing", "__format__", "__str__", "__repr__")
        if isinstance(value, tuple) and not spec:
            return self._parts_of_tuple(value)
        if isinstance(value, Complex) or algebra.is_matrix(value):
            return self._parts_of_compound(value, template, conversion, spec)
        if not kind_of(value := w.vectorized(value)):
            raise CompileError(
                f"{describe(value)} cannot be shown; show its elements, one at a time"
            )
        number = typed(w, value, "print")
        example = np.zeros(number.type.components, number.type.dtype)
        evaluated(template.format, example if number.type.components > 1 else example[0], spec)
        return [
            (Field(number.type.dtype.str[1:], number.type.components, conversion, spec), number)
        ]

    def _parts_of_compound(
        self, value: Any, template: str, conversion: str, spec: str
    ) -> list[Any]:
        value = value if isinstance(value, Complex) else self._w.call(np.array, value)
        scalars = promote_all(self._w, leaves(value), "print")
        element = Compound(scalars[0].type, getattr(value, "shape", ()))
        evaluated(template.format, (example := np.zeros((), element.dtype))[()], spec)
        columns = example.shape[-1] if example.shape else 0
        return [(Field(example.dtype.str[1:], example.size, conversion, spec, columns), *scalars)]

    def _parts_of_dataclass(self, value: Any) -> list[Any]:
        cls = class_of(value)
        parts: list[Any] = []
        for each in filter(attrgetter("repr"), dataclasses.fields(cls)):
            item = self._w.read(dispatch.attribute(self._w, value, each.name))
            shown = self.parts_of(item, "r" if isinstance(item, str) else "s")
            parts += [", " * bool(parts) + f"{each.name}=", *shown]
        return [f"{cls.__qualname__}(", *parts, ")"]

    def _parts_of_tuple(self, value: Any) -> list[Any]:
        items, names = tuple_items(value), getattr(type(value), "_fields", None)
        parts: list[Any] = []
        for at, item in enumerate(items):
            shown = self.parts_of(item, "r" if isinstance(item, str) else "s")
            parts += [", " * (at > 0) + (f"{names[at]}=" if names else ""), *shown]
        if names:
            return [f"{type(value).__name__}(", *parts, ")"]
        if isinstance(value, FixedList):
            return ["[", *parts, "]"]
        return ["(", *parts, ",)" if len(items) == 1 else ")"]

    def print(self, parts: list[Any]) -> None:
        """Print a line that is made of what `parts_of` returned."""
        self._report(parts, is_failure=False)

    def check(self, condition: Any, message: Callable[[], Any]) -> None:
        """Assert a condition. The message is evaluated only where it fails."""
        if condition is not True:
            is_true = condition or self._emit.constant(BOOL, False)
            self.fail_if(self._emit.op(Op.LogicalNot, BOOL, is_true), message)

    def fail_if(self, condition: Number, message: Callable[[], Any]) -> None:
        """Fail as an assertion does, where the condition holds."""
        w, emit = self._w, self._emit

        def fail() -> None:
            variables = dict(w.frame.variables)
            self._report(self.parts_of(message(), "s"), is_failure=True)
            w.frame.variables = variables
            self._failures.append(emit.block)

        w.branch(condition, fail)

    def finish(self) -> None:
        """Make an invocation stop after a failure, unless others would then wait for it."""
        for block in () if self._w.uniformity.needs_all_invocations else self._failures:
            if not block.erased:
                set_terminator(block, self._emit.edit, Op.Return)

    def _report(self, parts: list[Any], is_failure: bool) -> None:
        fields = [part if isinstance(part, str) else part[0] for part in parts]
        values = [value for part in parts if not isinstance(part, str) for value in part[1:]]
        self._emit.intrinsic(REPORT, None, encode_message(is_failure, fields), *values)
