"""The operations that a kind of value can supply, each dispatched on the value's class.

A new kind of value subclasses `values.Dynamic` and, in its own file, registers what it supports:

    @dispatch.attribute.register(Complex)
    def _attribute(w, value, name): ...

It joins merges, loops, returns and `select` by overriding `Dynamic.flatten`; see `pytrees`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.model.values import describe

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker

_Handler = TypeVar("_Handler", bound=Callable[..., Any])


class Operation:
    """A generic function of `(w, value, ...)`, with handlers for each class of `value`.

    A handler returns `NotImplemented` to pass the value on to the next, or to a base class's. If
    none takes it, `error` is raised with the value's description, or else that is the result.
    """

    def __init__(self, error: str = "") -> None:
        self._error = error
        self._handlers: dict[type, list[Callable[..., Any]]] = {}

    def register(self, *classes: type, first: bool = False) -> Callable[[_Handler], _Handler]:
        """Returns a decorator that makes a function a handler for these classes."""

        def register(handler: _Handler) -> _Handler:
            for cls in classes:
                handlers = self._handlers.setdefault(cls, [])
                handlers.insert(0 if first else len(handlers), handler)
            return handler

        return register

    def supports(self, value: Any) -> bool:
        """Whether the value's class has a handler."""
        return not self._handlers.keys().isdisjoint(type(value).__mro__)

    def __call__(self, w: Walker, value: Any, *arguments: Any) -> Any:
        for handlers in filter(None, map(self._handlers.get, type(value).__mro__)):
            for handler in handlers:
                if (result := handler(w, value, *arguments)) is not NotImplemented:
                    return result
        if self._error:
            raise CompileError(self._error.format(describe(value)))
        return NotImplemented

    def offer(self, w: Walker, values: Iterable[Any], *arguments: Any) -> Any:
        """Tries each of the values in order, as NumPy does for `__array_ufunc__`."""
        for value in values if self._handlers else ():
            if (result := self(w, value, *arguments)) is not NotImplemented:
                return result
        return NotImplemented


operator = Operation()
"""`(w, value, op, operands)`: a unary, binary or comparison operator, where `op` is its class in
`ast`. Each operand is offered it."""
in_place = Operation()
"""`(w, value, op, term)`: the value that `value += term` and its like assign."""
function = Operation()
"""`(w, value, callee, args, kwargs)`: a call of a ufunc or any other function that is not the
user's. Each argument is offered it."""
call = Operation("{} cannot be called")
"""`(w, value, args, kwargs)`: a call of the value itself."""
attribute = Operation()
"""`(w, value, name)`: an attribute. A method is a `values.Method`."""
item = Operation("{} cannot be indexed")
"""`(w, value, key)`: `value[key]`."""
updated = Operation("{} cannot be changed there")
"""`(w, value, key, new)`: the value that a variable has after `v[key] = new` or `v.key = new`."""
iterate = Operation("a `for` loop takes a range, an array or a tuple, not {}")
"""`(w, value)`: the `values.Items` that a loop, `zip`, `enumerate` or `len` sees."""
unpack = Operation("{} cannot be unpacked")
"""`(w, value, count)`: a list of the items. `count` is how many are expected, or None."""
fold = Operation()
"""`(w, value, state, step)`: the state after `step(state, item)` for each item, for an iterable
whose items cannot be counted."""
loop = Operation()
"""`(w, value, node, has_break)`: a `for` statement to compile in place of one over the value."""
merge = Operation()
"""`(w, value, values, edges, join)`: the value at a control-flow merge, for a kind that cannot be
flattened. `join` makes the phi of a number from each edge."""
