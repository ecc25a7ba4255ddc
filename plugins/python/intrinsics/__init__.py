"""The functions and methods that kernels can call. Each module registers its handlers on import."""

from spvbuild import lang
from spvbuild_plugins.python.intrinsics.registry import implemented_in

_BY_PREFIX = {"matrix": "cooperative_matrices", "group": "groups", "subgroup": "subgroups"}
"""The modules that few kernels need, by how their functions' names start."""

for _name, _function in vars(lang).items():
    if _module := _BY_PREFIX.get(_name.partition("_")[0]):
        implemented_in(f"{__name__}.{_module}", _function)
