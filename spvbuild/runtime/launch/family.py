"""A Python kernel, which stands for one kernel for each choice of types and constants."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from inspect import Signature
from operator import methodcaller
from typing import TYPE_CHECKING, Any, NamedTuple

from spvbuild.runtime.arrays.device_array import as_array
from spvbuild.runtime.device.lru import remember
from spvbuild.runtime.launch.kernel import Kernel
from spvbuild.runtime.launch.launcher import Launcher, P
from spvbuild.runtime.launch.parameters import Parameters, without
from spvbuild.runtime.launch.picks import build_for, kind_of, picks_of
from spvbuild.runtime.launch.program import Loaded
from spvbuild.runtime.launch.selection import Plan

if TYPE_CHECKING:
    from spvbuild.runtime.launch.profile import Profile

_KEPT_LAUNCHERS = 16


class Family(NamedTuple):
    builds: Sequence[Loaded]
    is_current: Callable[[], bool] | None
    """Whether the helpers and constants are still those that it was compiled with."""


class FunctionKernel(Kernel[P]):
    def __init__(
        self,
        name: str,
        find_family: Callable[[], Family],
        constants: Mapping[str | int, Any] | None = None,
    ) -> None:
        super().__init__(name, lambda: self.members.builds[0], None, constants)
        self._find_family = find_family
        self._members: _Members | None = None

    @property
    def members(self) -> _Members:
        members = self._members
        if members is None or not (members.is_current is None or members.is_current()):
            members = self._members = _Members(self.name, self._find_family(), self._constants)
        return members

    def specialize(self, by_id: Mapping[int, Any] | None = None, /, **by_name: Any) -> Kernel[...]:
        self.members.first.specialize(by_id, **by_name)  # It refuses a wrong name or value.
        declared = self.members.builds[0].build.entries[0].constants
        named = {declared[id].name: value for id, value in (by_id or {}).items()}
        constants: dict[str | int, Any] = {**self._constants, **named, **by_name}  # type: ignore[dict-item]
        return self._specialized.get(key := repr(constants)) or remember(
            self._specialized, key, _Specialized(self, constants)
        )

    @property
    def spirv(self) -> bytes:
        """The safe module; of a generic kernel, the one for its first types."""
        return self.members.builds[0].module(-1)

    def groups(self, gx: int, gy: int = 1, gz: int = 1) -> Launcher[P]:
        ask = methodcaller("groups", gx, gy, gz)
        return self._as_mine(ask(self.members.first), ask)

    def _invalidate(self) -> None:
        self._members = None
        self._launchers.clear()

    def _for_invocations(self, invocations: Any) -> Launcher[P]:
        launcher = self.members.first._for_invocations(invocations)
        return self._as_mine(launcher, launcher.recipe[0])

    def _as_mine(
        self, launcher: Launcher[P], ask: Callable[[Kernel[P]], Launcher[P]]
    ) -> Launcher[P]:
        """From the first member's launcher, whose making has checked the grid."""
        members, launcher.recipe = self.members, (ask, (self,))
        return launcher if members.is_alone and not members.is_current else _Late(self, ask)


class _Specialized(FunctionKernel[...]):
    def __init__(self, general: FunctionKernel[Any], constants: Mapping[str | int, Any]) -> None:
        super().__init__(general.name, lambda: general.members.family, constants)
        self._general = general

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(self._general.specialize, None, **self._constants), ()  # type: ignore[arg-type]


