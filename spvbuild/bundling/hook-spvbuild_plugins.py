"""PyInstaller's hook for our plugins, which compile the array operations in a bundle."""

excludedimports = ["slangpy", "spvbuild.builder.packages", "z3"]
module_collection_mode = "pyz+py"
"""Plugins are listed from their folder, and the compiler reads its library's source."""
