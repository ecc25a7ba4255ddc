"""Instances of the user's classes, which can be changed in place, with Python's aliasing.

An `Object` is only an identity. Its fields are SSA values in the heap, a variable that every frame
shares, so a struct never exists in the module and costs what its scalars do.

Where control flow chooses among objects, a new one stands for the choice, with a phi for each
field. It may be any of them, so a store to one makes that field of the others unreadable.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from itertools import count
from typing import TYPE_CHECKING, Any

from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.model.pytrees import flatten
from spvbuild_plugins.python.model.values import Dynamic, Unset

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker

HEAP = "<heap>"
"""The variable that holds the `Heap`. Edges share a heap, so it is replaced and never changed."""
Heap = dict["Object", dict[str, Any]]
CONSTANT, ARGUMENT, ELEMENT = "a constant", "a kernel's argument", "a copy of an array's element"
"""The origins of objects that cannot be changed."""
new_origin = count().__next__


@dataclass(eq=False, slots=True)
class Object(Dynamic):
    """An instance of a class."""

    cls: type
    origins: frozenset[int | str] = field(default_factory=lambda: frozenset([new_origin()]))
    """Two objects may be the same at run time only if they have an origin in common."""

    def describe(self) -> str:
        return f"a {self.cls.__name__}"

    def python_class(self) -> type:
        return self.cls

    def mismatch(self, values: Sequence[Any]) -> str | None:
        if all(isinstance(each, Dynamic) and each.python_class() is self.cls for each in values):
            return (
                f"may be a local {self.cls.__name__} or an array's element here; copy the element"
                " with copy.copy(...), or make the class frozen"
            )
        if any(each is None for each in values):
            return f"may be {self.describe()} or None here; give it a field that says which"
        return None


def new(w: Walker, cls: type, values: dict[str, Any], *origins: int | str) -> Object:
    """Makes an object with these fields. With `origins`, it stands for one that exists already."""
    made = Object(cls, frozenset(origins)) if origins else Object(cls)
    w.frame.variables[HEAP] = {**w.frame.variables[HEAP], made: values}
    return made


def fields_of(w: Walker, owner: Object) -> dict[str, Any]:
    """The current values of an object's fields. Some may be `Unset`."""
    if (found := w.frame.variables[HEAP].get(owner)) is None:
        raise CompileError(f"this {owner.cls.__name__} is not made on every path to here")
    return found  # type: ignore[no-any-return]


def load(w: Walker, owner: Object, name: str) -> Any:
    """Reads a field that the object has."""
    w.findings.fields_read.add((owner.cls, name))
    return w.require_defined(fields_of(w, owner)[name], f"{owner.cls.__name__}.{name}")


def store(w: Walker, owner: Object, name: str, value: Any) -> None:
    """Sets a field, for every name that the object has."""
    if fixed := sorted(each for each in owner.origins if isinstance(each, str)):
        raise CompileError(
            f"this {owner.cls.__name__} {'may be' if len(owner.origins) > 1 else 'is'} {fixed[0]},"
            " and cannot be changed; change a copy, from copy.copy or dataclasses.replace"
        )
    heap = {**w.frame.variables[HEAP], owner: {**fields_of(w, owner), name: value}}
    for other, values in heap.items():
        if other is not owner and not other.origins.isdisjoint(owner.origins):
            why = (
                "may have been changed through another name, as a branch or a loop decides whether"
                " the two are one object; give one a copy, from copy.copy or dataclasses.replace"
            )
            heap[other] = {**values, name: Unset(why)}
    w.frame.variables[HEAP] = heap


def shared_class(values: Sequence[Any]) -> type | None:
    """The one class of these values, if each is an `Object` or a dataclass that is a constant."""
    classes = {v.cls if isinstance(v, Object) else _constant_class(v) for v in values}
    return classes.pop() if len(classes) == 1 else None


def origins_of(value: Any) -> frozenset[int | str]:
    """The origins of an `Object` or a constant."""
    return value.origins if isinstance(value, Object) else frozenset([CONSTANT])


def fields_in(w: Walker, heap: Heap, value: Any) -> dict[str, Any] | None:
    """The fields of an `Object` or a constant dataclass; None if the heap lacks the object."""
    if isinstance(value, Object):
        return heap.get(value)
    return {each.name: w.environment.attribute(value, each.name) for each in fields(value)}


def map_objects(function: Callable[[Sequence[Any]], Any], values: Sequence[Any]) -> list[Any]:
    """Puts `function(objects)` into all the values, wherever each has an object of one class."""
    if shared_class(values):
        return [function(values)] * len(values)
    nodes = [node for node in map(flatten, values) if node]
    if len(nodes) < len(values) or len({len(node.children) for node in nodes}) > 1:
        return list(values)
    before = list(zip(*(node.children for node in nodes), strict=True))
    after = [map_objects(function, column) for column in before]
    if all(a is b for pair in zip(before, after, strict=True) for a, b in zip(*pair, strict=True)):
        return list(values)
    return [node.unflatten(row) for node, row in zip(nodes, zip(*after, strict=True), strict=True)]


class HeapMerge:
    """The heap at a control-flow merge."""

    def __init__(self, w: Walker, heaps: Sequence[Heap]) -> None:
        self._w, self._heaps, self._heap = w, heaps, heaps[0]
        self._merged: dict[tuple[int, ...], Object] = {}
        self._pending: list[tuple[Object, Sequence[Any]]] = []
        if any(heap is not heaps[0] for heap in heaps):
            self._heap = {o: f for o, f in heaps[0].items() if all(o in heap for heap in heaps)}
            for each, values in self._heap.items():
                if any(heap[each] is not values for heap in heaps):
                    self._choice([each] * len(heaps), is_changed=True)

    def aligned(self, values: Sequence[Any]) -> list[Any]:
        """A variable's values on each edge, with one object in the place of those that differ."""
        return map_objects(self._choice, values)

    def finish(self, merge_field: Callable[[list[Any], list[bool]], Any]) -> Heap:
        """The merged heap. `merge_field` takes a field's values, and which edges have its owner."""
        heap = dict(self._heap) if self._pending else self._heap
        for made, sources in self._pending:  # Nested objects add to it.
            tables = [fields_in(self._w, *pair) for pair in zip(self._heaps, sources, strict=True)]
            are_live, missing = [t is not None for t in tables], Unset("may not be set yet")
            heap[made] = {
                name: merge_field([(t or {}).get(name, missing) for t in tables], are_live)
                for name in dict.fromkeys(name for t in tables for name in t or ())
            }
        return heap

    def _choice(self, sources: Sequence[Any], is_changed: bool = False) -> Any:
        made, key = sources[0], tuple(map(id, sources))
        if key in self._merged:
            return self._merged[key]
        if len(set(key)) > 1:
            cls: Any = shared_class(sources)
            made = Object(cls, frozenset().union(*map(origins_of, sources)))
        elif not is_changed and (not isinstance(made, Object) or made in self._heap):
            return made
        self._merged[key] = made
        self._pending.append((made, sources))
        return made


def _constant_class(value: Any) -> type | None:
    is_users = is_dataclass(value) and not isinstance(value, type | Dynamic | Unset)
    return type(value) if is_users else None
