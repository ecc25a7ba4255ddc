"""Cooperative matrices: tiles that a whole subgroup holds."""

from spvbuild_plugins.python.intrinsics.cooperative_matrices import arithmetic, tiles

__all__ = ["arithmetic", "tiles"]
