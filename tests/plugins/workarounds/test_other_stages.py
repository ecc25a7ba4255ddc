"""`spvbuild opt --passes workarounds` on a shader that is not a compute shader."""

from spvbuild import ir
from tests.support import tools
from tests.support.modules import after

FRAGMENT = """#version 450
layout(location = 0) in vec4 v;
layout(location = 1) flat in ivec4 n;
layout(location = 0) out vec4 colour;
void main() {
    float total = 0.0;
    for (int k = 0; k < n.x; k++) total += v.x;
    colour = vec4(total, v.y / v.z, n.x > 0 ? (n.y & n.z) ^ n.w : n.y, 1);
}"""


def test_a_fragment_shader_stays_valid():
    unit = after(tools.glslc(FRAGMENT, "-O", stage="frag"), "workarounds")
    assert "NumWorkgroups" not in tools.spirv_dis(tools.validated(ir.write(unit.module)))
