"""`print` and `assert`: each appends an entry to a buffer, which the loader reads."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spvbuild.artifact.function import LOG_HEADER, Message, Shown
from spvbuild.ir import Block, Decoration, Instruction, Op, StorageClass
from spvbuild.ir.intrinsics import UNCHECKED
from spvbuild.ir.names import Scope
from spvbuild.transform import remove_unreachable_blocks
from spvbuild.transform.branches import redirect
from spvbuild.transform.returns import unify_returns
from spvbuild_plugins.python.errors import CompileError, evaluated
from spvbuild_plugins.python.model import special_methods
from spvbuild_plugins.python.model.convert import as_type, bitcast, typed
from spvbuild_plugins.python.model.types import BOOL, U32
from spvbuild_plugins.python.model.values import (
    FixedList,
    Number,
    Text,
    describe,
    is_static,
    kind_of,
    tuple_items,
)

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker

_WORDS_FOR_PRINTS, _WORDS_FOR_FAILURES = 1 << 18, 1 << 10
_MAX_SEPARATE_REPORTS = 48
"""More asserts share one report, as drivers are slow to compile hundreds of atomic operations.

Fewer keep their own, as a proof after a loop may rest on a failure's plain `return`."""


class _Failure(NamedTuple):
    words: list[Number]
    start: Instruction
    """The branch to the code that reports it."""
    end: Block
    """The block after that code."""


