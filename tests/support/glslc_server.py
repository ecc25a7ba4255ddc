"""Keeps glslc running between shaders: it takes 80 ms to start, and 1 ms for a small one.

glslc reads its inputs in turn. Here they are a named pipe and a file with an error, many times
over. It waits at the pipe for each shader, and the error says that it has finished that one.
"""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from itertools import takewhile
from pathlib import Path

_PROGRAM = shutil.which("glslc")
_SHADERS_PER_PROCESS = 500
_servers, _lock = {}, threading.Lock()


class _Server:
    def __init__(self, flags, name):
        self._left, self._pipe = _SHADERS_PER_PROCESS, Path(tempfile.mkdtemp(), name)
        os.mkfifo(self._pipe)
        self._pipe.with_name("end.comp").write_text("#version 450\n#error the end\n")
        self._process = subprocess.Popen(
            [_PROGRAM, *flags, *[name, "end.comp"] * self._left],
            cwd=self._pipe.parent,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def compile(self, source):
        self.is_ready, self._left = False, self._left - 1
        if self._process.poll() is not None:
            return None
        self._pipe.write_bytes(source)
        output = Path(f"{self._pipe}.spv")
        messages = list(
            takewhile(lambda line: not line.startswith(b"end.comp:"), self._process.stdout)
        )
        spirv = output.read_bytes() if output.exists() and not messages else None
        output.unlink(missing_ok=True)
        self.is_ready = self._left > 0 and bool(spirv or messages)
        return spirv

    def close(self):
        with self._process:
            self._process.kill()
        shutil.rmtree(self._pipe.parent, ignore_errors=True)


def compiled(program, flags, name, source):
    """The module of a shader that has no `#include` and draws no message, or else None."""
    if program != _PROGRAM or b"include" in source or sys.platform != "linux":
        return None
    with _lock:
        server = _servers.pop((flags, name), None) or _Server(flags, name)
        try:
            return server.compile(source)
        finally:
            if server.is_ready:
                _servers[flags, name] = server
            else:
                server.close()


def tried_first(run):
    """Wraps the front end's `Glslc.run`, for a single compute shader without defines."""

    def run_or_ask_server(self, flags, names, folder):
        file, has_defines = Path(folder, names[0]), any(flag.startswith("-D") for flag in flags)
        is_plain = len(names) == 1 and file.suffix == ".comp" and not has_defines
        if is_plain and (spirv := compiled(self.program, flags, file.name, file.read_bytes())):
            Path(f"{file}.spv").write_bytes(spirv)
            return ""
        return run(self, flags, names, folder)

    return run_or_ask_server


@atexit.register
def _close_all():
    while _servers:
        _servers.popitem()[1].close()
