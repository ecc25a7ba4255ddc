#version 450
layout(local_size_x = 128) in;
layout(binding = 0) readonly buffer V { int values[]; };
layout(binding = 1) buffer B { int bins[]; };
layout(push_constant) uniform P { int n; };

void main() {
    int i = int(gl_GlobalInvocationID.x);
    if (i < n) atomicAdd(bins[values[i]], 1);
}
