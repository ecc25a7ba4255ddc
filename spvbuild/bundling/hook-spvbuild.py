"""Our PyInstaller hook, which PyInstaller finds by this file's name."""

from spvbuild.bundling.collecting import hook

__all__ = ["excludedimports", "hook"]

excludedimports = ["spvbuild.builder"]
