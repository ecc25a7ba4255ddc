"""PyInstaller knows a hook by its file's name."""

from spvbuild.bundling.collecting import hook

__all__ = ["excludedimports", "hook"]

excludedimports = ["spvbuild.builder"]