class Log:
    def __init__(self, w: Walker) -> None:
        self._w, self._emit = w, w.emit
        self.messages: list[Message] = []
        self._variable: Any = None
        self._room: Any = None
        self._failures: list[_Failure] = []

    def parts_of(self, value: Any, conversion: str = "", spec: Any = "") -> list[Any]:
        """For an f-string's field, or an argument of `print`."""
        w = self._w
        if not isinstance(spec, str):
            raise CompileError("a format must be known at build")
        if re.search(r"\d{5}", spec):
            raise CompileError("this format is too wide")
        template = f"{{{conversion and '!'}{conversion}:{{}}}}"
        if is_static(value):
            return [evaluated(template.format, value, spec)]
        if isinstance(value, Text) and not spec:
            return value.parts
        special_methods.reject(value, "printing", "__format__", "__str__", "__repr__")
        if isinstance(value, tuple) and not spec:
            return self._parts_of_tuple(value)
        if not kind_of(value := w.vectorized(value)):
            raise CompileError(
                f"{describe(value)} cannot be shown; show its elements, one at a time"
            )
        number = typed(w, value, "print")
        example = np.zeros(number.type.components, number.type.dtype)
        evaluated(template.format, example if number.type.components > 1 else example[0], spec)
        return [(number, conversion, spec)]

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
        self._append(self._entry(parts, is_failure=False))

    def _entry(self, parts: list[Any], is_failure: bool) -> list[Number]:
        """The words of a new message's entry."""
        w, emit, number = self._w, self._emit, len(self.messages)
        assert emit.line is not None
        shown = [p if isinstance(p, str) else _shown(*p) for p in parts]
        self.messages.append(Message(*emit.line[:2], is_failure, tuple(shown)))
        values = [w.invocations.along("global_id", axis) for axis in range(3)]
        values += [
            component
            for part in parts
            if not isinstance(part, str)
            for component in w.components_of(part[0])
        ]
        return [emit.constant(U32, number), *(word for v in values for word in self._words(v))]

    def _append(self, words: list[Number], length: Number | None = None) -> None:
        """With `length`, only so many of the words count."""
        w, emit = self._w, self._emit

        def append() -> None:
            at = self._atomic(Op.AtomicIAdd, 0, length or emit.word(len(words)))
            w.branch(emit.op(Op.ULessThan, BOOL, at, self._room), lambda: write(at))

        def write(at: Number) -> None:
            for offset, word in enumerate(words):
                is_own = not length or emit.op(Op.ULessThan, BOOL, emit.word(offset), length)
                w.branch(is_own, partial(store, at, LOG_HEADER + offset, word))

        def store(at: Number, offset: int, word: Number) -> None:
            index = emit.op(Op.IAdd, U32, at, emit.word(offset))
            emit.new(Op.Store, None, self._pointer(index), word)

        # Looking first keeps the count from wrapping around.
        used = self._atomic(Op.AtomicLoad, 0)
        w.branch(emit.op(Op.ULessThanEqual, BOOL, used, self._room), append)

    def _report(self, words: list[Number], length: Number | None = None) -> None:
        self._atomic(Op.AtomicUMin, 1, words[0])
        self._append(words, length)

    def check(self, condition: Any, message: Callable[[], Any]) -> None:
        w, emit = self._w, self._emit

        def fail() -> None:
            variables = dict(w.frame.variables)
            words = self._entry(self.parts_of(message(), "s"), is_failure=True)
            start = emit.end_block(Op.Branch, report := emit.add_block())
            emit.before = report
            self._report(words)
            w.frame.variables = variables
            self._failures.append(_Failure(words, start, emit.block))

        if condition is not True:
            is_false = condition or emit.constant(BOOL, False)
            w.branch(emit.op(Op.LogicalNot, BOOL, is_false), fail)

    def finish(self, binding: int) -> int:
        """Gives how many words of entries it holds."""
        edit = self._emit.edit
        if not self.messages:
            if self._variable:
                edit.erase(self._variable)
            return 0
        are_failures = all(message.is_failure for message in self.messages)
        room = _WORDS_FOR_FAILURES if are_failures else _WORDS_FOR_PRINTS
        failures = [failure for failure in self._failures if not failure.end.erased]
        # After a failure an invocation stops, unless others would then wait for it.
        for failure in () if self._w.uniformity.needs_all_invocations else failures:
            redirect(failure.end, edit, Op.Return)
        if len(failures) > _MAX_SEPARATE_REPORTS:
            self._share_report(failures)
        edit.replace(self._room, self._emit.word(room))
        edit.decorate(self._variable, Decoration.Binding, binding)
        return room

    def _share_report(self, failures: list[_Failure]) -> None:
        """Each invocation keeps its first failure in variables, and reports it as it ends."""
        emit, edit, zero = self._emit, self._emit.edit, self._emit.word(0)
        longest = max(len(failure.words) for failure in failures)
        kept = [edit.local_variable(emit.function, zero.type, zero) for _ in range(1 + longest)]
        for words, start, end in failures:
            with emit.at(start, start.line):
                is_first = emit.op(Op.IEqual, BOOL, emit.op(Op.Load, U32, kept[0]), zero)
                for variable, new in zip(kept, [emit.word(len(words)), *words], strict=False):
                    old = emit.op(Op.Load, U32, variable)
                    emit.new(Op.Store, None, variable, emit.op(Op.Select, U32, is_first, new, old))
            edit.rewrite(start, Op.Branch, end)
        remove_unreachable_blocks(emit.function, edit)
        unify_returns(emit.function, edit)
        for last in emit.function.returns():  # It has none if it never ends.
            with emit.at(last.block):
                edit.erase(last)
                length, *words = (emit.op(Op.Load, U32, variable) for variable in kept)
                has_failed = emit.op(Op.INotEqual, BOOL, length, zero)
                self._w.branch(has_failed, partial(self._report, words, length))
                emit.end_block(Op.Return)

    def _atomic(self, op: int, index: int, *operands: Any) -> Number:
        emit = self._emit
        pointer = self._pointer(emit.constant(U32, index))
        return emit.op(op, U32, pointer, emit.word(Scope.Device), emit.word(0), *operands)

    def _pointer(self, index: Number) -> Instruction:
        emit, edit, space = self._emit, self._emit.edit, StorageClass.StorageBuffer
        if self._variable is None:
            words = edit.declare_new(Op.TypeRuntimeArray, None, emit.type(U32))
            edit.decorate(words, Decoration.ArrayStride, 4)
            self._variable = self._w.memory.block(space, "spvbuild_log", [("words", 0, words)], 0)
            self._room = edit.append(emit.entry, Op.CopyObject, index.ir.type, emit.word(0))
        position = emit.intrinsic(UNCHECKED, index.ir.type, index)
        type = edit.pointer_type(space, emit.type(U32))
        return emit.new(Op.AccessChain, type, self._variable, emit.word(0), position)

    def _words(self, value: Number) -> list[Number]:
        w, type = self._w, value.type
        if type.bits == 64:
            return w.components_of(bitcast(w, value, U32._replace(components=2)))
        return [as_type(w, value if type.kind == "b" else bitcast(w, value, type.like("u")), U32)]


def _shown(number: Number, conversion: str, spec: str) -> Shown:
    return Shown(number.type.dtype.str[1:], number.type.components, conversion, spec)
