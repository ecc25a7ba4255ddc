"""Flattens a call's structs, so that the rest of a launch sees only scalars and arrays."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from inspect import Parameter, Signature
from operator import attrgetter
from typing import Any

from spvbuild.errors import ArgumentTypeError
from spvbuild.runtime.launch.parameters import Parameters
from spvbuild.runtime.launch.program import LoadedBuild


class _Field(Parameter):
    """A parameter whose name has dots, as `camera.origin` does."""

    def __init__(self, name: str) -> None:
        super().__init__("field", Parameter.POSITIONAL_OR_KEYWORD)
        self._name = name


class Flattener:
    """Replaces each struct among a kernel's arguments by the fields that any overload reads."""

    def __init__(
        self,
        kernel: str,
        parameters: Parameters,
        builds: Sequence[LoadedBuild],
        fixed: Collection[Any],
    ) -> None:
        """`fixed` names the constants that are no longer passed."""
        self._kernel, self._parameters = kernel, parameters
        entries = [build.build.entries[0] for build in builds]
        functions = [entry.function for entry in entries if entry.function]
        used = [name for f in functions for name, *_ in (*f.arrays, *f.scalars)]
        used += [r.names[0] for entry in entries for r in entry.resources if r.image]
        used += [name for f in functions for name in f.absent]
        used += [each.name for each in entries[0].constants if each.name not in fixed]
        classes = dict(functions[0].structs)
        self.names: list[str] = []
        """The flat parameters, in order."""
        self._structs: list[tuple[int, Callable[[Any], Any], list[tuple[str, str]]]] = []
        for at, name in enumerate(parameters.names):
            if name not in classes:
                self.names.append(name)
                continue
            fields = [each for each in dict.fromkeys(used) if each.startswith(f"{name}.")]
            structs = [each for each in classes.items() if each[0].partition(".")[0] == name]
            self.names += fields
            paths = [*(f"{path}.__class__" for path, _ in structs), *fields]
            # With the class twice, the getter gives a tuple even if no field is read.
            get = attrgetter("__class__", *(path.partition(".")[2] for path in paths))
            self._structs.insert(0, (at, get, structs))
        self._checked: dict[int, Any] = {}
        """For each position, the classes that it was last called with, which were right."""

    @property
    def signature(self) -> Signature:
        """The signature of the flat kernel."""
        return Signature(list(map(_Field, self.names)))

    def __call__(self, args: Sequence[Any]) -> list[Any]:
        """The flat arguments, for arguments in the order of the parameters."""
        flat = list(args)
        for at, get, structs in self._structs:
            end = len(structs) + 1
            try:
                values = get(flat[at])
            except AttributeError as error:
                self._check(args[at], structs)
                raise ArgumentTypeError(f"{self._kernel}: {structs[0][0]}: {error}") from None
            if values[:end] != self._checked.get(at):
                self._check(args[at], structs)
                self._checked[at] = values[:end]
            flat[at : at + 1] = values[end:]
        return flat

    def before(self, launch: Callable[..., None]) -> Callable[..., None]:
        """A function that takes the kernel's arguments, and calls `launch` with the flat ones."""
        in_order, arity, flatten = (
            self._parameters.in_order,
            len(self._parameters.names),
            self.__call__,
        )

        def flattening(*args: Any, **kwargs: Any) -> None:
            launch(*flatten(in_order(args, kwargs) if kwargs or len(args) != arity else args))

        return flattening

    def _check(self, argument: Any, structs: list[tuple[str, str]]) -> None:
        """A subclass is refused too, as the kernel has the methods of its own class inlined."""
        for path, expected in structs:
            value = argument
            for name in path.split(".")[1:]:
                value = getattr(value, name, None)
            if (given := type(value).__qualname__) != expected:
                raise ArgumentTypeError(
                    f"{self._kernel}: {path} must be exactly a {expected}, not a {given}"
                )
