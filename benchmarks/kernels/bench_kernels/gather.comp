#version 450
layout(local_size_x = 256) in;

layout(binding = 0) buffer X { float x[]; };
layout(binding = 1) buffer At { int at[]; };
layout(binding = 2) buffer Y { float y[]; };
layout(push_constant) uniform Scalars { float a; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < y.length()) y[i] += a * x[at[i]];
}
