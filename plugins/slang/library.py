"""A script that does slangc's work with Slang's library: in a child, since a compiler may crash.

Its arguments are the library and a JSON file of runs.
"""

import ctypes
import json
import sys
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path

_SIGNATURES = {
    "spCreateSession": (c_void_p, [c_char_p]),
    "spCreateCompileRequest": (c_void_p, [c_void_p]),
    "spProcessCommandLineArguments": (c_int, [c_void_p, POINTER(c_char_p), c_int]),
    "spSetWriter": (None, [c_void_p, c_int, c_void_p]),
    "spCompile": (c_int, [c_void_p]),
    "spGetDiagnosticOutput": (c_char_p, [c_void_p]),
    "spGetCompileRequestCode": (c_void_p, [c_void_p, POINTER(c_size_t)]),
    "spDestroyCompileRequest": (None, [c_void_p]),
}
_STANDARD_OUTPUT, _NO_INTERFACE = 1, -0x7FFFBFFE


class Writer:
    """An `ISlangWriter` that keeps its text. Windows cannot redirect the library's output."""

    def __init__(self) -> None:
        self.text, self._buffer = b"", ctypes.create_string_buffer(0)
        write = CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t)(self._write)
        count_references = CFUNCTYPE(c_int, c_void_p)(lambda this: 1)
        self._methods = [
            CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)(lambda *_: _NO_INTERFACE),
            count_references,  # addRef
            count_references,  # release
            CFUNCTYPE(c_void_p, c_void_p, c_size_t)(self._begin_append_buffer),
            write,  # endAppendBuffer
            write,
            CFUNCTYPE(None, c_void_p)(lambda this: None),  # flush
            CFUNCTYPE(c_bool, c_void_p)(lambda this: False),  # isConsole
            CFUNCTYPE(c_int, c_void_p, c_int)(lambda this, mode: 0),  # setMode
        ]
        addresses = [ctypes.cast(each, c_void_p) for each in self._methods]
        self.pointer = ctypes.pointer(ctypes.pointer((c_void_p * len(addresses))(*addresses)))

    def _begin_append_buffer(self, this: int, size: int) -> int:
        self._buffer = ctypes.create_string_buffer(size + 1)
        return ctypes.addressof(self._buffer)

    def _write(self, this: int, characters: int, size: int) -> int:
        self.text += ctypes.string_at(characters, size)
        return 0


def main(library: str, runs_file: str) -> None:
    """Compile each run in the JSON file, leaving its report in a `.txt` beside its output."""
    slang = ctypes.CDLL(library)
    for part in Path(library).parent.glob("slang-glslang.dll"):
        ctypes.CDLL(str(part))  # The compiler loads it by name, and Windows does not look there.
    for name, (result, parameters) in _SIGNATURES.items():
        getattr(slang, name).restype, getattr(slang, name).argtypes = result, parameters
    session = slang.spCreateSession(None)
    for flags, output in json.loads(Path(runs_file).read_bytes()):
        words = [word.encode("utf-8", "surrogateescape") for word in [*flags, "-o", output]]
        request, size = slang.spCreateCompileRequest(session), c_size_t()
        preprocessed = Writer()
        slang.spSetWriter(request, _STANDARD_OUTPUT, preprocessed.pointer)
        arguments = (c_char_p * len(words))(*words)
        is_parsed = slang.spProcessCommandLineArguments(request, arguments, len(words)) >= 0
        is_compiled = is_parsed and slang.spCompile(request) >= 0
        if is_compiled and (code := slang.spGetCompileRequestCode(request, size)):
            Path(output).write_bytes(ctypes.string_at(code, size.value))
        report = preprocessed.text + (slang.spGetDiagnosticOutput(request) or b"")
        Path(output).with_suffix(".txt").write_bytes(report)
        slang.spDestroyCompileRequest(request)


if __name__ == "__main__":
    main(*sys.argv[1:])
