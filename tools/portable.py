"""The portable part of the suite: what depends on the system, and needs nothing of Linux's own."""

_FILES = {
    "": "compile loader stubs",
    "builder/": "cache discovery settings plugins",
    "lang/": "control jit_cache",
    "packaging/": "backend",
    "plugins/": "glsl slang prebuilt",
    "runtime/": "arrays launch recording views",
}
_NOT_PORTABLE: dict[str, str] = {}
"""The tests in those files that are left out, each with what it needs."""

ARGUMENTS = [
    *(f"tests/{at}test_{name}.py" for at, names in _FILES.items() for name in names.split()),
    *(f"--deselect=tests/{test}" for test in _NOT_PORTABLE),
]
"""The arguments for pytest."""
