"""Arrays of dataclasses and named tuples, whose element is a dtype that remembers its class.

As in NumPy, an element refers to its array. One that cannot be changed is read as a value.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.model import dispatch, objects
from spvbuild_plugins.python.model.objects import Object
from spvbuild_plugins.python.model.values import Unset, class_of, describe
from spvbuild_plugins.python.model.views import View, field

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker


def is_element(value: Any) -> bool:
    """Whether the value is one element of an array of a class."""
    return isinstance(value, View) and value.python_class() is not type(value)


def is_immutable(value: Any) -> bool:
    """Whether the value is a named tuple or a frozen dataclass, in an array or not."""
    options = getattr(cls := class_of(value), "__dataclass_params__", None)
    return options.frozen if options else issubclass(cls, tuple)


def require_mutable(value: Any) -> None:
    """Raises if the value's fields cannot be assigned to."""
    if is_immutable(value):
        how = "_replace" if issubclass(class_of(value), tuple) else "dataclasses.replace"
        raise CompileError(f"{describe(value)} cannot be changed; make another with {how}")


def load(w: Walker, element: View, *origins: str) -> Any:
    """Copies an element out of its array. As for any copy, `__post_init__` does not run."""
    cls, values = element.python_class(), {}
    w.environment.class_used(cls)
    for name in element.element.names:  # type: ignore[union-attr]
        part = field(w, element, name)
        values[name] = load(w, part, *origins) if is_element(part) else w.read(part)
        if isinstance(values[name], View):
            values[name] = w.call(dispatch.attribute(w, part, "copy"))
    if issubclass(cls, tuple):
        return tuple.__new__(cls, values.values())
    return objects.new(w, cls, values, *origins)


def fields_to_store(w: Walker, place: View, value: Any) -> Any:
    """What a struct in memory takes from an instance, as a tuple. Other values are unchanged."""
    if not objects.shared_class([value]) and not is_element(value):
        return value
    if is_element(place) and class_of(value) is not place.python_class():
        raise CompileError(f"this element is {describe(place)}, and cannot take {describe(value)}")
    if isinstance(value, View):
        return value
    names: Any = place.element.names  # type: ignore[union-attr]
    if not isinstance(value, Object):
        return tuple(w.environment.attribute(value, name) for name in names)
    if missing := [name for name in names if name not in objects.fields_of(w, value)]:
        raise CompileError(f"{describe(value)} has no {missing[0]!r} to store")
    return tuple(_detached(w, objects.load(w, value, name)) for name in names)


def _detached(w: Walker, value: Any) -> Any:
    """A field's value that refers to no array, since the store may overwrite what it did."""
    if is_element(value):
        return load(w, value)
    if isinstance(value, Object):
        fields = objects.fields_of(w, value)
        w.findings.fields_read |= {(value.cls, name) for name in fields}
        return objects.new(w, value.cls, {n: _detached(w, each) for n, each in fields.items()})
    return value


def forget_overwritten(w: Walker, place: View, value: Any) -> None:
    """Makes unreadable the variables that may refer to an element which has been replaced.

    In an array they would see the new one, but in a list of objects they would keep the old.
    """
    why = (
        f"refers to an element of {place.storage.name or 'an array'} that may have been replaced"
        " since; take copy.copy(...) of the element to keep the old one, or index the array again"
    )
    frame: Any = w.frame
    while frame and is_element(place):
        for name, each in frame.variables.items():
            is_near = is_element(each) and each.storage is place.storage
            if is_near and each is not value and each.python_class() is place.python_class():
                frame.variables[name] = Unset(why)
        frame = frame.caller
