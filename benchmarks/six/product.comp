#version 450
layout(local_size_x = 16, local_size_y = 8) in;
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };
layout(push_constant) uniform P { int w, h, inner; };

void main() {
    int x = int(gl_GlobalInvocationID.x), y = int(gl_GlobalInvocationID.y);
    if (x >= w || y >= h) return;
    float total = 0.0;
    for (int k = 0; k < inner; k++) total += a[y * inner + k] * b[k * w + x];
    c[y * w + x] = total;
}
