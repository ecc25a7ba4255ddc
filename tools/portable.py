"""The portable part of the suite: what depends on the system, and needs nothing of Linux's own."""

_FILES = {
    "": "compile loader",
    "builder/": "discovery settings plugins",
    "lang/": "jit_cache",
    "plugins/": "glsl",
    "runtime/": "arrays launch recording",
}
_NOT_PORTABLE = {
    "test_compile.py::test_the_cache_follows_the_compiler": "a shell script as a program",
    "test_compile.py::test_pragma_once": "symbolic links",
    "builder/test_plugins.py::test_a_first_call_imports": "no `subprocess` in sitecustomize",
    "runtime/test_launch.py::test_the_layer_would_notice": "the layer's output in `capfd`",
    "builder/test_discovery.py::test_a_linked_folder": "symbolic links",
    "test_compile.py::test_a_generic_kernel_with_cooperative": "conda-forge's spirv-val",
}
"""The tests in those files that are left out, each with what it needs."""

ARGUMENTS = [
    *(f"tests/{at}test_{name}.py" for at, names in _FILES.items() for name in names.split()),
    *(f"--deselect=tests/{test}" for test in _NOT_PORTABLE),
]
"""The arguments for pytest."""
