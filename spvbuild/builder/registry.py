"""Loads plugins, and puts their passes in order."""

from __future__ import annotations

import graphlib
import inspect
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType

import pluggy

from spvbuild.artifact.manifest import digest
from spvbuild.errors import BuildError, Error, suggestion
from spvbuild.plugin import STAGES, FrontEnd, Hooks, Pass

_GROUP = "spvbuild"


class Registry:
    """Our own plugins and those named. What merely happens to be installed is never loaded."""

    def __init__(self, root: Path, names: Sequence[str] = ()) -> None:
        manager = pluggy.PluginManager(_GROUP)
        manager.add_hookspecs(Hooks)
        ours = metadata.distribution("spvbuild").entry_points.select(group=_GROUP)
        fingerprints = [_fingerprint(sys.modules["spvbuild"])]
        for name in dict.fromkeys([*sorted(ours.names), *names]):
            with blaming(f"the plugin {name!r} failed to load"):
                plugin, version = (
                    (ours[name].load(), "") if name in ours.names else _load(name, root)
                )
                manager.register(plugin, name)
                manager.check_pending()
            fingerprints += [name, version, _fingerprint(plugin)]
        self.fingerprint = digest("\n".join(fingerprints).encode())
        """Changes whenever spvbuild or one of the plugins does."""

        hooks = manager.hook
        with blaming("a plugin's hook failed"):
            self._passes = _in_order([p for found in hooks.spvbuild_passes() for p in found])
            self.rules = tuple(rule for found in hooks.spvbuild_rules() for rule in found)
            # Hooks answer last plugin first, so a project's own plugin takes a suffix from ours.
            self.front_ends: dict[str, FrontEnd] = {
                suffix: front_end
                for found in reversed(hooks.spvbuild_front_ends())
                for front_end in found
                for suffix in front_end.suffixes
            }

    def passes(self, disable: Sequence[str] = ()) -> list[Pass]:
        for found in self.only(disable):
            if found.required:
                raise BuildError(f"the pass {found.name!r} cannot be disabled")
        return [found for found in self._passes if found.name not in disable]

    def only(self, names: Sequence[str]) -> list[Pass]:
        known = [found.name for found in self._passes]
        for name in names:
            if name not in known:
                raise BuildError(f"there is no pass {name!r}{suggestion(name, known)}")
        return [found for found in self._passes if found.name in names]


@contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Turn what a plugin raises by accident into one error that says whose it is, and where."""
    try:
        yield
    except (Error, OSError):
        raise
    except Exception as error:
        last = error.__traceback__
        while last and last.tb_next:
            last = last.tb_next
        place = f" ({last.tb_frame.f_code.co_filename}:{last.tb_lineno})" if last else ""
        raise BuildError(f"{culprit}: {type(error).__name__}: {error}{place}") from error


def is_local(name: str) -> bool:
    return name.lower().endswith(".py")


def _load(name: str, root: Path) -> tuple[object, str]:
    """A plugin and its version."""
    if is_local(name):
        path = root / name
        if not path.is_file():
            raise BuildError(f"the plugin {name!r} is not a file in {root}")
        module = ModuleType(f"spvbuild_local_{digest(bytes(path))}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module
        # Not an import: its bytecode cache trusts file times, and would litter the project.
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
        return module, ""
    installed = metadata.entry_points(group=_GROUP)
    if name not in installed.names:
        raise BuildError(
            f"the plugin {name!r} is not installed: add its package to build-system.requires"
            + suggestion(name, installed.names)
        )
    entry_point = installed[name]
    return entry_point.load(), entry_point.dist.version if entry_point.dist else ""


def _fingerprint(plugin: object) -> str:
    """Of its code, since a version does not move while someone works on it."""
    module = inspect.getmodule(plugin) or inspect.getmodule(type(plugin))
    package = sys.modules.get(getattr(module, "__package__", None) or "")
    if package is not None and hasattr(package, "__path__"):
        return "".join(map(_folder_digest, package.__path__))
    file = getattr(module, "__file__", None)
    return digest(Path(file).read_bytes()) if file else ""


@cache
def _folder_digest(folder: str) -> str:
    """Once for each process, like the import that loaded the code."""
    return digest(b"".join(path.read_bytes() for path in sorted(Path(folder).rglob("*.py"))))


def _in_order(passes: list[Pass]) -> list[Pass]:
    by_name: dict[str, Pass] = {}
    for found in passes:
        if found.stage not in STAGES:
            raise BuildError(
                f"the pass {found.name!r} has no stage {found.stage!r}"
                + suggestion(found.stage, STAGES)
            )
        if by_name.setdefault(found.name, found) is not found:
            raise BuildError(f"two plugins have a pass named {found.name!r}")
    sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for found in passes:
        earlier = [p.name for p in passes if STAGES.index(p.stage) < STAGES.index(found.stage)]
        earlier += [p.name for p in passes if p.name in found.after or found.name in p.before]
        sorter.add(found.name, *earlier)
    try:
        sorter.prepare()
    except graphlib.CycleError as cycle:
        names = " before ".join(cycle.args[1])
        raise BuildError(f"stages, `before` and `after` ask for a cycle: {names}") from None
    ordered: list[Pass] = []
    ready: list[str] = []
    while sorter.is_active():
        ready = sorted([*ready, *sorter.get_ready()])
        ordered.append(by_name[ready.pop(0)])
        sorter.done(ordered[-1].name)
    return ordered
