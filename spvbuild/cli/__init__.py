"""The `spvbuild` command. Each subcommand is the `run` of the module with its name."""

from __future__ import annotations

import argparse
import importlib
from collections.abc import Sequence
from pathlib import Path

from spvbuild.errors import exit_on_error


@exit_on_error
def main(arguments: Sequence[str] | None = None) -> None:
    options = vars(_parser().parse_args(arguments))
    importlib.import_module(f"{__name__}.{options.pop('command')}").run(**options)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("spvbuild", description="GPU kernels in a pure Python wheel.")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    build = command("build", "Build the kernels, as a wheel would hold them.")
    _add_path(build)
    build.add_argument(
        "-o", "--output", metavar="DIR", type=Path, help="default: build/spvbuild in the project"
    )

    opt = command("opt", "Run the passes on one module.")
    opt.add_argument("input", metavar="IN", type=Path, help="a .spv or .spvasm file")
    opt.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        type=Path,
        required=True,
        help="text if it ends in .spvasm or is -, otherwise binary",
    )
    opt.add_argument("--passes", metavar="A,B", help="default: all; `none` only reads and writes")

    opt.add_argument("--bounds", choices=["raise", "zero", "off"], help="default: raise")

    _add_path(
        command("explain", "Show how each access is kept in bounds, and what the passes did.")
    )

    command("devices", "List the devices that kernels can run on.")
    return parser


def _add_path(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "path",
        metavar="PATH",
        type=Path,
        nargs="?",
        default=Path(),
        help="a project, a folder of shaders or one shader; default: the current folder",
    )
