"""What a script or a notebook says in place of a project's settings."""

SCRIPT_PLUGINS = "__spvbuild_plugins__"
"""The global variable in which a script or a notebook names its plugins."""
