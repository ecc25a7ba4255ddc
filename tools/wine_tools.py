"""Lends the shader tools of Linux to Python under Wine, so that it needs no Windows builds.

Under Wine, `subprocess.run` sends such a command to a server outside, which runs it.
"""

import io
import os
import re
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Client, Listener
from pathlib import Path, PureWindowsPath
from typing import Any

TOOLS = ("glslc", "glslangValidator", "spirv-as", "spirv-cross", "spirv-dis", "spirv-val")
_ADDRESS = "SPVBUILD_TOOL_SERVER"


@contextmanager
def serving(prefix: Path) -> Iterator[dict[str, str]]:
    """Run the server for a Wine prefix, and yield the variable by which clients find it."""

    def unix_path(word: str) -> str:
        if not re.match(r"[A-Za-z]:\\", word):
            return word
        return str(Path(prefix, "dosdevices", word[:2].lower(), *PureWindowsPath(word).parts[1:]))

    def serve() -> None:
        while True:
            with listener.accept() as client:
                tool, arguments, folder, data, merged = client.recv()
                done = subprocess.run(
                    [TOOLS[tool], *map(unix_path, arguments)],
                    cwd=unix_path(folder),
                    input=data,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT if merged else subprocess.PIPE,
                )
                client.send((done.returncode, done.stdout, done.stderr or b""))

    key = os.urandom(16)
    with Listener(("127.0.0.1", 0), backlog=16, authkey=key) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield {_ADDRESS: f"{listener.address[1]} {key.hex()}"}


def redirect_subprocess() -> None:
    """Make `subprocess.run` use the server for the tools. This runs under Wine."""
    usual, (port, key) = subprocess.run, os.environ[_ADDRESS].split()

    def run(command: Any, **options: Any) -> Any:
        if isinstance(command, str) or (name := Path(command[0]).stem) not in TOOLS:
            return usual(command, **options)
        folder = os.path.abspath(options.get("cwd") or ".")
        data, merged = options.get("input") or b"", options.get("stderr") == subprocess.STDOUT
        with Client(("127.0.0.1", int(port)), authkey=bytes.fromhex(key)) as server:
            server.send((TOOLS.index(name), list(map(str, command[1:])), folder, data, merged))
            status, *outputs = server.recv()
        if options.get("text") or options.get("encoding"):
            coding = options.get("encoding"), options.get("errors")
            outputs = [io.TextIOWrapper(io.BytesIO(each), *coding).read() for each in outputs]
        return subprocess.CompletedProcess(command, status, *outputs)

    vars(subprocess)["run"] = run
