"""A Python kernel asks the device to keep NaN, infinity and signed zero, which not all can."""

from __future__ import annotations

import struct
from collections.abc import Callable

from spvbuild.runtime.device import Shader

_CAPABILITY, _EXTENSION = "SignedZeroInfNanPreserve", "SPV_KHR_float_controls"
_HEADER_WORDS = 5
_DECLARES_CAPABILITY = (2 << 16 | 17, 4466)
_DECLARES_EXTENSION = (7 << 16 | 10, *struct.unpack("<6I", _EXTENSION.encode().ljust(24, b"\0")))
_SETS_MODE, _MODE = 4 << 16 | 16, 4461


def asking_only_what_is_there(shader: Shader, has: Callable[[str], bool]) -> Shader:
    widths = [width for width in (16, 32, 64) if has(f"shader{_CAPABILITY}Float{width}")]
    binary = shader.binary
    if _CAPABILITY not in binary.capabilities or len(widths) == 3:
        return shader
    words = struct.unpack(f"<{len(shader.spirv) // 4}I", shader.spirv)
    kept, at = list(words[:_HEADER_WORDS]), _HEADER_WORDS
    while at < len(words):
        instruction = words[at : at + (words[at] >> 16)]
        if instruction[::2] == (_SETS_MODE, _MODE):
            kept += instruction * (instruction[3] in widths)
        elif widths or instruction not in (_DECLARES_CAPABILITY, _DECLARES_EXTENSION):
            kept += instruction
        at += len(instruction)
    if not widths:
        binary = binary._replace(
            capabilities=tuple(name for name in binary.capabilities if name != _CAPABILITY),
            extensions=tuple(name for name in binary.extensions if name != _EXTENSION),
        )
    return shader._replace(spirv=struct.pack(f"<{len(kept)}I", *kept), binary=binary)
