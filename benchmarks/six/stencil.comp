#version 450
layout(local_size_x = 16, local_size_y = 8) in;
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) writeonly buffer B { float result[]; };
layout(push_constant) uniform P { int w, h; };

void main() {
    int x = int(gl_GlobalInvocationID.x), y = int(gl_GlobalInvocationID.y), at = y * w + x;
    if (0 < y && y < h - 1 && 0 < x && x < w - 1)
        result[at] = a[at] * 0.5 + (a[at - w] + a[at + w] + a[at - 1] + a[at + 1]) * 0.125;
}
