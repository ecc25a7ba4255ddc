"""The special methods of a user's class. Each is called where Python would call it, or rejected.

A function here that tries a method gives `NotImplemented` where the built-in semantics apply.
"""

from __future__ import annotations

import ast
import inspect
import math
from collections.abc import Callable
from types import BuiltinFunctionType, MethodDescriptorType, WrapperDescriptorType
from typing import TYPE_CHECKING, Any

from spvbuild_plugins.python.errors import CompileError, evaluated
from spvbuild_plugins.python.model import dispatch
from spvbuild_plugins.python.model.values import (
    Dynamic,
    Number,
    class_of,
    describe,
    is_static,
    kind_of,
    tuple_items,
)

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker

_PLAIN = {Number, int, float, bool, tuple, str}
_KNOWN_MODULES = {
    "builtins",
    "collections",
    "enum",
    "typing",
    "numpy",
    "spvbuild",
    "spvbuild_plugins",
}
"""The compiler has its own semantics for the classes of these, or rejects them."""
_IN_C = (BuiltinFunctionType, MethodDescriptorType, WrapperDescriptorType)
_NOT_OF_VALUES = {"__new__", "__init__", "__init_subclass__", "__class_getitem__", "__hash__"}
_CONVERSIONS = ("__iter__", "__reversed__", "__len__", "__getitem__", "__array__")
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_BY_ONE_METHOD = (len, abs, round, float, int, reversed, math.floor, math.ceil, math.trunc)
_METHOD_OF = {id(function): f"__{function.__name__}__" for function in _BY_ONE_METHOD}
_COMPARISONS = {
    "__eq__": ast.Eq,
    "__lt__": ast.Lt,
    "__le__": ast.LtE,
    "__gt__": ast.Gt,
    "__ge__": ast.GtE,
}

compare_fields = dispatch.Operation()
"""`(w, a, b, op)`: a comparison that `dataclass` wrote."""


def is_generated(cls: type, name: str) -> bool:
    """Whether `dataclass` wrote that method of the class, so that it has no source."""
    code = getattr(inspect.unwrap(vars(cls)[name]), "__code__", None)
    return "__dataclass_fields__" in vars(cls) and getattr(code, "co_filename", "") == "<string>"


def has_generated_text(value: Any) -> bool:
    """Whether the value prints as `dataclass` has it do."""
    cls = class_of(value)
    is_plain = not defines(cls, "__str__") and not defines(cls, "__format__")
    return is_plain and cls is not type(value) and is_generated(_owner(cls, "__repr__"), "__repr__")


def defines(cls: type, name: str) -> bool:
    """Whether the method that Python would find on `cls` is the user's."""
    if cls in _PLAIN or issubclass(cls, Dynamic) or not (owner := _owner(cls, name)):
        return False
    found = getattr(vars(owner)[name], "__func__", vars(owner)[name])
    modules = (str(owner.__module__), str(getattr(found, "__module__", "")))
    tops = [module.partition(".")[0] for module in modules]
    is_known = any(top in _KNOWN_MODULES or top.startswith("namedtuple_") for top in tops)
    return not is_known and not isinstance(found, _IN_C)


def has_special_methods(value: Any) -> bool:
    """Whether the value's class has special methods that the user wrote."""
    cls = class_of(value)
    return cls not in _PLAIN and any(defines(cls, name) for name in _special_names(cls))


def any_special(value: Any) -> bool:
    """Whether the value, or any item nested in it, has the user's special methods."""
    items = tuple_items(value) if isinstance(value, tuple | list) else ()
    return has_special_methods(value) or any(map(any_special, items))


