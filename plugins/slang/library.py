"""A script that does slangc's work with Slang's library: in a child, since a compiler may crash.

Its arguments are the library and a JSON file of runs.
"""

import ctypes
import json
import os
import sys
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path

_SIGNATURES = {
    "spCreateSession": (c_void_p, [c_char_p]),
    "spCreateCompileRequest": (c_void_p, [c_void_p]),
    "spProcessCommandLineArguments": (c_int, [c_void_p, POINTER(c_char_p), c_int]),
    "spCompile": (c_int, [c_void_p]),
    "spGetDiagnosticOutput": (c_char_p, [c_void_p]),
    "spGetCompileRequestCode": (c_void_p, [c_void_p, POINTER(c_size_t)]),
    "spDestroyCompileRequest": (None, [c_void_p]),
}


def main(library: str, runs_file: str) -> None:
    """Compile each run in the JSON file, leaving its report in a `.txt` beside its output."""
    slang = ctypes.CDLL(library)
    for part in Path(library).parent.glob("slang-glslang.dll"):
        ctypes.CDLL(str(part))  # The compiler loads it by name, and Windows does not look there.
    for name, (result, parameters) in _SIGNATURES.items():
        getattr(slang, name).restype, getattr(slang, name).argtypes = result, parameters
    session = slang.spCreateSession(None)
    for flags, output in json.loads(Path(runs_file).read_bytes()):
        report = os.open(Path(output).with_suffix(".txt"), os.O_WRONLY | os.O_CREAT)
        os.dup2(report, 1)  # What is only preprocessed goes to the standard output.
        words = [word.encode("utf-8", "surrogateescape") for word in [*flags, "-o", output]]
        request, size = slang.spCreateCompileRequest(session), c_size_t()
        arguments = (c_char_p * len(words))(*words)
        is_parsed = slang.spProcessCommandLineArguments(request, arguments, len(words)) >= 0
        is_compiled = is_parsed and slang.spCompile(request) >= 0
        if is_compiled and (code := slang.spGetCompileRequestCode(request, size)):
            Path(output).write_bytes(ctypes.string_at(code, size.value))
        os.write(report, slang.spGetDiagnosticOutput(request) or b"")
        os.close(report)
        slang.spDestroyCompileRequest(request)


if __name__ == "__main__":
    main(*sys.argv[1:])
