"""The `--spvbuild-sanitize` option. pytest loads this in every project, so it imports little."""

import os
from typing import Any


def pytest_addoption(parser: Any) -> None:
    """Declares the option."""
    parser.addoption(
        "--spvbuild-sanitize",
        action="store_true",
        help="run spvbuild's kernels on its simulator, and fail on races and undefined behaviour",
    )


def pytest_load_initial_conftests(early_config: Any) -> None:
    """Sets the environment, which child processes inherit, before a conftest.py makes an array."""
    if early_config.known_args_namespace.spvbuild_sanitize:
        os.environ.update(SPVBUILD_DEVICE="simulator", SPVBUILD_SANITIZE="1")