def attempt(w: Walker, owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Calls the user's special method of that name, or returns `NotImplemented`."""
    cls = class_of(owner)
    if not defines(cls, name):
        return NotImplemented
    if name in _COMPARISONS and is_generated(_owner(cls, name), name):
        return compare_fields(w, owner, *args, _COMPARISONS[name])
    method = vars(_owner(cls, name))[name]
    bound = evaluated(method.__get__, owner, cls) if hasattr(method, "__get__") else method
    return w.call(bound, *args, **kwargs)


def binary(w: Walker, name: str, a: Any, b: Any) -> Any:
    """Tries a binary operator's method and its reflection. `name` is as in `add`."""
    own, reflected = f"__{name}__", f"__r{name}__"
    attempts = [(a, own, b), (b, reflected, a)][: 1 if class_of(a) is class_of(b) else 2]
    if not any(defines(class_of(owner), method) for owner, method, _ in attempts):
        return NotImplemented
    if _is_subclass(b, a) and _owner(class_of(b), reflected) is not _owner(class_of(a), reflected):
        attempts.reverse()
    for owner, method, other in attempts:
        if (found := attempt(w, owner, method, other)) is not NotImplemented:
            return found
    if defines(class_of(a), own):
        raise _unsupported(own, a, b)
    return NotImplemented


def comparison(w: Walker, python: Callable[..., Any], a: Any, b: Any) -> Any:
    """Tries a comparison's method and its reflection. `python` is as in `operator.lt`."""
    if not has_special_methods(a) and not has_special_methods(b):
        return NotImplemented
    if is_static((a, b)):
        return evaluated(python, a, b)
    name = python.__name__
    attempts = [(a, name, b), (b, _MIRRORED[name], a)]
    for owner, method, other in attempts[:: -1 if _is_subclass(b, a) else 1]:
        if method == "ne" and getattr(class_of(owner), "__ne__", None) is object.__ne__:
            if (found := attempt(w, owner, "__eq__", other)) is not NotImplemented:
                return w.conditional(w.call(bool, found), lambda: False, lambda: True)
        elif defines(class_of(owner), f"__{method}__"):
            if (found := attempt(w, owner, f"__{method}__", other)) is not NotImplemented:
                return found
        elif _is_built_in(owner, other, f"__{_MIRRORED[method]}__"):
            return NotImplemented
    if name in ("eq", "ne"):
        return is_identical(a, b) == (name == "eq")
    raise _unsupported(f"__{name}__", a, b)


def is_identical(a: Any, b: Any) -> bool:
    """`a is b`, which must be known at compile time."""
    if (
        a is not b
        and class_of(a) is class_of(b)
        and any(type(v) is not class_of(v) for v in (a, b))
    ):
        first, second = (getattr(each, "origins", None) for each in (a, b))
        if not first or not second or first & second:
            raise CompileError(
                "only the device knows whether these are one object; compare a field"
            )
    return a is b


def truth(w: Walker, value: Any) -> Any:
    """Calls the user's `__bool__`, or else `__len__`."""
    has_bool = _owner(class_of(value), "__bool__") is not None
    return attempt(w, value, "__bool__" if has_bool else "__len__")


def function(w: Walker, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Tries a built-in function that only calls a special method, such as `abs`."""
    if callee is divmod and len(args) == 2:
        return binary(w, "divmod", *args)
    if not args or not (name := _METHOD_OF.get(id(callee))) or not defines(class_of(args[0]), name):
        return NotImplemented
    if is_static((*args, *kwargs.values())) and callee is not reversed:
        return evaluated(callee, *args, **kwargs)
    found = attempt(w, args[0], name, *args[1:], *kwargs.values())
    return w.call(callee, found) if callee is float or callee is int else found


def reject(value: Any, doing: str, *names: str) -> None:
    """Raises if the value has one of these special methods, which `doing` cannot call."""
    for name in names:
        if defines(class_of(value), name):
            raise CompileError(
                f"{class_of(value).__name__} defines {name}, which {doing} cannot call in a kernel;"
                " use its fields, or call an ordinary method"
            )


def require_unconverted(value: Any, doing: str) -> None:
    """Raises if treating the value as its fields would skip a special method."""
    reject(value, doing, *_CONVERSIONS)


def require_plain(value: Any, doing: str) -> None:
    """Raises if turning the value into bare numbers would lose special methods."""
    if class_of(value) not in _PLAIN:
        reject(value, doing, *_special_names(class_of(value)))
    for each in tuple_items(value) if isinstance(value, tuple | list) else ():
        require_plain(each, doing)


def _owner(cls: type, name: str) -> Any:
    return next((each for each in cls.__mro__ if name in vars(each)), None)


def _special_names(cls: type) -> list[str]:
    classes = (c for c in cls.__mro__ if str(c.__module__).partition(".")[0] not in _KNOWN_MODULES)
    methods = (name for c in classes for name, found in vars(c).items() if callable(found))
    return [name for name in methods if name.startswith("__") and name not in _NOT_OF_VALUES]


def _is_subclass(value: Any, of: Any) -> bool:
    return class_of(value) is not class_of(of) and issubclass(class_of(value), class_of(of))


def _is_built_in(owner: Any, other: Any, mirrored: str) -> bool:
    """Whether `owner`, which has no comparison of its own, can compare itself with `other`."""
    if isinstance(owner, tuple | list):
        return isinstance(other, tuple | list)
    return bool(kind_of(owner) and kind_of(other)) and not defines(class_of(other), mirrored)


def _unsupported(name: str, a: Any, b: Any) -> CompileError:
    return CompileError(f"{describe(a)} has no {name} that takes {describe(b)}")
