"""Our PyInstaller hook, which PyInstaller finds by this file's name."""

from spvbuild.bundling.collecting import hook

__all__ = ["excludedimports", "hook", "module_collection_mode"]

excludedimports = ["spvbuild.builder.packages", "tqdm", "z3"]
"""What only the build of a project or a test needs. The first would bring setuptools."""
module_collection_mode = "pyz+py"
"""The compiler reads the source of the array operations, and of the helpers that they call."""
