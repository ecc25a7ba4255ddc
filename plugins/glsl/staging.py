"""Makes clean copies of the sources for the compiler, and maps their names back.

Compilers reject a byte-order mark, and let `a/k.comp` and `b/k.comp` overwrite one output.
"""

from __future__ import annotations

import re
from pathlib import Path

from spvbuild.frontend.includes import read_with_includes, redirect_includes
from spvbuild.frontend.text import blank_comments, joined_code
from spvbuild.frontend.tools import rename_files
from spvbuild.ir import Module
from spvbuild.plugin import Source
from spvbuild_plugins.glsl import sources

_STAGED = re.compile(r"(?:\./)?(spvbuild\d+\.[a-z]+)(?::(\d+))?")
_PRAGMA_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)
_NOISE = re.compile(r"\d+ (compilation )?(error|warning)s?\b|compilation terminated|SPIR-V is not")


class Staging:
    """A temporary folder of sources under plain names, which remembers each one's original."""

    def __init__(self, folder: Path, add_include_extension: bool) -> None:
        self._folder = folder
        self._add_include_extension = add_include_extension
        self._originals: dict[str, tuple[str, Path | None]] = {}
        self._headers: dict[tuple[Path, tuple[Path, ...]], str] = {}
        self._once: dict[Path, str] = {}
        """For each file with `#pragma once`, which compilers ignore, the macro in its place."""

    def add(self, source: Source) -> str:
        """Copy a shader and what it includes, and return the shader's name in the folder."""
        files = read_with_includes(source)
        for path in files:
            if (path, source.include_dirs) not in self._headers:
                name = self._new_name("glsl", source.name_of(path), path)
                self._headers[path, source.include_dirs] = name
                if _PRAGMA_ONCE.search(blank_comments(files[path])):
                    self._once[path] = self._once.setdefault(path.resolve(), f"ONCE_{name[:-5]}")
        for path, text in list(files.items())[1:]:
            name = self._headers[path, source.include_dirs]
            if not (self._folder / name).exists():
                self._write(name, text, path, source)

        text = files[source.path]
        if self._add_include_extension and (
            version := sources.VERSION.search(blank_comments(text))
        ):
            line = text.count("\n", 0, version.end()) + 1
            enable = f"\n#extension GL_GOOGLE_include_directive : enable\n#line {line}\n"
            text = text[: version.end()] + enable + text[version.end() :]
        stage = sources.stage_of(source, joined_code(files))
        name = self._new_name(stage, source.name, source.path)
        self._write(name, text, source.path, source)
        return name

    def explain(self, report: str) -> list[str]:
        """The compiler's report in the user's own file names, with the lines that it blames."""
        lines, quoted = [], set()
        for line in report.splitlines():
            if not line.strip() or _NOISE.search(line):
                continue
            lines.append(_STAGED.sub(self._original_place, line.rstrip()))
            place = _STAGED.search(line)
            if place and place[2] and place[0] not in quoted:
                quoted.add(place[0])
                lines += [f"    {text.strip()}" for text in self._quote(place[1], int(place[2]))]
        return lines

    def restore_names(self, module: Module) -> None:
        """Put the user's file names into a compiled module's lines."""
        rename_files(module, lambda file: self._originals.get(file.removeprefix("./"), [file])[0])

    def _new_name(self, suffix: str, shown: str, path: Path | None) -> str:
        name = f"spvbuild{len(self._originals)}.{suffix}"
        self._originals[name] = (shown, path)
        return name

    def _write(self, name: str, text: str, path: Path, source: Source) -> None:
        def staged_name(found: Path | None, written: str) -> str:
            if found is None:  # Only the compiler knows whether a missing file is really needed.
                return self._new_name("glsl", written, None)
            staged = self._headers[found, source.include_dirs]
            if found not in self._once and not name.endswith(".glsl"):
                return staged
            return self._guard(staged, source.name_of(path), self._once.get(found))

        if path in self._once:
            for pragma in reversed(list(_PRAGMA_ONCE.finditer(blank_comments(text)))):
                start = pragma.start() + pragma[0].index("#")
                text = f"{text[:start]}#define {self._once[path]}{text[pragma.end() :]}"
        text = redirect_includes(text, path, source, staged_name)
        # Older compilers garble their copy of a source whose last bytes are not all ASCII.
        (self._folder / name).write_text(text + "\n" * 3, "utf-8", "surrogateescape")

    def _guard(self, header: str, includer: str, once: str | None) -> str:
        """A file that includes `header` unless `once` is defined. glslc would follow a cycle."""
        name = self._new_name("glsl", includer, None)
        flag = f"SPVBUILD_IN_{len(self._originals)}"
        text = (
            f"#ifdef {flag}\n#error it includes itself, with no guard\n#else\n"
            f'#define {flag}\n#include "{header}"\n#undef {flag}\n#endif\n'
        )
        (self._folder / name).write_text(f"#ifndef {once}\n{text}#endif\n" if once else text)
        return name

    def _original_place(self, place: re.Match[str]) -> str:
        shown, path = self._originals.get(place[1], (place[1], None))
        return f"{shown}:{place[2]}" if place[2] and path else shown

    def _quote(self, name: str, number: int) -> list[str]:
        _, path = self._originals.get(name, ("", None))
        return (
            path.read_text("utf-8-sig", "replace").split("\n")[number - 1 : number] if path else []
        )
