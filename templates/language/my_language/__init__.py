"""Translates `.formula` files to GLSL. Each line, such as `y = 2.0 * x`, computes one array."""

import re

from spvbuild.plugin import BuildError, FrontEnd, Job, hookimpl

ASSIGNMENT = re.compile(r"[A-Za-z]\w*\s*=.+", re.ASCII)
ARRAY = re.compile(r"(?<![\w.])[A-Za-z]\w*\b(?!\s*\()", re.ASCII)
"""A name that is not a function's."""


@hookimpl
def spvbuild_front_ends() -> list[FrontEnd]:
    return [FrontEnd("my-language", [".formula"], to_glsl=to_glsl, takes_defines=False)]


def to_glsl(job: Job) -> str:
    arrays: dict[str, None] = {}
    body = []
    text = job.source.path.read_text("utf-8-sig", "replace")
    for number, line in enumerate(text.splitlines(), 1):
        if not (code := line.partition("#")[0].strip()):
            continue
        if not ASSIGNMENT.fullmatch(code):
            raise BuildError(f"{job.source.name}:{number}: expected `name = formula`")
        names = ARRAY.findall(code)
        arrays.update(dict.fromkeys(names))
        statement = ARRAY.sub(r"\g<0>[_i]", code)
        # With `#line`, errors at build time and at run time point into the formula's own file.
        body += [f"#line {number}", f"if (_i < {names[0]}.length()) {statement};"]
    buffers = [
        f"layout(binding = {binding}) buffer _Array{binding} {{ float {name}[]; }};"
        for binding, name in enumerate(arrays)
    ]
    start = ["#version 450", "layout(local_size_x = 64) in;", *buffers]
    return "\n".join([*start, "void main() {", "uint _i = gl_GlobalInvocationID.x;", *body, "}"])