class _Members:
    def __init__(self, name: str, family: Family, fixed: Mapping[str | int, Any]) -> None:
        self.family, (self.builds, self.is_current) = family, family
        self._name, self._fixed = name, fixed
        first = self.builds[0]
        self.parameters = Parameters(without(first.signature or Signature(), fixed), name)
        names, entry = self.parameters.names, first.build.entries[0]
        self._constants = [names.index(c.name) for c in entry.constants if c.name in names]
        self._others = [at for at in range(len(names)) if at not in self._constants]
        offers = list(map(picks_of, self.builds))
        self._picks = {names.index(n): f"{name}: {n}" for n in offers[0] if n in names}
        self._by_shape = len({tuple(p.lanes for p in offer.values()) for offer in offers}) > 1
        self.is_alone = not self._constants and not self.builds[1:]
        self._kernels: dict[tuple[Any, ...], Kernel[Any]] = {}

    @cached_property
    def first(self) -> Kernel[Any]:
        return self._kernel(self.builds[0], self._fixed)

    def choose(self, args: tuple[Any, ...]) -> tuple[Kernel[Any], list[Any]]:
        """The kernel for all the arguments, and those that it takes."""
        picks = [as_array(args[at], label) for at, label in self._picks.items()]
        types = [kind_of(pick, self._by_shape) for pick in picks]
        key = (*types, *[repr(args[at]) for at in self._constants])
        if (kernel := self._kernels.get(key)) is None:
            names = self.parameters.names
            constants = dict(self._fixed)
            constants.update((names[at], args[at]) for at in self._constants)
            given = {names[at]: pick for at, pick in zip(self._picks, picks, strict=True)}
            build = build_for(given, self.builds, self._name)
            kernel = remember(self._kernels, key, self._kernel(build, constants))
        return kernel, [args[at] for at in self._others]

    def _kernel(self, build: Loaded, constants: Mapping[str | int, Any]) -> Kernel[Any]:
        return Kernel(self._name, lambda: build, None, constants)


class _Late(Launcher[P]):
    """Finds the real launcher at each call."""

    def __init__(self, kernel: FunctionKernel[P], ask: Callable[[Kernel[P]], Launcher[P]]) -> None:
        self._kernel, self._ask, self.recipe = kernel, ask, (ask, (kernel,))
        self._last: tuple[Callable[[], bool], Callable[..., None]] | None = None
        """For a kernel with one member: the test that it is current, and its launcher's call."""

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        if (last := self._last) and last[0]():
            return last[1](*args, **kwargs)
        members = self._kernel.members
        if members.is_alone:
            launch = self._ask(members.first).__call__
            self._last = (members.is_current, launch) if members.is_current else None
            return launch(*args, **kwargs)
        kernel, rest = members.choose(members.parameters.in_order(args, kwargs))
        return self._ask(kernel)(*rest)  # type: ignore[call-arg]

    def plan(self, /, *args: P.args, **kwargs: P.kwargs) -> Plan:
        launcher, rest = self._for(args, kwargs)
        return launcher.plan(*rest)

    def schedules(self, /, *args: P.args, **kwargs: P.kwargs) -> list[str]:
        launcher, rest = self._for(args, kwargs)
        return launcher.schedules(*rest)

    def profile(self, /, *args: P.args, **kwargs: P.kwargs) -> Profile:
        launcher, rest = self._for(args, kwargs)
        return launcher.profile(*rest)

    def using(self, schedule: str) -> Launcher[P]:
        @lru_cache(_KEPT_LAUNCHERS)
        def ask(kernel: Kernel[P]) -> Launcher[P]:
            return self._ask(kernel).using(schedule)

        ask(self._kernel.members.first)  # It refuses what is no name.
        launcher = _Late(self._kernel, ask)
        launcher.recipe = (methodcaller("using", schedule), (self,))
        return launcher

    def _for(self, args: Any, kwargs: Any) -> tuple[Launcher[...], list[Any]]:
        """The real launcher for a call, and the arguments that it takes."""
        members = self._kernel.members
        kernel, rest = members.choose(members.parameters.in_order(args, kwargs))
        return self._ask(members.first if members.is_alone else kernel), rest

    @property
    def __signature__(self) -> Signature:
        return self._kernel.members.parameters.signature

    def __repr__(self) -> str:
        return repr(self._ask(self._kernel.members.first))
