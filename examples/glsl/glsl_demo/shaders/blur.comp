#version 450
layout(local_size_x = 8, local_size_y = 8) in;

layout(binding = 0) readonly buffer Source { float src[]; };
layout(binding = 1) writeonly buffer Result { float dst[]; };
layout(push_constant) uniform Size { int w; int h; };

float pixel(int x, int y) {
    return src[clamp(y, 0, h - 1) * w + clamp(x, 0, w - 1)];
}

void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    if (at.x >= w || at.y >= h) return;
    float sum = 0.0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            sum += pixel(at.x + dx, at.y + dy);
    dst[at.y * w + at.x] = sum / 9.0;
}
